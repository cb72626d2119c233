"""VR runtimes for the tests and benchmarks of `wearer capture`: a real Monado, and a stand-in for SteamVR."""

import json
import os
import platform
import socket
import struct
import subprocess
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
lazy import fcntl

import numpy as np
lazy from scipy.spatial.transform import Rotation

from harness import wait_until
from wearer_models.core.channels import DEVICES, PARTS

TRACK_RATE_HZ = 500
_MAX_GAP_S = 0.1
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def interpolate_track(samples):
    """Return the poses `[row, device, 7]` of `samples` at `TRACK_RATE_HZ`, as a runtime interpolates its driver's.

    The last pose is held during a gap.
    """
    times_s, rows = np.unique(samples.time, return_index=True)
    poses = np.stack([samples.values[rows, PARTS[device].columns] for device in DEVICES], axis=1)
    grid_s = np.arange(times_s[0], times_s[-1], 1 / TRACK_RATE_HZ)
    before = np.searchsorted(times_s, grid_s, "right") - 1
    start, stop, span_s = poses[before], poses[before + 1], np.diff(times_s)[before]
    stop[..., 3:] *= np.sign(np.vecdot(start[..., 3:], stop[..., 3:]))[..., None]
    track = start + np.where(span_s < _MAX_GAP_S, (grid_s - times_s[before]) / span_s, 0)[:, None, None] * (
        stop - start
    )
    track[..., 3:] /= np.linalg.norm(track[..., 3:], axis=-1, keepdims=True)
    return track.astype(np.float32)


class StandInSteamVR:
    """Builds vrclient.cpp in `directory`. `state` is its `State`, and `environment` makes the loader use it."""

    _POSE = np.dtype(
        [("matrix", "f4", (3, 4)), ("velocity", "f4", 6), ("tracking_result", "i4"), ("is_valid", "?")], align=True
    )
    _STATE = np.dtype(
        [
            *[(name, "i4") for name in ("is_running", "activity_level", "scene_process_id", "event_count")],
            *[("events", "i4", 16), ("app_name", "S256"), ("track_start_s", "f8"), ("track_rate_hz", "f8")],
            *[(name, "i4") for name in ("track_row_count", "init_count", "client_count", "application_type")],
            *[("universe", "i4"), ("prediction_s", "f4"), ("notice", "S256")],
            ("track", _POSE, (180 * TRACK_RATE_HZ, len(DEVICES))),
        ],
        align=True,
    )

    def __init__(self, directory):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            import openvr
        macros = [
            f"-D{interface}_{name}={index}"
            for interface in ("IVRSystem", "IVRApplications", "IVROverlay", "IVRNotifications")
            for index, (name, _) in enumerate(getattr(openvr, f"{interface}_FnTable")._fields_)
        ]
        (library_path := directory / "bin/linux64/vrclient.so").parent.mkdir(parents=True)
        source_path = Path(__file__).with_name("vrclient.cpp")
        options = ["-std=c++23", "-shared", "-fPIC", "-Wall", "-Werror", "-static-libstdc++"]
        subprocess.run(["g++", *options, *macros, source_path, "-o", library_path], check=True)
        self.state = np.memmap(directory / "state", self._STATE, "w+", shape=(1,))[0]
        self.state["track_rate_hz"], self.state["track_row_count"], self.state["activity_level"] = TRACK_RATE_HZ, 1, 1
        self.environment = dict.fromkeys(("VR_OVERRIDE", "VR_CONFIG_PATH", "VR_LOG_PATH"), str(directory))
        self.environment["STAND_IN_STATE"] = str(directory / "state")

    def play_track(self, track, velocity=0):
        """Serve `track` from now on. A device is not tracked where its pose is NaN."""
        poses = np.zeros(track.shape[:2], self._POSE)
        poses["is_valid"] = is_valid = ~np.isnan(track).any(axis=-1)
        poses["matrix"][is_valid, :, :3] = Rotation.from_quat(track[is_valid, 3:]).as_matrix()
        poses["matrix"][is_valid, :, 3] = track[is_valid, :3]
        poses["velocity"], poses["tracking_result"] = velocity, 200
        self.state["track"][: len(track)] = poses
        self.state["track_start_s"], self.state["track_row_count"] = time.monotonic(), len(track)

    def send_event(self, event_type):
        self.state["events"][self.state["event_count"]] = event_type
        self.state["event_count"] += 1

    def set_app(self, name):
        self.state["app_name"] = name.encode()
        self.state["scene_process_id"] += 1


