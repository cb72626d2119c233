"""The countermeasures with which an observer preprocesses the shared samples before retraining."""

import numpy as np

from wearer_models.defences.defence import Defence
from wearer_models.defences.filters import create_constant_filter, create_smoothing_filter
from wearer_models.defences.signals import POSITION_COLUMNS
from wearer_models.studies.privacy.distortion import WITHHELD_VALUES, Distortion

RETRAINED = "retrained"
SMOOTHING_CUTOFF_HZ = 3.0
_SUBSTITUTE_POSITION_M = (0.0, 1.6, 0.0)


def create_countermeasures(defence: Defence | None, distortion: Distortion | None) -> dict[str, Defence | None]:
    """Return, by label, the transformation from the original samples to those that each observer uses."""
    transforms = {RETRAINED: defence}
    if not (defence and distortion and distortion.is_altered.any()):
        return transforms
    is_dropped = distortion.is_altered | distortion.is_withheld
    if (distortion.is_tracked & ~is_dropped).any():
        constants = dict.fromkeys(np.flatnonzero(is_dropped).tolist(), np.nan)
        # A NaN would make a recipe discard the other axes of a position too.
        for columns in POSITION_COLUMNS.tolist():
            if not is_dropped[columns].all():
                pairs = zip(columns, _SUBSTITUTE_POSITION_M, strict=True)
                constants |= {column: value for column, value in pairs if distortion.is_altered[column]}
        dropping = Defence.from_builtin(create_constant_filter, constants)
        # If nothing is withheld, the result does not depend on `defence`, so defences of equal channels share it.
        transforms["dropping"] = defence + dropping if WITHHELD_VALUES in distortion.estimates else dropping
    cutoffs_hz = dict.fromkeys(np.flatnonzero(distortion.is_altered).tolist(), SMOOTHING_CUTOFF_HZ)
    return transforms | {"smoothing": defence + Defence.from_builtin(create_smoothing_filter, cutoffs_hz)}
