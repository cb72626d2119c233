"""The interface of a connection to a VR runtime."""

from typing import NamedTuple, Protocol

from wearer_models.core.arrays import Float32Array


class RuntimeUnavailableError(Exception):
    """The runtime is absent, not running, or has exited. The message says which."""


class RuntimeStatus(NamedTuple):
    is_worn: bool
    was_recentered: bool
    """Whether the runtime has reported a change of its origin since the previous status."""
    app: str | None = None


class Runtime(Protocol):
    """A connection that one thread owns. Any method may raise `RuntimeUnavailableError`.

    Readings are buffered in the runtime's own format and converted in batches, because numpy's overhead per call
    exceeds the cost of a reading.
    """

    source: str
    source_version: str | None
    """The driver or runtime, without its release number, because updates do not change what the samples mean."""

    def poll_status(self) -> RuntimeStatus:
        """Process the runtime's events. Call this before each batch of readings."""

    def poll_sensors(self) -> None:
        """Buffer one reading for the current time, without prediction."""

    def take_values(self) -> Float32Array:
        """Return one full-width row for each buffered reading, and clear the buffer."""

    def show_notice(self, text: str) -> None:
        """Show `text` in the headset, if the runtime can."""
