"""`wearer simulate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wearer.cli.terminal import print_diagnostic
lazy from wearer.formats.tables import write_table
lazy from wearer_models.core.channels import CHANNELS
lazy from wearer_models.simulation import simulate


def run_command(
    output_path: Annotated[Path, Argument(metavar="OUT", help="Ends in .parquet or .csv.")],
    person: Annotated[int, Option(min=0, help="The index of the simulated person.")] = 0,
    seconds: Annotated[float, Option(min=0.1, max=86400)] = 60.0,
    rate: Annotated[float, Option(min=1, max=2000, metavar="HZ")] = 270.0,
    seed: Annotated[int, Option(min=0, help="Each seed gives a different session of that person.")] = 0,
) -> None:
    """Write a table of a simulated person."""
    write_table(output_path, simulate(person, seconds, rate, seed), ["time_s", *CHANNELS])
    print_diagnostic(f"Wrote {seconds:g} s of the simulated person {person} to {output_path}")
