import shutil
import subprocess
import sys
import time

import pytest


class FakeSteam:
    """A Steam directory in a temporary HOME. Its games are shell processes with the command line of Steam's reaper."""

    def __init__(self, user_directory):
        self.directory = user_directory / ".local/share/Steam"
        self.second_library = user_directory / "other disk"
        self.games = []
        for library in (self.directory, self.second_library):
            (library / "steamapps").mkdir(parents=True)
        (self.directory / "steamapps/libraryfolders.vdf").write_text(
            f'"libraryfolders"\n{{\n\t"1"\n\t{{\n\t\t"path"\t\t"{self.second_library}"\n\t}}\n}}\n'
        )
        (self.directory / "SteamLaunch").write_text("echo; read line\n")

    def add_manifest(self, app_id, quoted_name, library=None):
        manifest = (library or self.directory) / f"steamapps/appmanifest_{app_id}.acf"
        manifest.write_text(f'"AppState"\n{{\n\t"appid"\t\t"{app_id}"\n\t"name"\t\t"{quoted_name}"\n}}\n', "utf-8")

    def launch_game(self, app_id, *options):
        time.sleep(0.02)  # Process start times have a resolution of 10 ms.
        game = subprocess.Popen(
            [self.directory / "ubuntu12_32/reaper", "SteamLaunch", f"AppId={app_id}", *options, "--", "game"],
            executable=shutil.which("sh"),
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.games.append(game)
        game.stdout.readline()
        return game

    def quit_game(self, game):
        self.games.remove(game)
        game.communicate()


@pytest.fixture
def steam(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("FakeSteam requires Linux")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    steam = FakeSteam(tmp_path / "user")
    yield steam
    for game in list(steam.games):
        steam.quit_game(game)
