import subprocess
from contextlib import contextmanager

import pytest

from harness import WEARER_COMMAND


@pytest.fixture
def prompt(home):
    """A context manager that runs `wearer` up to its first question, and answers yes when the block ends."""

    @contextmanager
    def hold_at_prompt(*arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([*WEARER_COMMAND, *map(str, arguments)], encoding="utf-8", **pipes) as process:
            question = ""
            while not question.endswith("[y/N]"):
                character = process.stderr.read(1)
                assert character, f"the command asked no question: {question}"
                question += character
            result = subprocess.CompletedProcess(arguments, None, "", question)
            yield result
            result.stdout, error_output = process.communicate("y\n")
        result.stderr, result.returncode = question + error_output, process.returncode
        assert "Traceback" not in result.stderr, result.stderr

    return hold_at_prompt
