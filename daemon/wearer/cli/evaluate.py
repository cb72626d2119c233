"""`wearer evaluate`: runs a study."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from wearer.cli.defence_option import DEFENCE_NAMES_HELP
from wearer.cli.terminal import TerminalProgress, print_result
from wearer.common.home import Home
lazy from wearer.services.evaluation.app_groups import read_app_groups
lazy from wearer.services.evaluation.runner import StudyOptions, run_study
lazy from wearer_models.defences.registry import create_sweep
lazy from wearer_models.recipes.registry import list_recipe_names, parse_recipes
lazy from wearer_models.recipes.settings import parse_choices
lazy from wearer_models.studies.behavr.apps import PAPER_APP_GROUPS
lazy from wearer_models.studies.behavr.study import ANALYSES, BehavrStudy
lazy from wearer_models.studies.executor import Study
lazy from wearer_models.studies.households.conditions import CONDITIONS
lazy from wearer_models.studies.households.study import HouseholdStudy
lazy from wearer_models.studies.live import LiveStudy
lazy from wearer_models.studies.moore import AXIS_CHOICES, MooreStudy
lazy from wearer_models.studies.privacy.plan import DEFENCE_NAMES
lazy from wearer_models.studies.privacy.study import PrivacyStudy

app = typer.Typer(help="Run a study, and write report.html and results.csv.", no_args_is_help=True)


def _create_choices_option(choices: str) -> Any:
    return typer.Option(metavar="A,B", help=f"Some of {choices}.")


ManifestOption = Annotated[Path | None, typer.Option(metavar="CSV", help="The recordings. [default: the archive's]")]
OutputOption = Annotated[Path, typer.Option("--out", metavar="DIRECTORY", help="The output directory.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="The seed of every random choice.")]
JobsOption = Annotated[int | None, typer.Option(min=1, max=1024, metavar="N", help="Processes. [default: 1 per core]")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Fit on your own Dask cluster. Features are sent there.")
]
RecipesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--recipe",
        metavar="'NAME KEY=VALUE...'",
        help="A recipe or module:attribute, with any settings. Repeat it for more.",
    ),
]
SecondsOption = Annotated[float, typer.Option(min=1, max=3600, metavar="S", help="The duration of a test clip.")]

_ANALYSES_HELP = (
    "groups, apps, settings, zero-day, seconds, people, features, ablations, emotions, ensembles, blocks, classifiers"
)
_DEVICES_HELP = "head+dominant+off, head+dominant, head+off, dominant+off, head, dominant, off"
_REPRESENTATIONS_HELP = "position+euler, position+quaternion, position+6d, position, euler, quaternion, 6d"


@app.command("behavr")
def run_behavr_study(
    manifest: ManifestOption = None,
    output_directory: OutputOption = Path("study-behavr"),
    analyses: Annotated[str | None, _create_choices_option(_ANALYSES_HELP)] = None,
    app_groups: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Columns app, group. [default: the paper's]")
    ] = None,
    search_people: Annotated[int, typer.Option(min=2, metavar="N", help="People in the hyperparameter search.")] = 7,
    tuned: Annotated[bool, typer.Option("--tuned", help="Use the forest that the search found throughout.")] = False,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """BehaVR's analyses of sensor groups, apps and methods."""
    names = tuple(ANALYSES) if analyses is None else parse_choices("--analyses", analyses, ANALYSES)
    study = BehavrStudy(names, read_app_groups(app_groups) if app_groups else PAPER_APP_GROUPS, search_people, tuned)
    _run_and_print(study, StudyOptions(output_directory, manifest, seed, jobs, scheduler))


