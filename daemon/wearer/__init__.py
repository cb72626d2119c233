"""Identifies, live, who is wearing a VR headset. `docs/api.md` describes the names exported here."""

# The imports are lazy so that `wearer --help` does not load numpy.
lazy from wearer.api import Model, Session, Wearer, load
lazy from wearer.api.evaluation import evaluate
lazy from wearer.api.tables import compute_features, from_dataframe, save, to_dataframe
lazy from wearer_models.core.channels import CHANNELS
lazy from wearer_models.core.errors import WearerError
lazy from wearer_models.core.samples import Samples
lazy from wearer_models.features.feature_set import FeatureSet
lazy from wearer_models.recipes.registry import create_recipe
lazy from wearer_models.simulation import simulate

__all__ = [
    "CHANNELS",
    "FeatureSet",
    "Model",
    "Samples",
    "Session",
    "Wearer",
    "WearerError",
    "compute_features",
    "create_recipe",
    "evaluate",
    "from_dataframe",
    "load",
    "save",
    "simulate",
    "to_dataframe",
]
