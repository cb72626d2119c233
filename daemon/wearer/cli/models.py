from statistics import fmean
from typing import Annotated

import typer
lazy from msgspec import to_builtins

from wearer.cli.options import JsonOption
from wearer.cli.terminal import TerminalProgress, open_archive, print_diagnostic, print_json, print_result, print_table
from wearer.common.home import Home
lazy from wearer.services.editing import edit_archive
lazy from wearer.services.models import activate_model

_SEGMENT_KEYS = ("recording", "start", "stop", "person")

app = typer.Typer(help="List the models, or activate an older one.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def list_models(context: typer.Context, json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        return
    with open_archive() as archive:
        names_by_id = {person.id: person.name for person in archive.list_people()}
    rows = []
    for model in archive.models.list_metadata(print_diagnostic):
        is_active = model.id == archive.models.get_active_id()
        names = [names_by_id.get(person_id, person_id) for person_id in model.person_ids]
        accuracy = fmean(model.held_out_accuracy.values()) if model.held_out_accuracy else None
        segments = [dict(zip(_SEGMENT_KEYS, segment, strict=True)) for segment in model.training_segments]
        if json:
            fields = {"active": is_active, "people": names, "lessons": segments, "held_out": accuracy}
            print_json(to_builtins(model) | fields)
        accuracy_text = None if accuracy is None or model.is_extended else f"{accuracy:.0%}"
        people_text = ", ".join(names) if len(names) <= 5 else len(names)
        rows.append(("active" if is_active else "", model.id, model.recipe, len(segments), accuracy_text, people_text))
    if rows and not json:
        print_table(("", "id", "recipe", "recordings", "held out", "people"), rows)
    elif not json:
        print_diagnostic("There are no models yet; `wearer enroll` and `wearer train` make them.")


@app.command("use")
def use_model(model_id: Annotated[str | None, typer.Argument(metavar="ID")]) -> None:
    """Activate this model."""
    with edit_archive(Home(), TerminalProgress()) as archive:
        model_id = activate_model(archive, model_id)
    print_result(f"The model {model_id} is now active.")


@app.command("rollback")
def roll_back_model() -> None:
    """Activate the model that precedes the active one."""
    use_model(None)
