import os
import subprocess

import pytest

from harness import WEARER_COMMAND, find_free_address, parse_json_lines, save_samples, simulate_samples
from wearer.outputs.log import create_log_sink
from wearer.protocol.events import VoteEvent
from wearer_models.core.decision import REMEDIES


@pytest.mark.skipif(os.name != "posix", reason="systemd's journal")
@pytest.mark.parametrize("flags", [(), ("--json",), ("--log-names",)])
def test_journal_contains_ids_unless_log_names_is_set(cli, trained, flags):
    birch_id = next(row["id"] for row in parse_json_lines(cli("people", "--json").stdout) if row["user"] == "Birch")
    read_fd, write_fd = os.pipe()
    pipe, address = os.fstat(write_fd), find_free_address()
    env = os.environ | {"JOURNAL_STREAM": f"{pipe.st_dev}:{pipe.st_ino}"}
    with subprocess.Popen([*WEARER_COMMAND, "run", "--listen", address, *flags], stdout=write_fd, env=env) as process:
        os.close(write_fd)
        cli("replay", trained.recordings()[2].id, "--to", address, "--speed", 0)
        process.terminate()
        with os.fdopen(read_fd) as journal:
            log = journal.read()
    assert ("Birch" in log, birch_id in log) == ((True, False) if "--log-names" in flags else (False, True))
    assert "Amber" not in log


def test_text_log_marks_guesses_and_highlights_decision_changes(cli, trained, tmp_path):
    lines = cli("identify", save_samples(tmp_path / "run.parquet", simulate_samples(1, 15))).stdout.splitlines()
    assert sum("guess: " in line and "?" in line for line in lines) == 15
    assert [line.partition(">>>")[2] for line in lines if ">>>" in line] == [
        " Birch is wearing the headset <<<",
        " Birch is no longer identified <<<",
    ]


def test_abstention_reason_is_logged_once_with_its_remedy(capsys):
    sink = create_log_sink(json=False, journal=True)
    for time_s in range(100):
        sink.handle_event(VoteEvent("s", time_s, None, None, 0.0, "listening", {}, "low_rate"))
    assert capsys.readouterr().out == f"<4>s     0.0 s  cannot identify: {REMEDIES['low_rate']}\n"


def test_events_command_rejects_an_unknown_event_name(cli):
    result = cli("events", "--only", "wearer_change", check=False)
    assert result.returncode == 1
    assert "no event 'wearer_change'; there are block, vote, wearer_changed" in result.stderr
