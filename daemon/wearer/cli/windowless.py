"""The entry point of the Windows tasks: `pythonw -m wearer.cli.windowless HOME COMMAND...`.

A task cannot set environment variables, and `pythonw`, which opens no console, has no standard streams.
"""

import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from wearer.cli import main
from wearer.common.home import Home

if __name__ == "__main__":
    os.environ["WEARER_HOME"] = sys.argv.pop(1)
    # Only the daemon's errors are stored. All other output can contain names, which would outlive `wearer forget`.
    error_path = Home().root / "service.log" if sys.argv[1] == "run" else Path(os.devnull)
    with (
        Path(os.devnull).open("w", encoding="utf-8") as output,
        error_path.open("w", encoding="utf-8") as errors,
        redirect_stdout(output),
        redirect_stderr(errors),
    ):
        main()
