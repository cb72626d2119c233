import csv
import os
from datetime import datetime, timedelta
from html.parser import HTMLParser

import pytest

from harness import parse_json_lines, simulate_samples
from wearer.formats.records import HistoryEntry, get_timestamp
from wearer.services import history
from wearer.services.history_capture import HistoryUpdate, store_update
from wearer.services.labeling import commit_labels, plan_label
from wearer.storage.archive import Archive
from wearer.storage.edits import rename_person
from wearer_models.core.samples import concatenate_samples

MARKUP = '=1+1"><script>alert(1)</script>\x1b[2J{{ 7*7 }}'


def add_entry(wearer, name, start, seconds, app=None, recording_id=None, offset_s=None):
    with Archive(wearer.home) as archive:
        person_id = name and archive.get_person(name).id
    times = get_timestamp(start.timestamp()), get_timestamp(start.timestamp() + seconds)
    entry = HistoryEntry(times[0], person_id, *times, seconds, app, recording_id, offset_s)
    store_update(wearer.home, HistoryUpdate([entry], []))


class PageParser(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attribute_names, self.texts = set(), set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attribute_names.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.skipif(os.name != "posix", reason="TZ")
def test_totals_are_split_at_local_midnight_and_names_stay_text(cli, trained, tmp_path):
    add_entry(trained, "Amber", datetime.fromisoformat("2026-03-14T23:50+02:00"), 1800, MARKUP)
    add_entry(trained, None, datetime.fromisoformat("2026-03-15T10:00+02:00"), 300)
    with Archive(trained.home) as archive:
        rename_person(archive, "Amber", MARKUP)
    escaped, env = MARKUP.replace("\x1b", r"\x1b"), {"TZ": "EET-2"}

    table = " ".join(cli("history", env=env).stdout.replace("█", "").split())
    assert f"{escaped} 30:00 (unidentified) 5:00" in table
    assert f"Sat 2026-03-14 {escaped} 10:00 Sun 2026-03-15 {escaped} 20:00 (unidentified) 5:00" in table
    assert "10:00" not in cli("history", "--since", "2026-03-15", env=env).stdout

    options = "--json", "--user", MARKUP, "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"
    assert parse_json_lines(cli("history", *options, env=env).stdout) == [
        {"user": MARKUP, "seconds": 1800, "app": MARKUP, "recording": None}
        | {"start": "2026-03-14T21:50:00.000+00:00", "end": "2026-03-14T22:20:00.000+00:00"}
    ]
    [row] = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert row["user"] == row["app"] == f"'{escaped}"
    page = PageParser((tmp_path / "a.html").read_text("utf-8"))
    assert escaped in page.texts
    assert not page.tags & {"script", "link"}
    assert not page.attribute_names & {"src", "href"}

    cli("history", "--delete", "--since", "2026-03-15 09:00", "--yes", env=env)
    with Archive(trained.home) as archive:
        assert [interval.user for interval in history.list_intervals(archive)] == [MARKUP]


def test_label_overrides_the_answer_in_a_recording_with_a_gap(trained):
    recording = trained.add(concatenate_samples([simulate_samples(0, 5), simulate_samples(0, 40, start_s=100)]))
    add_entry(trained, "Amber", datetime.now(), 40, None, recording.id, 100)
    commit_labels(trained.home, [plan_label(trained.home, recording.id, "Birch", 110, 130, check_model=False)])
    with Archive(trained.home) as archive:
        parts = [(x.user, round(x.offset_s), round(x.seconds)) for x in history.list_intervals(archive)]
    assert parts == [("Amber", 100, 10), ("Birch", 110, 20), ("Amber", 130, 10)]


def test_review_suggests_names_and_labels_and_retrains_on_request(cli, trained):
    recording = trained.add(concatenate_samples([simulate_samples(5, 20), simulate_samples(1, 40, start_s=20)]))
    start = datetime.now() - timedelta(hours=1)
    add_entry(trained, None, start, 20, None, recording.id, 0)
    add_entry(trained, None, start + timedelta(seconds=20), 40, None, recording.id, 20)
    model_id = trained.model().id

    assert "1 of 2" in (output := cli("review", input="1\n\n").stdout)
    assert output.splitlines()[1].startswith("  1  Birch")
    assert trained.model().id != model_id
    [row] = [row for row in parse_json_lines(cli("recordings", "--json").stdout) if row["id"] == recording.id]
    assert [(label["user"], round(label["start_s"])) for label in row["labels"]] == [("Birch", 20)]
    assert row["identified"] == [{"user": "Birch", "seconds": 40}]
    assert [row["identified_seconds"] for row in parse_json_lines(cli("people", "--json").stdout)] == [0, 40, 0]
    assert "1 of 1" in cli("review", "--list").stdout


def test_identify_prints_the_intervals_of_a_recording_id(cli, trained):
    samples = concatenate_samples([simulate_samples(0, 35), simulate_samples(1, 35, start_s=36)])
    samples.markers[len(simulate_samples(0, 35))] = "headset_off"
    recording = trained.add(samples)
    rows = [line.split() for line in cli("identify", "--intervals", recording.id).stdout.splitlines()]
    assert [(row[0], row[1], row[3]) for row in rows[2:]] == [("0:00", "0:35", "Amber"), ("0:36", "1:11", "Birch")]
