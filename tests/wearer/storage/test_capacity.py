"""The size limit, the hours left, and durations without gaps."""

import json
from contextlib import closing

import pytest

from harness import save_samples, simulate_samples
from wearer import Wearer
from wearer.common.home import Home
from wearer.formats.journal import JournalWriter, measure_journal
from wearer.formats.records import generate_id
from wearer.storage.capacity import SizeLimit


def test_size_limit_follows_a_growing_journal_with_hysteresis(home):
    home = Home()
    (home.create_directory(home.recordings) / "video.mp4").write_bytes(bytes(5000))
    journal_path, limit, results = home.get_journal_path(generate_id()), SizeLimit(home, 1000e-9), []
    for byte_count in (990, 1001, 990, 900):
        journal_path.write_bytes(bytes(byte_count))
        results.append(limit.find_problem() is not None)
    assert results == [False, True, True, False]
    assert SizeLimit(home, 0).find_problem() is None


def test_status_shows_the_hours_left(cli, home):
    wearer = Wearer()
    wearer.home.settings.write_text("max_archive_gb = 0.288\nmin_free_mb = 1")
    assert json.loads(cli("status", "--json").stdout)["archive"]["hours_left"] == pytest.approx(0.5)
    wearer.add(simulate_samples(0, 1))
    wearer.home.settings.write_text("max_archive_gb = 0.00001")
    assert "0 hours left, so unlabelled play is not archived" in cli("status").stdout


def test_gaps_do_not_count_as_duration(cli, home, tmp_path):
    samples = simulate_samples(0, 10)
    samples.time[100] = 1e9
    samples.time[500:] += 3600
    cli("import", save_samples(tmp_path / "stray.parquet", samples), "--user", "Anna")
    [recording] = Wearer().recordings()
    with closing(JournalWriter(tmp_path / "journal")) as journal:
        journal.append_samples(samples)
    durations_s = [recording.seconds, recording.labels[0].stop_s, measure_journal(tmp_path / "journal")[1]]
    assert durations_s == pytest.approx([10] * 3, abs=0.1)
