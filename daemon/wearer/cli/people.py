from wearer.cli.options import JsonOption
from wearer.cli.terminal import open_archive, print_diagnostic, print_json, print_table
from wearer.common.text import format_duration
lazy from wearer.services.history import list_intervals, sum_by_user


def run_command(json: JsonOption = False) -> None:
    """List the people, with their labelled time and their time in the history."""
    with open_archive() as archive:
        segments, people = archive.list_segments(), archive.list_people()
        worn_s = sum_by_user(list_intervals(archive))
    durations_s: dict[str, list[float]] = {person.id: [] for person in people}
    for label in (segment.label for segment in segments):
        durations_s.setdefault(label.person.id, []).append(label.stop_s - label.start_s)
    rows = [
        (p.name, p.id, len(durations_s[p.id]), sum(durations_s[p.id]), round(worn_s.get(p.name, 0.0), 3))
        for p in people
    ]
    if json:
        for row in rows:
            print_json(dict(zip(("user", "id", "labels", "seconds", "identified_seconds"), row, strict=True)))
    elif rows:
        print_table(
            ("user", "id", "labels", "length", "identified"),
            [(*row[:3], *map(format_duration, row[3:])) for row in rows],
        )
    else:
        print_diagnostic("Nobody is enrolled yet; `wearer enroll NAME` does that.")
