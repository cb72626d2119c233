lazy from msgspec import to_builtins

from wearer.cli.options import JsonOption
from wearer.cli.terminal import open_archive, print_json, print_result
from wearer.common.text import format_duration, format_size
lazy from wearer.services.status import compute_archive_totals, find_daemon_status


def run_command(json: JsonOption = False) -> None:
    """Show the daemon, its streams and the archive."""
    with open_archive() as archive:
        home, totals, active_id = archive.home, compute_archive_totals(archive), archive.models.get_active_id()
    daemon, is_paused = find_daemon_status(home), home.is_paused()
    # The daemon resumes only below the limit's hysteresis, and updates `archive_full` only while it has a stream.
    if daemon and daemon.archive_full and daemon.streams:
        totals.remaining_hours = 0.0
    if json:
        daemon_fields = to_builtins(daemon) if daemon else {"paused": is_paused, "streams": []}
        home_fields = {"home": str(home.root), "active_model": active_id, "archive": to_builtins(totals)}
        print_json({"running": daemon is not None} | daemon_fields | home_fields)
        return

    state = f"listening on {daemon.listen}" if daemon else "not running; start it with `wearer run`"
    print_result(f"Daemon   {state}{' (paused)' if is_paused else ''}")
    if daemon and daemon.recording_problem:
        print_result(f"         recording has stopped: {daemon.recording_problem}")
    if daemon and daemon.rejected:
        counts = ", ".join(f"{count} {kind}" for kind, count in daemon.rejected.items())
        print_result(f"         messages dropped: {counts}")
    if daemon and (dropped := [f"{count} {kind.replace('_', ' ')}" for kind, count in daemon.dropped.items() if count]):
        print_result(f"         dropped from full queues: {', '.join(dropped)}")
    if daemon and (model := daemon.model):
        print_result(f"Model    {model.id} ({model.recipe}): {', '.join(model.people)}")
    else:
        print_result(f"Model    {(not daemon and active_id) or 'none; run `wearer enroll NAME`'}")
    print_result(
        f"Archive  {totals.recording_count} recordings ({totals.unlabeled_count} unlabelled), "
        f"{format_duration(totals.duration_s)}, {format_size(totals.byte_count)}, in {home.root}"
    )
    limit = f"the limit is {format_size(totals.max_byte_count)}" if totals.max_byte_count else "there is no size limit"
    if totals.remaining_hours:
        print_result(f"         about {totals.remaining_hours:,.1f} hours of recording left; {limit}")
    else:
        print_result(f"         0 hours left, so unlabelled play is not archived; {limit}")
        print_result("         free space with `wearer delete --unlabelled`, or change max_archive_gb or min_free_mb")
    for stream in daemon.streams if daemon else ():
        vote = stream.vote
        answer = "no answer" if not vote else f"{vote.user} ({vote.confidence:.0%})" if vote.user else vote.state
        rates = ", ".join(f"{group} {rate:.0f} Hz" for group, rate in stream.rates_hz.items() if rate) or "no sensors"
        recording = f"recording {stream.recording_id}" if stream.recording_id else "not recording"
        print_result(f"Stream   {stream.stream_id}: {answer}; {rates}; {stream.dropped_count} dropped; {recording}")
