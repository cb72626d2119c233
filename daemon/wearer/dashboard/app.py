"""The Textual application. It refreshes only when the state or the terminal size changes."""

import asyncio
import signal
import sqlite3
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from wearer.common.home import Home
from wearer.common.text import MAX_TEXT_LENGTH, escape_unprintable
from wearer.dashboard.corrections import Corrector
from wearer.dashboard.feed import Update, poll_updates
from wearer.dashboard.rendering import render_body, render_footer, render_header
from wearer.dashboard.state import MAX_NAME_KEYS, DashboardState
from wearer.protocol.status import StreamStatus
from wearer_models.core.errors import WearerError

_MESSAGE_TIMEOUT_S = 30.0
_FEED_EXIT_TIMEOUT_S = 5.0


@dataclass
class StatusMessage(Message):
    update: Update


class StateView(Widget):
    """A widget that shows the result of `render_content(width)`."""

    def __init__(self, render_content: Callable[[int], RenderableType], classes: str) -> None:
        super().__init__(classes=classes)
        self._render_at_width = render_content

    def render(self) -> RenderableType:
        return self._render_at_width(self.size.width)


class Dashboard(App[None]):
    TITLE = "wearer watch"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),
        Binding("escape", "cancel"),
        Binding("n", "prompt_name"),
        Binding("u", "undo_correction"),
        Binding("s", "select_stream"),
        *(Binding(str(index + 1), f"label_person({index})") for index in range(MAX_NAME_KEYS)),
    ]
    CSS = """
    .line { height: auto; padding: 0 1; }
    VerticalScroll { scrollbar-size-vertical: 1; }
    .streams { height: auto; }
    Input { display: none; }
    """

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home
        self._state = DashboardState()
        self._layout_key = self._state.layout_key
        self._corrector = Corrector(home)
        self._is_correcting = self._is_quit_pending = False
        self._prompted_stream_id: str | None = None
        self._feed_stop = threading.Event()
        # Not a Textual worker, which would be joined without a timeout while it waits for an unresponsive daemon.
        self._feed_thread = threading.Thread(target=self._post_updates, name="feed", daemon=True)

    def compose(self) -> ComposeResult:
        yield StateView(lambda _: render_header(self._state), "line")
        yield VerticalScroll(StateView(lambda width: render_body(self._state, width), "streams"))
        yield StateView(lambda width: render_footer(self._state, width), "line")
        yield Input(placeholder="Who is this? A new name is enrolled. Escape cancels.", max_length=MAX_TEXT_LENGTH)

    def on_mount(self) -> None:
        self._feed_thread.start()
        if sys.platform != "win32" and not self.is_headless:
            for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(signal_number, self.exit)

    async def on_unmount(self) -> None:
        self._feed_stop.set()
        await asyncio.to_thread(self._feed_thread.join, _FEED_EXIT_TIMEOUT_S)

    def _post_updates(self) -> None:
        for update in poll_updates(self._home, self._feed_stop):
            self.post_message(StatusMessage(update))

    def on_status_message(self, message: StatusMessage) -> None:
        if self._state.apply_update(message.update):
            self._refresh_views()

    async def action_quit(self) -> None:
        if self._is_correcting:
            self._is_quit_pending = True
            self._show_message("Quitting as soon as the correction is complete…")
        else:
            self.exit()

    async def action_cancel(self) -> None:
        if self.query_one(Input).display:
            self._close_prompt()
        else:
            await self.action_quit()

    def action_select_stream(self) -> None:
        self._state.select_next_stream()
        self._refresh_views()

    def action_label_person(self, index: int) -> None:
        if (stream := self._state.selected_stream) and index < len(self._state.people):
            self._start_labeling(stream, self._state.people[index])

    def action_prompt_name(self) -> None:
        if stream := self._state.selected_stream:
            self._prompted_stream_id, prompt = stream.stream_id, self.query_one(Input)
            prompt.display = True
            self.screen.set_focus(prompt)

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self._close_prompt()
        if not (stream := self._state.find_stream(self._prompted_stream_id)):
            self._show_message("The stream has ended; `wearer review` can label it.")
        elif name := message.value.strip():
            self._start_labeling(stream, name)

    def action_undo_correction(self) -> None:
        self._start_correction("Undoing…", self._corrector.undo_correction)

    def _close_prompt(self) -> None:
        prompt = self.query_one(Input)
        prompt.display, prompt.value = False, ""
        self.screen.set_focus(self.query_one(VerticalScroll))

    def _start_labeling(self, stream: StreamStatus, name: str) -> None:
        correct = partial(self._corrector.label_interval, stream, name, has_model=bool(self._state.model))
        self._start_correction(f"Learning that this is {name}…", correct)

    def _start_correction(self, message: str, correct: Callable[[], str]) -> None:
        if not self._is_correcting:
            self._is_correcting = True
            self._show_message(message)
            self.run_worker(self._run_correction(correct))

    async def _run_correction(self, correct: Callable[[], str]) -> None:
        try:
            message = await asyncio.to_thread(correct)
        except (WearerError, OSError, sqlite3.Error) as error:
            message = f"Not changed: {error}"
        self._is_correcting = False
        self._show_message(message)
        self.set_timer(_MESSAGE_TIMEOUT_S, partial(self._clear_message, message))
        if self._is_quit_pending:
            self.exit(message=Text(escape_unprintable(message)))

    def _show_message(self, message: str) -> None:
        self._state.message = message
        self._refresh_views()

    def _clear_message(self, message: str) -> None:
        if self._state.message is message:
            self._show_message("")

    def _refresh_views(self) -> None:
        previous_key, self._layout_key = self._layout_key, self._state.layout_key
        for view in self.query(StateView):
            view.refresh(layout=previous_key != self._layout_key)
