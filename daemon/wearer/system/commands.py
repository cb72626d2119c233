"""Runs the commands of a service manager."""

import subprocess
from collections.abc import Sequence


def run_commands(*commands: Sequence[str]) -> str | None:
    """Run `commands` in order. At the first failure, return its reason and the remaining commands."""
    for index, command in enumerate(commands):
        try:
            result = subprocess.run(command, capture_output=True, text=True, errors="replace")
            reason = result.returncode and (" ".join(result.stderr.split()) or f"exit status {result.returncode}")
        except FileNotFoundError:
            reason = f"{command[0]} was not found"
        if reason:
            return f"({reason}). Remaining commands: {' && '.join(map(subprocess.list2cmdline, commands[index:]))}"
    return None
