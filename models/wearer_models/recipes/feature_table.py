"""The features of any recipe as named columns."""

from collections.abc import Iterable, Mapping, Sequence

from wearer_models.core.arrays import FloatArray
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Recipe
from wearer_models.core.samples import Samples
from wearer_models.features.feature_set import TIME_COLUMN
from wearer_models.recipes.pipeline import extract_features
lazy from wearer_models.features.signature import SignatureFeaturizer
lazy from wearer_models.features.signature_names import get_signature_names


def get_feature_names(recipe: Recipe) -> Mapping[str, Sequence[str]]:
    """Return the column names of the feature sets that have names. A recipe may declare them as `feature_names`."""
    if (names := getattr(recipe, "feature_names", None)) is not None:
        return dict(names)
    return get_signature_names(recipe.hop_s) if type(recipe.create_featurizer()) is SignatureFeaturizer else {}


def compute_feature_table(recipe: Recipe, batches: Iterable[Samples]) -> dict[str, FloatArray]:
    """Return `TIME_COLUMN`, then each column of the feature sets that are usable in some block of `batches`.

    The columns of a set without names are numbered.
    """
    features, names_by_set = extract_features(recipe, batches), get_feature_names(recipe)
    table: dict[str, FloatArray] = {TIME_COLUMN: features.time_s}
    for set_name in dict.fromkeys([*names_by_set, *sorted(features.sets)]):
        if features.get_usable_mask(set_name).any():
            columns = features.sets[set_name].T.copy()
            names = names_by_set.get(set_name) or [f"{set_name} {index}" for index in range(len(columns))]
            if len(names) != len(columns) or len(set(names) - table.keys()) != len(columns):
                raise WearerError(
                    f"the recipe {recipe.name} needs {len(columns)} distinct names for the set {set_name}"
                )
            table.update(zip(names, columns, strict=True))
    return table
