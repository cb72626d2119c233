"""Detects the running Steam game, which ALVR does not report."""

import contextlib
import functools
import os
import re
import sys
from pathlib import Path

_STEAMVR_APP_ID = 250820


def get_running_app() -> str | None:
    """Return the name of the most recently started running Steam game, or None. Raise OSError if the lookup fails."""
    steam_directory = _find_steam_directory()
    if steam_directory is None or (app_id := _get_running_app_id()) in (0, _STEAMVR_APP_ID):
        return None
    return _read_app_name(steam_directory, app_id)


@functools.lru_cache(maxsize=1)
def _read_app_name(steam_directory: Path, app_id: int) -> str:
    libraries = [str(steam_directory), *_read_vdf_values(steam_directory / "steamapps/libraryfolders.vdf", "path")]
    manifests = (Path(library, "steamapps", f"appmanifest_{app_id}.acf") for library in libraries)
    names = (name for manifest in manifests for name in _read_vdf_values(manifest, "name") if name)
    return next(names, f"Steam app {app_id}")  # A non-Steam game has no manifest.


def _read_vdf_values(path: Path, key: str) -> list[str]:
    """Return every value of `key` in the Valve KeyValues file at `path`, or [] if it does not exist."""
    try:
        text = path.read_text(errors="replace")
    except FileNotFoundError:
        return []
    escaped_values = re.findall(rf'^[ \t]*"{key}"[ \t]+"((?:[^"\\\n]|\\.)*)"', text, re.MULTILINE)
    return [re.sub(r"\\(.)", r"\1", value) for value in escaped_values]


if sys.platform == "win32":
    import winreg

    _REGISTRY_KEY = r"Software\Valve\Steam"

    def _read_registry_value(name: str) -> str | None:
        with contextlib.suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, _REGISTRY_KEY) as key:
            return str(winreg.QueryValueEx(key, name)[0])
        return None

    def _find_steam_directory() -> Path | None:
        directory = _read_registry_value("SteamPath")
        return Path(directory) if directory else None

    def _get_running_app_id() -> int:
        return int(_read_registry_value("RunningAppID") or 0)

else:
    _STEAM_DIRECTORIES = (
        ".steam/root",
        ".local/share/Steam",
        ".var/app/com.valvesoftware.Steam/.local/share/Steam",
        "snap/steam/common/.local/share/Steam",
    )
    # Each running game has a `reaper` parent process. That of an installer also has the argument `Install=1`.
    _REAPER_COMMAND_LINE = re.compile(rb"(?:[^\0]*/)?reaper\0SteamLaunch\0AppId=(\d{1,20})\0(?!Install=1\0)")
    # Between fork and exec a process has its parent's command line, so one scan cannot exclude it.
    _MAX_SCAN_COUNT = 2
    _scan_counts: dict[tuple[str, int], int] = {}

    def _find_steam_directory() -> Path | None:
        directories = (Path.home() / directory for directory in _STEAM_DIRECTORIES)
        return next((directory for directory in directories if (directory / "steamapps").is_dir()), None)

    def _get_running_app_id() -> int:
        """Return the newest game's app id, or 0. Only games and new processes are read, to keep the call cheap."""
        global _scan_counts
        with os.scandir("/proc") as entries:
            # The inode distinguishes processes that have the same pid.
            processes = [(entry.name, entry.inode()) for entry in entries if entry.name.isdecimal()]
        _scan_counts = {process: _scan_counts.get(process, 0) for process in processes}
        games = []
        for process, scan_count in _scan_counts.items():
            if scan_count < _MAX_SCAN_COUNT:
                if game := _read_game_process(Path("/proc", process[0])):
                    games.append(game)
                else:
                    _scan_counts[process] += 1
        return max(games, default=(0, 0))[1]

    def _read_game_process(process_directory: Path) -> tuple[int, int] | None:
        """Return `(start_time_ticks, app_id)` if `process_directory` belongs to a game of the current user."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            if process_directory.stat().st_uid != os.getuid():
                return None
            match = _REAPER_COMMAND_LINE.match((process_directory / "cmdline").read_bytes())
            if match and int(match[1]) != _STEAMVR_APP_ID:
                stat_fields = (process_directory / "stat").read_bytes().rpartition(b")")[2].split()
                return int(stat_fields[19]), int(match[1])
        return None
