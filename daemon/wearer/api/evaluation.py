"""`wearer.evaluate`: runs a study and returns its tables."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wearer.api.tables import DataFrame, import_pandas
from wearer.common.home import Home
from wearer.common.progress import SILENT_PROGRESS, log_warning
from wearer.services.evaluation.runner import StudyOptions, run_study
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Recipe
from wearer_models.defences.registry import create_sweep
from wearer_models.recipes.registry import create_recipe, list_recipe_names, parse_recipes
from wearer_models.studies.executor import Study
lazy from wearer_models.studies.behavr.study import BehavrStudy
lazy from wearer_models.studies.households.study import HouseholdStudy
lazy from wearer_models.studies.live import LiveStudy
lazy from wearer_models.studies.moore import MooreStudy
lazy from wearer_models.studies.privacy.study import PrivacyStudy

type PathArgument = str | os.PathLike[str] | None

_OPTIONS_BY_STUDY = {
    "live": ("recipes", "seconds"),
    "households": ("recipes",),
    "privacy": ("recipes", "seconds", "defences"),
    "behavr": (),
    "moore": (),
}


def evaluate(
    study: str = "live",
    recipes: object = None,
    *,
    manifest: PathArgument = None,
    home: PathArgument = None,
    seconds: float | None = None,
    defences: str | Iterable[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    output_directory: PathArgument = None,
) -> dict[str, DataFrame]:
    """Run `study` as `wearer evaluate` does, and return the content of each of its CSV files by stem.

    `recipes` is one recipe, a list of recipes, or a mapping from label to recipe. Each is the text of `--recipe` or an
    object that `create_recipe` accepts. Files are written only if `output_directory` is given.
    """
    pandas, arguments = import_pandas(), {"recipes": recipes, "seconds": seconds, "defences": defences}
    if study not in _OPTIONS_BY_STUDY:
        raise WearerError(f"there is no study {study!r}; choose from {', '.join(_OPTIONS_BY_STUDY)}")
    for name, value in arguments.items():
        if value is not None and name not in _OPTIONS_BY_STUDY[study]:
            raise WearerError(f"the study {study} does not take the argument {name}")
    if not (0 <= seed < 2**31 and (jobs is None or jobs >= 1) and (seconds is None or 1 <= seconds <= 3600)):
        raise WearerError("seed must be from 0 to 2**31 - 1, jobs at least 1, and seconds from 1 to 3600")
    directory, manifest_path = (None if path is None else Path(path) for path in (output_directory, manifest))
    options = StudyOptions(directory, manifest_path, seed, jobs, scheduler)
    command_line = f"wearer.evaluate({study!r}, ...) in Python"
    result = run_study(
        Home(home), _create_study(study, recipes, seconds, defences), options, command_line, SILENT_PROGRESS
    )
    for analysis, reason in result.report.omissions:
        log_warning(f"Left out: {analysis}. {reason}")
    return {name: pandas.DataFrame(table.rows, columns=table.columns) for name, table in result.tables.items()}


def _create_study(name: str, recipes: object, seconds: float | None, defences: str | Iterable[str] | None) -> Study:
    options: dict[str, Any] = {} if seconds is None else {"clip_duration_s": float(seconds)}
    match name:
        case "live":
            return LiveStudy(_label_recipes(recipes, ["default", "behavr", "moore"]), **options)
        case "households":
            return HouseholdStudy(_label_recipes(recipes, ["default"]))
        case "privacy":
            if defences is not None:
                sweeps = map(create_sweep, [defences] if isinstance(defences, str) else defences)
                options |= {"defence_names": (), "custom_defences": {k: v for s in sweeps for k, v in s.items()}}
            return PrivacyStudy(_label_recipes(recipes, list_recipe_names()), **options)
    return BehavrStudy() if name == "behavr" else MooreStudy()


def _label_recipes(sources: object, default_names: list[str]) -> dict[str, Recipe]:
    """Return the recipes of `sources` by label. An object's default label is the name of its class."""
    sources = default_names if sources is None else sources
    if not isinstance(sources, Mapping):
        items = sources if isinstance(sources, list | tuple) else [sources]
        labels = [item if isinstance(item, str) else getattr(item, "__name__", type(item).__name__) for item in items]
        if len(set(labels)) < len(labels):
            raise WearerError(f"the recipes' labels {labels} are not distinct; pass a dict from label to recipe")
        sources = dict(zip(labels, items, strict=True))
    if not sources:
        raise WearerError("recipes is empty")
    return {
        str(label): parse_recipes([source]).popitem()[1] if isinstance(source, str) else create_recipe(source)
        for label, source in sources.items()
    }
