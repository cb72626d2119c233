"""`wearer export`"""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wearer.cli.defence_option import DefenceOption
from wearer.cli.options import RecordingIdArgument
from wearer.cli.terminal import open_archive, print_diagnostic, prompt_confirmation
from wearer_models.core.errors import WearerError
lazy from wearer.formats.tables import get_required_columns, write_table
lazy from wearer_models.core.samples import Samples
lazy from wearer_models.defences.registry import create_defence


def run_command(
    recording_id: RecordingIdArgument,
    output_path: Annotated[Path, Argument(metavar="OUT", help="Ends in .parquet or .csv.")],
    defence: DefenceOption = None,
    force: Annotated[bool, Option("--force", "--yes", "-y", help="Overwrite OUT without asking.")] = False,
) -> None:
    """Write a recording as a table."""
    transform, seed = None if defence is None else create_defence(defence), (secrets.randbits(128),)
    with open_archive() as archive:
        recording = archive.get_recording(recording_id)
        if output_path.is_file() and not force and not prompt_confirmation(f"{output_path} exists. Overwrite it?"):
            raise WearerError(f"{output_path} was not overwritten")

        def read_batches() -> Iterator[Samples]:
            # Both passes stop at the same row, since the daemon may be appending to the recording.
            batches = archive.read_samples(recording, 0, recording.samples)
            return transform.transform_batches(batches, seed) if transform else batches

        write_table(output_path, read_batches(), get_required_columns(read_batches()))
    print_diagnostic(f"Wrote {recording.samples} samples to {output_path}")
    if transform:
        print_diagnostic(
            "A defence does not make a recording anonymous; `wearer evaluate privacy` measures its effect."
        )
