"""The `--defence` option of `export` and `replay`."""

from typing import Annotated

import typer

DEFENCE_NAMES_HELP = (
    "NAME is height, height-offset, height-fixed, lowpass, spectral, rate, precision, velocities, no-controllers, "
    "no-body, no-eyes, no-hands, no-face, a plug-in or module:attribute. Join several with +."
)
DefenceOption = Annotated[
    str | None, typer.Option(metavar="NAME=STRENGTH", help=f"Alter the samples with a defence. {DEFENCE_NAMES_HELP}")
]