@app.command("moore")
def run_moore_study(
    manifest: ManifestOption = None,
    output_directory: OutputOption = Path("study-moore"),
    devices: Annotated[str | None, _create_choices_option(_DEVICES_HELP)] = None,
    representation: Annotated[str | None, _create_choices_option(_REPRESENTATIONS_HELP)] = None,
    motion: Annotated[str | None, _create_choices_option("position, velocity")] = None,
    classifier: Annotated[str | None, _create_choices_option("forest, boosting, knn")] = None,
    sessions: Annotated[str | None, _create_choices_option("aa, bb (within), ab, ba (between)")] = None,
    full: Annotated[bool, typer.Option("--full", help="The whole grid, which takes hours.")] = False,
    shuffles: Annotated[int | None, typer.Option(min=1, max=1000, metavar="N", help="[default: 20 in a slice]")] = None,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """The grid of Moore et al. By default a quick slice.

    Name a slice along any axes, and the other axes are taken whole.
    """
    arguments = zip(AXIS_CHOICES, (classifier, motion, sessions, devices, representation), strict=True)
    grid = {axis: parse_choices(f"--{axis}", text, AXIS_CHOICES[axis]) for axis, text in arguments if text is not None}
    study = MooreStudy(grid if grid or full else None, shuffles)
    _run_and_print(study, StudyOptions(output_directory, manifest, seed, jobs, scheduler))


@app.command("live")
def run_live_study(
    manifest: ManifestOption = None,
    output_directory: OutputOption = Path("study-live"),
    recipes: RecipesOption = None,
    seconds: SecondsOption = 30,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Recipes side by side as the daemon runs them; by default `default`, `behavr` and `moore`."""
    study = LiveStudy(parse_recipes(recipes or ["default", "behavr", "moore"]), seconds)
    _run_and_print(study, StudyOptions(output_directory, manifest, seed, jobs, scheduler))


@app.command("households")
def run_household_study(
    manifest: ManifestOption = None,
    output_directory: OutputOption = Path("study-households"),
    other: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A manifest of other people in another app, for cross_app.")
    ] = None,
    recipes: RecipesOption = None,
    conditions: Annotated[
        str | None, _create_choices_option("clean, shifted, faulty, mixed, cross_app, unseen")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Draws of each kind of household.")] = 3,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Names and false names in small households, with impostors and distorted signals; by default of `default`."""
    names = tuple(CONDITIONS) if conditions is None else parse_choices("--conditions", conditions, CONDITIONS)
    study = HouseholdStudy(parse_recipes(recipes or ["default"]), names, rounds)
    _run_and_print(study, StudyOptions(output_directory, manifest, seed, jobs, scheduler, other))


@app.command("privacy")
def run_privacy_study(
    manifest: ManifestOption = None,
    output_directory: OutputOption = Path("study-privacy"),
    recipes: RecipesOption = None,
    seconds: SecondsOption = 10,
    defences: Annotated[
        str | None, _create_choices_option("velocities, noise, height, lowpass, spectral, rate, precision")
    ] = None,
    specifications: Annotated[
        list[str] | None,
        typer.Option(
            "--defence", metavar="NAME=S1,S2", help=f"Sweep these strengths. Repeat it for more. {DEFENCE_NAMES_HELP}"
        ),
    ] = None,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """How well each defence hides people from the best of several observers; by default with every recipe."""
    names: tuple[str, ...] = () if specifications else DEFENCE_NAMES
    if defences is not None:
        names = parse_choices("--defences", defences, DEFENCE_NAMES)
    custom_defences = {label: defence for text in specifications or () for label, defence in create_sweep(text).items()}
    study = PrivacyStudy(parse_recipes(recipes or list_recipe_names()), seconds, names, custom_defences)
    _run_and_print(study, StudyOptions(output_directory, manifest, seed, jobs, scheduler))


def _run_and_print(study: Study, options: StudyOptions) -> None:
    result = run_study(Home(), study, options, shlex.join(["wearer", *sys.argv[1:]]), TerminalProgress())
    for line in result.report.summary:
        print_result(line)
    if omitted := "; ".join(analysis for analysis, _ in result.report.omissions):
        print_result(f"Left out, for reasons that the report gives: {omitted}.")
    file_names = ", ".join(["report.html", *(f"{name}.csv" for name in result.tables)])
    print_result(f"Wrote {file_names} and any charts to {options.output_directory}")
