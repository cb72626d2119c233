lazy import shutil
lazy import textwrap

import typer
lazy import msgspec

from wearer.cli.options import JsonOption
from wearer.cli.terminal import print_diagnostic, print_json, print_result
lazy from wearer.common.home import Home
lazy from wearer.services.diagnose import run_diagnostics

_FIX_INDENT = 21


def run_command(json: JsonOption = False) -> None:
    """Check each component from the headset to the model, and suggest fixes."""
    findings = list(run_diagnostics(Home()))
    width = max(shutil.get_terminal_size((120, 0)).columns - _FIX_INDENT, 40)
    for finding in findings:
        if json:
            print_json(msgspec.to_builtins(finding))
            continue
        print_result(f"{finding.level:<9}{finding.component:<12}{finding.message}")
        for line in textwrap.wrap(finding.fix or "", width, break_long_words=False, break_on_hyphens=False):
            print_result(" " * _FIX_INDENT + line)
    if broken_components := dict.fromkeys(finding.component for finding in findings if finding.level == "broken"):
        print_diagnostic(f"wearer: broken: {', '.join(broken_components)}")
        raise typer.Exit(1)
