"""Parameter types that several subcommands share."""

from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only list what would be deleted.")]
RecordingIdArgument = Annotated[str, typer.Argument(metavar="ID", help="A recording's id, or its last six characters.")]
