"""Wearer changes only its own files, and a daemon stays bound to the directory that it opened."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import RawPublisher, simulate_samples, wait_until
from strategies import assert_samples_equal
from wearer import Wearer
from wearer.common.home import Home, HomeMovedError
from wearer.common.locks import DaemonRunningError, hold_daemon_lock, is_daemon_running
from wearer.storage.archive import Archive
from wearer_models.core.errors import WearerError

USER_FILES = (
    "notes.txt",
    "daemon.json",
    "recordings/notes.json",
    "recordings/session1.parquet",
    "scratch/20240101-notes.txt",
    "models/weights.npz",
    "cache/studies/thesis.txt",
    "cache/features/mine/notes.txt",
    "damaged/claim.json",
    "catalogue.sqlite",
)
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and renaming of open files")


def write_user_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text('{"version": 7}')


def read_tree(root):
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in [root, *root.rglob("*")]}


@pytest.mark.parametrize("name", USER_FILES)
def test_foreign_directory_is_refused_and_unchanged(home, name):
    write_user_files(home, [name])
    home.chmod(0o755)
    before = read_tree(home)
    with pytest.raises(WearerError, match=f"not a Wearer home.*{Path(name).name}"):
        Home()
    assert read_tree(home) == before


def test_commands_refuse_a_foreign_directory(cli, home):
    write_user_files(home, USER_FILES)
    before = read_tree(home)
    for command in ("status", "delete --unlabelled --yes", "train", "forget Anna --yes", "run", "pause"):
        result = cli(*command.split(), check=False)
        assert (result.returncode, "set WEARER_HOME to a new or empty directory" in result.stderr) == (1, True)
    assert read_tree(home) == before


@pytest.mark.parametrize(
    "names", [[], ["settings.toml"], ["layouts/mine.toml"], ["paused", f"cache/studies/{'0' * 24}/{'1' * 24}.npz"]]
)
def test_released_home_without_an_archive_is_adopted(home, names):
    home.mkdir(mode=0o755)
    write_user_files(home, names)
    assert Home().marker.read_text().strip()
    assert os.name != "posix" or stat.S_IMODE(home.stat().st_mode) == 0o700


def test_user_files_in_an_adopted_home_survive_every_command(cli, trained, home):
    names = USER_FILES[2:-1]
    write_user_files(home, [*names, "notes.txt"])
    unlabeled = trained.add(simulate_samples(5, 2))
    trained.home.marker.unlink()
    for command in ("status", "check", "delete --unlabelled --yes", "forget Birch --yes", "train"):
        assert "damaged" not in cli(*command.split()).stderr
    trained.home.catalogue.unlink()
    assert len(trained.recordings()) == 4
    assert not list(home.rglob(f"{unlabeled.id}*"))
    assert {(home / name).read_text() for name in names} == {'{"version": 7}'}


def test_lock_probe_is_not_mistaken_for_a_daemon(home):
    program = "from wearer.common.home import Home; from wearer.common.locks import is_daemon_running as probe\n"
    program += "raise SystemExit(any(probe(Home()) for _ in range(150)))"
    with hold_daemon_lock(Home()):
        assert is_daemon_running(Home())
        with pytest.raises(DaemonRunningError), hold_daemon_lock(Home()):
            pass
    processes = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]


@requires_posix
def test_moved_home_is_neither_recreated_nor_confused_with_its_copy(home, tmp_path):
    with hold_daemon_lock(pinned := Home()):
        home.rename(tmp_path / "moved")
        for access_home in (pinned.create_scratch_path, lambda: Archive(pinned), lambda: Home(create=False)):
            with pytest.raises(HomeMovedError):
                access_home()
        assert (home.exists(), pinned.is_paused()) == (False, True)
        shutil.copytree(tmp_path / "moved", home)
        assert pinned.is_paused()


@requires_posix
@pytest.mark.parametrize("pause_path", ["before", "home", "moved"])
def test_daemon_does_not_record_after_its_home_is_renamed_and_paused(cli, daemon, home, tmp_path, pause_path):
    daemon_process = daemon()
    if pause_path == "before":
        cli("pause")
    home.rename(tmp_path / "moved")
    if pause_path == "before":
        # A command on the old path creates a new home there, which is not paused.
        cli("status")
    else:
        cli("pause", env={"WEARER_HOME": str(tmp_path / pause_path)})
    cli("status", env={"WEARER_HOME": str(tmp_path / "moved")})
    with RawPublisher(daemon_process.address) as publisher:
        publisher.socket.linger = 1000
        publisher.send_samples(simulate_samples(0, 3))
    assert daemon_process.stop() == 0
    assert not daemon_process.get_events("recording_start")
    assert not list(tmp_path.glob("*/recordings/*"))


@requires_posix
def test_daemon_is_found_by_its_lock_and_not_from_a_copy(cli, daemon, home, tmp_path):
    daemon()
    shutil.copytree(home, tmp_path / "copy")
    copy_env = {"WEARER_HOME": str(tmp_path / "copy")}
    assert not json.loads(cli("status", "--json", env=copy_env).stdout)["running"]
    cli("pause", env=copy_env)
    # After the clock has stepped forward by a day, the daemon's files seem a day older than its process.
    for path in home.iterdir():
        os.utime(path, (path.stat().st_mtime - 86400,) * 2)
    status = json.loads(cli("status", "--json").stdout)
    assert (status["running"], status["paused"]) == (True, False)


@requires_posix
def test_recordings_may_be_a_link_to_another_file_system(cli, daemon, home, tmp_path):
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("/dev/shm is not a second file system")
    samples, wearer = simulate_samples(0, 3), Wearer()
    wearer.home.settings.write_text("min_free_mb = 1")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        (home / "recordings").symlink_to(directory)
        daemon_process = daemon()
        with RawPublisher(daemon_process.address) as publisher:
            publisher.send_samples(samples)
            publisher.send_end()
        [recording] = wait_until(lambda: [r for r in wearer.recordings() if r.form == "table"])
        assert daemon_process.stop() == 0
        assert wearer.read(recording.id).values.tobytes() == samples.values.tobytes()
        imported = wearer.add(other_samples := simulate_samples(1, 1), "Anna")
        assert_samples_equal(wearer.read(imported.id), other_samples)
        cli("delete", recording.id, "--yes")
        assert {path.name for path in Path(directory).iterdir()} == {f"{imported.id}.json", f"{imported.id}.parquet"}
    assert "is its disk mounted?" in cli("check", check=False).stderr
