"""Renders `DashboardState`. External strings pass through `_escape_text`, so markup and ANSI escapes stay text."""

import string
from collections.abc import Iterable
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from wearer.common.text import escape_unprintable, format_duration
from wearer.dashboard.state import MAX_NAME_KEYS, DashboardState
from wearer.protocol.events import BlockEvent, VoteEvent
from wearer.protocol.status import StreamStatus
from wearer_models.core.decision import REMEDIES

_COLORS = ("cyan", "magenta", "green", "bright_blue", "bright_red", "bright_cyan", "bright_magenta", "bright_green")
_STATE_SYMBOLS = {"listening": Text("·", "dim"), "unknown": Text("?", "yellow")}
_NO_DATA_SYMBOL = Text("_", "dim")
_BORDER_WIDTH = 4
_LABEL_WIDTH = 7
_MIN_NAME_KEY_WIDTH = 8


def _escape_text(text: str, style: str = "") -> Text:
    return Text(escape_unprintable(text), style, no_wrap=True, overflow="ellipsis")


def _fit_text(text: Text, width: int) -> Text:
    """Return a copy of `text`, truncated or padded to `width` cells."""
    result = Text.assemble(text)
    result.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return result


def _join_text(*parts: Text | str) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


class _Legend:
    """Assigns each of `names` a color and a one-cell symbol, so that a timeline is also readable without color."""

    def __init__(self, names: Iterable[str]) -> None:
        self._symbols: dict[str | None, Text] = {}
        used_symbols = set()
        for index, name in enumerate(names):
            candidates = (*name[:1].upper(), *string.ascii_lowercase, *string.digits, *string.ascii_uppercase)
            symbol = next((c for c in candidates if c.isalnum() and cell_len(c) == 1 and c not in used_symbols), "#")
            used_symbols.add(symbol)
            self._symbols[name] = Text(symbol, _COLORS[index % len(_COLORS)])

    def get_symbol(self, name: str | None) -> Text:
        return self._symbols.get(name, _NO_DATA_SYMBOL)

    def render_name(self, name: str) -> Text:
        return _escape_text(name, str(self.get_symbol(name).style))


def render_header(state: DashboardState) -> Text:
    if not state.status:
        summary = Text("no daemon", "bold red")
    elif state.status.paused:
        summary = Text("paused: nothing is recorded or identified until `wearer resume`", "bold yellow")
    elif model := state.model:
        summary = _escape_text(f"{len(model.people)} enrolled · {model.recipe} recipe · {state.status.listen}")
    else:
        summary = Text("no model: put the headset on and run `wearer enroll NAME`", "yellow")
    return _join_text(Text("Wearer  ", "bold"), summary)


def render_footer(state: DashboardState, width: int) -> RenderableType:
    """Render the latest message or warning, if there is one, above a line of `width` cells that lists the keys."""
    problem = state.status and state.status.recording_problem
    warning = f"recording has stopped: {problem}" if problem else state.warning
    notice = Text(escape_unprintable(state.message or warning), "bold" if state.message else "yellow")
    keys = Text("q quits", "dim")
    if state.streams:
        other_keys = Text(f"n name  u undo  {'s stream  ' * (len(state.streams) > 1)}", "dim")
        keys = _join_text(_render_name_keys(state.people, width - len(other_keys) - len(keys)), other_keys, keys)
    return Group(*filter(None, [notice]), keys)


