"""The event sink for standard output. A structlog processor chain renders each event as JSON or as text."""

import os
import sys

import structlog
from structlog.typing import EventDict, Processor

from wearer.common.text import escape_unprintable
from wearer.protocol.events import EVENT_CLASSES_BY_NAME, Event
from wearer_models.core.decision import REMEDIES

_ANSI_STYLES = {"named": "1;32", "unknown": "1;33", "withdrawn": "1", "warning": "33"}
_REPEAT_INTERVAL_S = 60.0
"""The shortest stream time between two lines about the same abstention reason or about an unknown wearer."""


class LogSink:
    """Passes each event through `processors` to standard output. structlog's global configuration is not used."""

    def __init__(self, *processors: Processor) -> None:
        self._logger = structlog.BoundLogger(structlog.WriteLogger(sys.stdout), processors, {})

    def handle_event(self, event: Event) -> None:
        self._logger.msg(**event.to_dict())


def create_log_sink(json: bool, journal: bool = False) -> LogSink:
    """Return a sink for one line of ASCII JSON per event, or for text.

    If `journal` is true, the text omits the line for each block, and warnings get a syslog priority prefix.
    """
    if json:
        return LogSink(structlog.processors.JSONRenderer())
    uses_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return LogSink(_EventDescriber(has_block_lines=not journal), _LineRenderer(journal, uses_color))


class _EventDescriber:
    """A processor that adds `lines`, a list of (text, style name or None), and drops events that have none."""

    def __init__(self, has_block_lines: bool) -> None:
        self._has_block_lines = has_block_lines
        self._block_text = "nothing usable"
        self._reported_times_s: dict[str, dict[str, float]] = {}

    def __call__(self, _logger: object, _method_name: str, fields: EventDict) -> EventDict:
        lines: list[tuple[str, str | None]] = []
        prefix = f"{fields['stream']} {fields['t']:7.1f} s  " if "t" in fields else ""
        match fields:
            case {"event": "block", "guess": guess, "groups": groups}:
                self._block_text = f"guess: {guess}? ({' '.join(groups)})" if guess else "nothing usable"
            case {"event": "vote"}:
                lines = self._describe_vote(fields)
            case {"event": "wearer_changed", "user": None, "previous_user": name}:
                lines = [(f">>> {name or 'the wearer'} is no longer identified <<<", "withdrawn")]
            case {"event": "wearer_changed", "user": name}:
                lines = [(f">>> {name} is wearing the headset <<<", "named")]
            case {"event": name, "message": message}:
                text = ": ".join(filter(None, (fields.get("stream"), message)))
                lines = [(text, "warning" if EVENT_CLASSES_BY_NAME[name].is_warning else None)]
        if fields["event"] in ("wearer_changed", "stream_end"):
            self._reported_times_s.pop(fields["stream"], None)
        if not lines:
            raise structlog.DropEvent
        return {**fields, "lines": [(prefix + text, style_name) for text, style_name in lines]}

    def _describe_vote(self, vote: EventDict) -> list[tuple[str, str | None]]:
        lines: list[tuple[str, str | None]] = []
        state, reason = vote["state"], vote["reason"]
        if self._has_block_lines:
            answer = f"{vote['user']} ({vote['confidence']:.0%})" if state == "identified" else state
            suffix = f" ({reason.replace('_', ' ')})" if reason else ""
            lines.append((f"{self._block_text:<42}  answer: {answer}{suffix}", None))
        if reason and self._record_condition(vote, reason):
            lines.append((f"cannot identify: {REMEDIES[reason]}", "warning"))
        if state == "unknown" and self._record_condition(vote, state):
            lines.append((">>> someone unknown is wearing the headset <<<", "unknown"))
        return lines

    def _record_condition(self, vote: EventDict, condition: str) -> bool:
        """Record that `vote` has `condition`, and return whether no vote in `_REPEAT_INTERVAL_S` before it had."""
        times_s = self._reported_times_s.setdefault(vote["stream"], {})
        previous_s, times_s[condition] = times_s.get(condition), vote["t"]
        return previous_s is None or vote["t"] - previous_s >= _REPEAT_INTERVAL_S


class _LineRenderer:
    """The final processor, which escapes, styles and joins `lines`."""

    def __init__(self, is_journal: bool, uses_color: bool) -> None:
        self._warning_prefix = "<4>" if is_journal else "! "
        self._uses_color = uses_color

    def __call__(self, _logger: object, _method_name: str, fields: EventDict) -> str:
        return "\n".join(self._render_line(text, style_name) for text, style_name in fields["lines"])

    def _render_line(self, text: str, style_name: str | None) -> str:
        line = (self._warning_prefix if style_name == "warning" else "") + escape_unprintable(text)
        return f"\x1b[{_ANSI_STYLES[style_name]}m{line}\x1b[0m" if self._uses_color and style_name else line
