"""Applies and undoes the corrections made in the dashboard. Its methods block, and must not run concurrently."""

from typing import NamedTuple

from wearer.common.home import Home
from wearer.common.progress import SilentProgress
from wearer.common.text import format_duration
from wearer.protocol.status import StreamStatus
from wearer_models.core.errors import WearerError
lazy from wearer.services.labeling import LabelChange, commit_labels, plan_label, undo_labels


class _Correction(NamedTuple):
    stream: StreamStatus
    offsets_s: dict[str, float]
    """The start of the label in each recording, by its id."""
    change: LabelChange


class _DiscardedProgress(SilentProgress):
    def report_message(self, message: str) -> None:
        """Discard `message`, which would be written over the dashboard."""


class Corrector:
    def __init__(self, home: Home) -> None:
        self._home, self._progress = home, _DiscardedProgress()
        self._corrections: list[_Correction] = []
        self._undone: _Correction | None = None

    def label_interval(self, stream: StreamStatus, name: str, has_model: bool) -> str:
        """Label the current interval of `stream` as `name`, retrain, and return a message for the user.

        Without a model there are no intervals, so the whole open recording is labeled.
        """
        if stream.recording_id is None or stream.interval_offset_s is None:
            raise WearerError("this stream is not being recorded, so nothing can be learned; use `wearer enroll NAME`")
        if has_model and stream.interval_start_s is None:
            raise WearerError("nobody is wearing the headset")
        offsets_s = {stream.recording_id: stream.interval_offset_s} | self._get_undone_offsets(stream)
        plans = [
            plan_label(self._home, id_, name, start_s, progress=self._progress) for id_, start_s in offsets_s.items()
        ]
        change = commit_labels(self._home, plans, self._progress, retrain=True)
        self._corrections.append(_Correction(stream, offsets_s, change))
        self._undone = None
        plan, duration = plans[-1], format_duration(sum(plan.stop_s - plan.start_s for plan in plans))
        outcome = f"Enrolled {name} from {duration}." if plan.is_new_person else f"Learned {duration} as {name}."
        notes = plan.conflict, plan.similar_name and f"{plan.similar_name} is already enrolled."
        return " ".join(filter(None, (outcome, "u undoes it.", *notes)))

    def undo_correction(self) -> str:
        """Undo the latest correction that is still in effect, and return a message for the user."""
        if not self._corrections:
            raise WearerError("there is no correction to undo")
        undo_labels(self._home, self._corrections[-1].change, self._progress)
        self._undone = self._corrections.pop()
        return "Undone: the labels and the model are as before."

    def _get_undone_offsets(self, stream: StreamStatus) -> dict[str, float]:
        """Return the earlier parts of the current interval, whose recordings an undone correction has closed."""
        if (undone := self._undone) and undone.stream.stream_id == stream.stream_id:
            return undone.offsets_s if (stream.interval_start_s or 0.0) < undone.stream.duration_s else {}
        return {}