def _render_name_keys(people: list[str], width: int) -> Text:
    """Render the number keys of the first of `people` in at most `width` cells, with names truncated to fit."""
    prefix, legend = "This is:  ", _Legend(people)
    names = people[: min(MAX_NAME_KEYS, max(width - len(prefix), 0) // _MIN_NAME_KEY_WIDTH)]
    keys = [_join_text(f"{number} ", legend.render_name(name)) for number, name in enumerate(names, 1)]
    remaining_width = width - len(prefix)
    for index, key in enumerate(sorted(keys, key=lambda key: key.cell_len)):
        key.truncate(remaining_width // (len(keys) - index) - 2, overflow="ellipsis")
        remaining_width -= key.append("  ").cell_len
    return _join_text(prefix, *keys)


def render_body(state: DashboardState, width: int) -> RenderableType:
    """Render one panel of `width` cells per stream."""
    if not state.status:
        return Text(f"\nWaiting: {escape_unprintable(state.error)}.")
    if not state.streams:
        return Text("\nWaiting for a headset. If one is connected, `wearer doctor` tells what is wrong.")
    legend = _Legend(state.people)
    return Group(*(_render_stream(stream, state, legend, width - _BORDER_WIDTH) for stream in state.streams))


def _render_stream(stream: StreamStatus, state: DashboardState, legend: _Legend, width: int) -> Panel:
    left_width = width * 11 // 20
    indicator = Text("● recording", "bold red") if stream.recording_id else Text("not recording", "dim")
    bars = _render_bars(stream.vote.leaders if stream.vote else {}, legend, left_width - 3)
    rows = zip_longest(bars, _render_groups(stream, legend), fillvalue=Text())
    reason = stream.vote and stream.vote.reason
    lines = [
        _join_text(_fit_text(_render_decision(stream, state, legend, width - 14), width - len(indicator)), indicator),
        *([Text(f"Cannot identify: {REMEDIES[reason]}", "yellow")] if reason else []),
        *(_join_text(_fit_text(bar, left_width), group) for bar, group in rows),
        *_render_timeline(state.timelines.get(stream.stream_id, ()), legend, width),
    ]
    title = _escape_text(" · ".join(filter(None, (stream.stream_id, stream.app))))
    if len(state.streams) > 1 and stream is state.selected_stream:
        title = _join_text(title, Text(" (selected)", "bold"))
    dropped = Text(f"{stream.dropped_count:,} dropped", "yellow" if stream.dropped_count else "")
    subtitle = _join_text(f"{format_duration(stream.duration_s)} · {stream.sample_count:,} samples · ", dropped)
    return Panel(Group(*lines), title=title, title_align="left", subtitle=subtitle, subtitle_align="right")


def _render_decision(stream: StreamStatus, state: DashboardState, legend: _Legend, width: int) -> Text:
    vote = stream.vote
    if stream.silent_s >= 1:
        return Text(f"Silent for {stream.silent_s:.0f} s", "bold yellow")
    if state.status and state.status.paused:
        return Text("Paused", "bold")
    if not state.model:
        return Text("Nobody is enrolled", "bold")
    if not vote or vote.state == "listening":
        return Text("Listening…", "bold")
    if vote.user is None:
        return Text("Someone unknown", "bold yellow")
    name, confidence = _join_text(" ", legend.render_name(vote.user), " "), f"  {vote.confidence:.0%} confident"
    name.truncate(max(width - len(confidence), 1))
    name.stylize(f"bold reverse {legend.get_symbol(vote.user).style}")
    return _join_text(name, confidence)


def _render_bars(probabilities: dict[str, float], legend: _Legend, width: int) -> list[Text]:
    name_width = width // 3
    bar_width = max(width - name_width - 6, 1)
    lines = []
    for name, probability in probabilities.items():
        filled_width = round(probability * bar_width)
        bar = Text("━" * filled_width, legend.get_symbol(name).style), Text("─" * (bar_width - filled_width), "dim")
        lines.append(_join_text(_fit_text(legend.render_name(name), name_width), " ", *bar, f"{probability:5.0%}"))
    return lines


def _render_groups(stream: StreamStatus, legend: _Legend) -> list[Text]:
    """Render the sample rate and the latest prediction of each sensor group."""
    lines = []
    for group, rate_hz in stream.rates_hz.items():
        if group in stream.frozen_groups:
            label = Text("frozen", "yellow")
        elif stream.block and group in stream.block.group_guesses:
            label = legend.render_name(stream.block.group_guesses[group])
        else:
            label = Text("absent" if not rate_hz else "not used" if stream.block else "", "dim")
        lines.append(_join_text(f"{group:<5} {rate_hz:4.0f} Hz  ", label))
    return lines


def _render_timeline(timeline: Iterable[tuple[BlockEvent, VoteEvent]], legend: _Legend, width: int) -> list[Text]:
    """Render a line of block predictions, a line of votes and a key. The newest entry is on the right."""
    visible = list(timeline)[-max(width - _LABEL_WIDTH, 1) :]
    blocks = [legend.get_symbol(block.guess) for block, _ in visible]
    votes = [_STATE_SYMBOLS.get(vote.state) or legend.get_symbol(vote.user) for _, vote in visible]
    names = dict.fromkeys(name for block, vote in reversed(visible) for name in (vote.user, block.guess) if name)
    key = [_join_text(legend.get_symbol(name), " ", _escape_text(name, "dim"), "  ") for name in names]
    key += [_join_text(text, Text(f" {state}  ", "dim")) for state, text in _STATE_SYMBOLS.items() if text in votes]
    key += [Text("_ nothing usable", "dim")] if _NO_DATA_SYMBOL in blocks else []
    rows = {"blocks": blocks, "votes": votes, "": key}
    return [_join_text(Text(label.ljust(_LABEL_WIDTH), "dim"), *symbols) for label, symbols in rows.items()]
