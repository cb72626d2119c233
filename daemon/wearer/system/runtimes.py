"""Finds the installed and the running VR runtimes, without loading or starting any."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs
import psutil

STEAMVR, ALVR, MONADO, WIVRN, META_LINK = "SteamVR", "ALVR", "Monado", "WiVRn", "Meta Link"
VIRTUAL_DESKTOP = "Virtual Desktop"
_PROGRAMS_BY_PROCESS_NAME = {
    "vrserver": STEAMVR,
    "alvr_dashboard": ALVR,
    "alvr dashboard": ALVR,
    "monado-service": MONADO,
    "wivrn-server": WIVRN,
    "oculusdash": META_LINK,
    "virtualdesktop.streamer": VIRTUAL_DESKTOP,
}
# These libraries replace SteamVR for games and translate to OpenXR. They do not support background clients.
_OPENVR_TRANSLATORS = ("opencomposite", "xrizer")


class _OpenVRRegistry(msgspec.Struct):
    runtime: list[str]


class _OpenXRRuntime(msgspec.Struct):
    library_path: str


class _OpenXRManifest(msgspec.Struct):
    runtime: _OpenXRRuntime


def find_running_programs() -> dict[str, psutil.Process]:
    """Return the process of each running runtime or streamer, by the program's name."""
    names = ((process, (process.info["name"] or "").lower()) for process in psutil.process_iter(["name"]))
    programs = ((_PROGRAMS_BY_PROCESS_NAME.get(name.removesuffix(".exe")), process) for process, name in names)
    return {program: process for program, process in programs if program}


def is_steamvr_installed() -> bool:
    """Return whether the OpenVR loader would load SteamVR."""
    directory = os.environ.get("VR_OVERRIDE")
    if not directory:
        registry_path = platformdirs.user_config_path("openvr", appauthor=False) / "openvrpaths.vrpath"
        with suppress(OSError, ValueError, IndexError):
            directory = msgspec.json.decode(registry_path.read_bytes(), type=_OpenVRRegistry).runtime[0]
    if not directory or any(name in directory.lower() for name in _OPENVR_TRANSLATORS):
        return False
    return Path(directory).is_dir()


def find_openxr_runtime() -> str | None:
    """Return the name of the runtime that the OpenXR loader would load on Linux, or None."""
    if sys.platform == "linux":
        for path in _list_manifest_paths():
            with suppress(OSError, ValueError):
                library = Path(msgspec.json.decode(path.read_bytes(), type=_OpenXRManifest).runtime.library_path).name
                names_by_keyword = {"vrclient": STEAMVR, "wivrn": WIVRN, "monado": MONADO}
                return next((name for keyword, name in names_by_keyword.items() if keyword in library), library)
    return None


def _list_manifest_paths() -> list[Path]:
    """Return the candidates for the active runtime's manifest, in the order of the OpenXR loader specification."""
    if override := os.environ.get("XR_RUNTIME_JSON"):
        return [Path(override)]
    directories = [*platformdirs.PlatformDirs(multipath=True).iter_config_dirs(), "/etc"]
    names = (f"active_runtime.{platform.machine()}.json", "active_runtime.json")
    return [Path(directory, "openxr/1", name) for directory in directories for name in names]


def is_monado_awaiting_activation() -> bool:
    """Return whether systemd holds Monado's socket, so that a connection would start Monado."""
    command = ["systemctl", "--user", "is-active", "monado.socket", "monado.service"]
    try:
        states = subprocess.run(command, capture_output=True, timeout=5).stdout.split()
    except OSError, subprocess.TimeoutExpired:
        return False
    return len(states) == 2 and states[0] == b"active" and states[1] != b"active"
