"""Receives eyes and face from the VRCFaceTracking sink of an unmodified ALVR."""

import math
import socket
import time
from contextlib import suppress

import numpy as np

from wearer.common.progress import MessageCallback
from wearer_models.core.arrays import Float32Array
from wearer_models.core.channels import PARTS
from wearer_models.core.samples import create_untracked_values

PORT = 41463
_TAG_BYTES = 8
_MAX_DATAGRAM_BYTES = 1024
_MAX_DATAGRAMS_PER_POLL = 32
_MAX_AGE_S = 0.1
_BIND_INTERVAL_S = 5.0

_EYE_COLUMNS = slice(PARTS["left_eye"].columns.start, PARTS["right_eye"].columns.stop)
_FACE_COLUMNS = slice(PARTS["face"].columns.start, PARTS["tongue"].columns.stop)
# The float count and the columns of each field. Pico's and HTC's weights have no columns, and come last in a datagram.
_FIELDS_BY_TAG = {b"EyesQuat": (8, _EYE_COLUMNS), b"CombQuat": (4, _EYE_COLUMNS), b"Face2Fb\0": (70, _FACE_COLUMNS)}


class VrcftReceiver:
    """Holds the loopback UDP `port` from the first `poll_sensors` until `close`, and retries while it is in use."""

    def __init__(self, warn: MessageCallback, port: int = PORT) -> None:
        self._warn, self._port = warn, port
        self._socket: socket.socket | None = None
        self._next_bind_s = self._received_s = -math.inf
        self._latest_datagram = b""
        self._readings: list[bytes] = []

    def poll_sensors(self) -> None:
        """Buffer the newest datagram as one reading. Datagrams have no timestamps, so one expires by its arrival."""
        now_s = time.monotonic()
        if not self._socket and now_s >= self._next_bind_s:
            self._bind_socket()
            self._next_bind_s = now_s + _BIND_INTERVAL_S
        if self._socket:
            with suppress(OSError):
                for _ in range(_MAX_DATAGRAMS_PER_POLL):
                    self._latest_datagram, self._received_s = self._socket.recv(_MAX_DATAGRAM_BYTES), now_s
        self._readings.append(self._latest_datagram if now_s - self._received_s < _MAX_AGE_S else b"")

    def take_values(self) -> Float32Array:
        """Return one full-width row for each buffered reading, and clear the buffer."""
        values = create_untracked_values(len(self._readings))
        for row, datagram in zip(values, self._readings, strict=True):
            while field := _FIELDS_BY_TAG.get(datagram[:_TAG_BYTES]):
                float_count, columns = field
                if len(datagram) < (field_bytes := _TAG_BYTES + 4 * float_count):
                    break
                # The combined gaze is broadcast to both eyes.
                row[columns].reshape(-1, float_count)[:] = np.frombuffer(datagram, "<f4", float_count, _TAG_BYTES)
                datagram = datagram[field_bytes:]
        self._readings.clear()
        return values

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _bind_socket(self) -> None:
        receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            receiver.bind(("127.0.0.1", self._port))
        except OSError as error:
            receiver.close()
            if self._next_bind_s == -math.inf:
                self._warn(
                    f"No eyes or face from ALVR: UDP port {self._port} is not available ({error.strerror}). "
                    "VRCFaceTracking uses the same port; they arrive once it is closed."
                )
        else:
            receiver.setblocking(False)
            self._socket = receiver