@contextmanager
def enter_loopback_namespace():
    """Move this thread, and the processes that it starts, to a new network namespace that has only loopback."""
    with Path("/proc/thread-self/ns/net").open() as original_namespace:
        os.unshare(os.CLONE_NEWNET)
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            os.setns(original_namespace, os.CLONE_NEWNET)


class Monado:
    """Runs the Monado that .ci/install-monado unpacked in `root`, with its state in `directory`.

    A client needs `environment`, and `launcher` before its command line, which selects the C library of `root`.
    """

    _REMOTE_DRIVER_ADDRESS = ("127.0.0.1", 4242)

    def __init__(self, root, directory):
        self._root, self._directory = root, directory
        self.process = self._connection = None
        libraries = root / f"usr/lib/{platform.machine()}-linux-gnu"
        library_path = ":".join(
            str(libraries / name) for name in ("", "..", "blas", "lapack", "libproxy", "pulseaudio")
        )
        self.launcher = [str(next(libraries.glob("ld-linux*"))), "--library-path", library_path]
        manifest = {"file_format_version": "1.0.0", "runtime": {"library_path": f"{libraries}/libopenxr_monado.so"}}
        (directory / "runtime.json").write_text(json.dumps(manifest))
        self.environment = {"XR_RUNTIME_JSON": str(directory / "runtime.json"), "XDG_RUNTIME_DIR": str(directory)}

    def start(self):
        # The remote driver listens on every interface.
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        environment = self.environment | {
            "PATH": os.environ["PATH"],
            "HOME": str(self._directory),
            "VK_DRIVER_FILES": str(self._root / "usr/share/vulkan/icd.d/lvp_icd.json"),
            "XRT_COMPOSITOR_NULL": "1",
            "XRT_NO_STDIN": "1",
            "P_OVERRIDE_ACTIVE_CONFIG": "remote",
        }
        (self._directory / "monado_comp_ipc").unlink(missing_ok=True)  # A killed service leaves its socket behind.
        # With CAP_SYS_NICE or a real-time limit, Monado would take real-time priority 99.
        unprivileged = ["prlimit", "--rtprio=0", "setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]
        command = [*unprivileged, *self.launcher, self._root / "usr/bin/monado-service"]
        self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)
        self._connection = wait_until(self._connect_driver)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        if self._connection:
            self._connection.close()

    def play_track(self, track, stop):
        """Send `track` to the remote driver in real time, until its end or until the event `stop` is set."""
        poses, start_s = np.roll(track, 4, axis=-1), time.monotonic()  # The driver has the quaternion first.
        while not stop.wait(1 / TRACK_RATE_HZ) and (row := int((time.monotonic() - start_s) * TRACK_RATE_HZ)) < len(
            track
        ):
            head, *controllers = (pose.tobytes() for pose in poses[row])
            hands = b"".join(pose + bytes(76) + b"\1\1" + bytes(14) for pose in controllers)
            self._connection.sendall(b"mndrmt3\0" + bytes(96) + head + bytes(4) + hands)

    def _connect_driver(self):
        assert self.process.poll() is None, f"monado-service exited with status {self.process.returncode}"
        try:
            connection = socket.create_connection(self._REMOTE_DRIVER_ADDRESS)
        except ConnectionRefusedError:
            return None
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connection
