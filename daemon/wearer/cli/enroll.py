import sys
from datetime import datetime
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress

from wearer.cli.options import YesOption
from wearer.cli.terminal import TerminalProgress, print_diagnostic, print_result, prompt_confirmation, prompt_text
from wearer.common.home import Home
from wearer.common.text import format_duration, normalize_text
from wearer_models.core.errors import WearerError
lazy from wearer.config.settings import load_settings
lazy from wearer.protocol.status import StreamStatus
lazy from wearer.services.enrollment import EnrollmentSession, plan_undo, undo_enrollment, wait_for_streams
lazy from wearer.storage.archive import Archive
lazy from wearer_models.core.channels import SENSOR_GROUPS


def run_command(
    name: Annotated[str | None, typer.Argument(help="Who is wearing the headset.")] = None,
    seconds: Annotated[float | None, typer.Option(help="How many usable seconds to record. [default: 90]")] = None,
    stream: Annotated[str | None, typer.Option(help="Which stream, if there are several.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Revert the latest enrolment, or NAME's latest.")] = False,
    yes: YesOption = False,
) -> None:
    """Record the current wearer, and recognise them from then on."""
    home, progress = Home(), TerminalProgress()
    if undo:
        _undo_enrollment(home, name, yes)
        return
    if name is None:
        raise WearerError("say who is wearing the headset: wearer enroll NAME")
    name, settings = normalize_text(name, "a name"), load_settings(home, enrol_seconds=seconds)
    with Archive(home, print_diagnostic) as archive:
        stream_id = _select_stream(wait_for_streams(home, progress), stream)
        session = EnrollmentSession(archive, name, stream_id, settings.create_recipe())
        with session.claim_stream():
            print_diagnostic(f"Recording {name}. Play, look around and move as you usually do. Ctrl+C cancels.")
            _record_with_progress(session, settings.enrol_seconds)
            if session.usable_s < settings.enrol_seconds:
                print_diagnostic(f"Stopped early, because {session.stop_reason}.")
            conflict = None if yes else session.find_conflict()
            if conflict and not prompt_confirmation(f"{conflict} Enrol it as {name} anyway?"):
                raise WearerError("nobody was enrolled; the samples stay unlabelled")
            person, advice = session.commit_enrollment()
    print_result(f"Enrolled {person.name} with {session.usable_s:.0f} s. `wearer watch` shows who is recognised.")
    print_result(f"What would help most: {advice or 'enrolling again on another day'}.")
    print_result("Each enrolment adds to the earlier ones; `wearer enroll --undo` reverts this one.")


def _undo_enrollment(home: Home, name: str | None, yes: bool) -> None:
    with Archive(home, print_diagnostic) as archive:
        plan = plan_undo(archive, name)
    started = datetime.fromisoformat(plan.recordings[0].started).astimezone()
    duration = format_duration(sum(recording.seconds for recording in plan.recordings))
    print_result(f"This reverts the enrolment of {plan.person.name} from {started:%Y-%m-%d %H:%M} ({duration}).")
    if not yes and not prompt_confirmation("Remove its labels, and the models that were trained on it?"):
        raise WearerError("nothing was changed")
    undo_enrollment(home, plan, TerminalProgress())
    ids = " ".join(recording.id for recording in plan.recordings)
    print_result(f"Reverted that enrolment. Its samples stay unlabelled until: wearer delete {ids}")


def _select_stream(streams: list[StreamStatus], stream_id: str | None) -> str:
    """Return the validated `stream_id`. If it is None, use the only stream or prompt for one."""
    stream_ids = [stream.stream_id for stream in streams]
    if stream_id is None and len(streams) > 1:
        for number, stream in enumerate(streams, 1):
            wearer = f", worn by {stream.vote.user}" if stream.vote and stream.vote.user else ""
            print_diagnostic(f"{number}. {stream.stream_id}, for {stream.duration_s:.0f} s{wearer}")
        answer = prompt_text("Which stream?", "--stream with one of these names")
        stream_id = {str(number): name for number, name in enumerate(stream_ids, 1)}.get(answer, answer)
    if stream_id is not None and stream_id not in stream_ids:
        raise WearerError(f"there is no stream {stream_id!r}; there is {', '.join(stream_ids)}")
    return stream_id or stream_ids[0]


def _record_with_progress(session: EnrollmentSession, duration_s: float) -> None:
    """Record `duration_s` usable seconds. A terminal shows bars; other outputs get a line every 10 usable seconds."""
    if not sys.stderr.isatty():
        reported_s = 0.0
        for _ in session.record_samples(duration_s):
            if session.usable_s >= min(reported_s + 10, duration_s):
                reported_s = session.usable_s
                groups = ", ".join(f"{group} {session.usable_s_by_group[group]:.0f} s" for group in SENSOR_GROUPS)
                print_diagnostic(f"Usable: {reported_s:.0f} of {duration_s:g} s ({groups})")
        return
    count_format = "{task.completed:3.0f} of {task.total:.0f} usable seconds"
    with Progress("{task.description}", BarColumn(), count_format, console=Console(stderr=True)) as bars:
        tasks = {row: bars.add_task(row, total=duration_s) for row in ("total", *SENSOR_GROUPS)}
        for _ in session.record_samples(duration_s):
            for row, usable_s in {"total": session.usable_s, **session.usable_s_by_group}.items():
                bars.update(tasks[row], completed=min(usable_s, duration_s))
