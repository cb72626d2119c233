"""The daemon's event loop, and the execution of control commands.

The loop waits only for its sockets. Worker threads write the log and the archive, read the home, and run programs.
"""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial

import msgspec
import zmq

from wearer.common.home import Home
from wearer.common.locks import hold_daemon_lock
from wearer.config.settings import Settings
from wearer.protocol.events import PausedEvent, ReadyEvent, ResumedEvent, StoppedEvent
from wearer.protocol.status import Command, DaemonStatus
from wearer.server.capture_supervisor import CaptureSupervisor
from wearer.server.dispatcher import EventDispatcher
from wearer.server.home_monitor import HomeMonitor, HomeState
from wearer.server.maintenance import MaintenanceRunner
from wearer.server.model_loader import ModelLoader, ModelUpdate
from wearer.server.receiver import SampleReceiver, bind_listener
from wearer.server.recorder import Recorder
from wearer.server.registry import StreamRegistry
from wearer.server.sinks import Sinks
from wearer.server.sockets import Context, ControlSockets, ReplySender
from wearer.server.storage_queue import StorageQueue
from wearer.server.workers import CallbackQueue, Worker
from wearer.system import systemd

TICK_S = 0.1
IDLE_TICK_S = 0.5
_HOME_POLL_INTERVAL_S = 2.0
_DRAIN_TIMEOUT_S = 10.0
_STORAGE_TIMEOUT_S = 10.0
_REPLY_TIMEOUT_S = 2.0
"""How long the reply to `status` or `refresh` waits for storage. The reply to `split` always waits."""


def run_daemon(home: Home, settings: Settings, json: bool, capture: bool = False) -> None:
    """Serve `home` until SIGINT or SIGTERM. If `json` is true, log JSON lines. If `capture` is true, supervise it."""
    with hold_daemon_lock(home), bind_listener(settings.listen) as listener:
        context: Context = zmq.Context()
        try:
            daemon = Daemon(context, listener, home, settings, json)
            try:
                daemon.serve_forever(capture)
            finally:
                is_output_writable = daemon.sinks.finish_log()
        finally:
            context.destroy(linger=200)
    if daemon.sinks.is_output_closed:
        sys.stderr.write("wearer: stopped, because the reader of its standard output has exited\n")
    if not is_output_writable:
        os._exit(0)  # The interpreter would flush standard output, and block or fail.


class Daemon:
    """Connects the components, and drives them from one thread."""

    def __init__(self, context: Context, listener: socket.socket, home: Home, settings: Settings, json: bool) -> None:
        self._home, self._settings = home, settings
        self._address = f"{settings.listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
        self._is_stopping = self._has_backlog = False
        self._home_state = HomeState()
        self._reply_deadlines_s: dict[ReplySender, tuple[float, Command]] = {}
        self._callbacks = callbacks = CallbackQueue()
        self._control = ControlSockets(context)
        self._control_items = [(s, zmq.POLLIN) for s in (*self._control.request_sockets, callbacks.socket.fileno())]
        self._dispatcher = dispatcher = EventDispatcher(callbacks)
        self.sinks = Sinks(dispatcher, callbacks, self._control.event_socket, settings, json)
        self._home_worker, self._model_worker = Worker("home", callbacks), Worker("model", callbacks)
        self._home_monitor = HomeMonitor(
            home, self._control.get_connection_info(self._address), dispatcher.post_warning
        )
        self._maintenance = MaintenanceRunner(
            home, settings.expire_unlabelled_days, Worker("maintenance", callbacks), dispatcher
        )
        self._model_loader = ModelLoader(home, self._maintenance.request_run)
        self._recorder = Recorder(home, settings, dispatcher, self._maintenance.request_run)
        self._storage = StorageQueue(self._recorder, Worker("storage", callbacks), dispatcher)
        self._registry = StreamRegistry(settings, self._storage, dispatcher)
        self._receiver = SampleReceiver(listener, settings.allowed_accounts, self._registry)

    def serve_forever(self, capture: bool) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            # Each platform has only some of these signals, and SIGHUP stays ignored under nohup.
            number = getattr(signal, name, None)
            if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                signal.signal(number, self._request_stop)
        home_state, message = self._home_monitor.poll_home(), f"listening on {self._address}"
        self._dispatcher.dispatch_event(ReadyEvent(self._address, str(self._home.root), message=message))
        # These steps precede the loop, so that the first sample already has the model.
        self._recorder.recover_recordings()
        self._callbacks.run_callbacks()
        self._apply_model(self._model_loader.refresh_model())
        self._apply_home_state(home_state)
        supervisor = CaptureSupervisor(self._home, self._address, self._dispatcher.post_warning) if capture else None
        systemd.notify_service_manager("READY=1")
        try:
            self._run_loop()
            systemd.notify_service_manager("STOPPING=1")
            if supervisor:
                supervisor.close()
            self._drain_samples()
        finally:
            self._registry.close()
            if not self._storage.worker.finish_jobs(_STORAGE_TIMEOUT_S):
                self._dispatcher.dispatch_warning("the archive does not respond, so the last samples are not archived")
            self._maintenance.close(timeout_s=4.0)
            self.sinks.finish_actions()
        self._dispatcher.dispatch_event(StoppedEvent(message="stopped"))

    def _request_stop(self, *_: object) -> None:
        self._is_stopping = True

    def _run_loop(self) -> None:
        watchdog_timeout_s = systemd.get_watchdog_timeout_s()
        idle_timeout_s = min(IDLE_TICK_S, (watchdog_timeout_s or 60) / 4)
        last_tick_s = last_home_poll_s = last_watchdog_s = time.monotonic()
        while not self._is_stopping and not self.sinks.is_output_closed:
            self._sleep_between_blocks(last_tick_s + TICK_S - time.monotonic())
            self._poll_sockets(TICK_S if self._registry.streams else idle_timeout_s)
            if (now_s := time.monotonic()) < last_tick_s + 0.9 * TICK_S:
                continue
            self._registry.flush_ready_streams()
            # The elapsed time is capped, so that a stall of the daemon does not time the streams out.
            self._registry.advance_time(min(now_s - last_tick_s, IDLE_TICK_S))
            self._maintenance.start_due_run()
            self._send_overdue_replies(now_s)
            last_tick_s = now_s
            if now_s >= last_home_poll_s + _HOME_POLL_INTERVAL_S:
                last_home_poll_s = now_s
                self._submit_periodic_jobs()
            if watchdog_timeout_s and now_s >= last_watchdog_s + watchdog_timeout_s / 4:
                last_watchdog_s = now_s
                systemd.notify_service_manager("WATCHDOG=1")

    def _sleep_between_blocks(self, max_duration_s: float) -> None:
        """A wake-up costs more than the processing of a sample, so samples queue until a block is nearly complete."""
        sleep_ms = int(1000 * max(min(self._registry.get_sleep_duration_s(), max_duration_s), 0.0))
        if sleep_ms and not self._has_backlog:
            zmq.zmq_poll(self._control_items, sleep_ms)

    def _poll_sockets(self, timeout_s: float) -> bool:
        """Process the samples, commands and callbacks that arrive within `timeout_s`. Return whether samples came."""
        sample_items = [(fd, zmq.POLLIN) for fd in self._receiver.list_descriptors(self._storage.is_congested)]
        timeout_ms = 0 if self._registry.ready_streams else int(1000 * timeout_s)
        ready: set[object] = {item for item, _ in zmq.zmq_poll(self._control_items + sample_items, timeout_ms)}
        descriptors = [fd for fd, _ in sample_items if fd in ready]
        self._has_backlog = self._receiver.receive_messages(descriptors)
        # A fast replay is flushed after several blocks, which is cheaper.
        if not self._has_backlog:
            self._registry.flush_ready_streams()
        if self._callbacks.socket.fileno() in ready:
            self._callbacks.run_callbacks()
        for request_socket in self._control.request_sockets:
            if request_socket in ready:
                self._control.serve_request(request_socket, self._execute_command)
        return bool(descriptors)

    def _drain_samples(self) -> None:
        """Receive the samples that were sent before the signal, and may still be in the kernel's buffers."""
        deadline_s, empty_count = time.monotonic() + _DRAIN_TIMEOUT_S, 0
        while empty_count < 3 and time.monotonic() < deadline_s:
            if not self._poll_sockets(0):
                empty_count += not self._storage.is_congested
                time.sleep(TICK_S / 2)
        self._poll_sockets(0)

    def _submit_periodic_jobs(self) -> None:
        if not self._home_worker.pending_cost:
            self._home_worker.submit_job(self._home_monitor.poll_home, self._apply_home_state)
        if not self._model_worker.pending_cost and not self._home_state.problem:
            self._model_worker.submit_job(self._model_loader.poll_model, self._apply_model)
        if self._recorder.unclosed_ids and not self._storage.worker.pending_cost:
            self._storage.worker.submit_job(self._recorder.retry_closing)

    def _apply_home_state(self, state: HomeState) -> None:
        previous, self._home_state = self._home_state, state
        if state.is_paused != previous.is_paused:
            self._registry.set_paused(state.is_paused)
        if state != previous:
            text = f"paused: {state.problem or 'nothing is recorded or identified until `wearer resume`'}"
            event = PausedEvent(message=text) if state.is_paused else ResumedEvent(message="resumed")
            self._dispatcher.dispatch_event(event)

    def _apply_model(self, update: ModelUpdate | None) -> None:
        if update:
            # The streams come first: withdrawing a name needs the previous model's names.
            self._registry.set_model(update.model)
            self._dispatcher.names_by_id = {p.id: p.name for p in update.model.people} if update.model else {}
            for event in update.events:
                self._dispatcher.dispatch_event(event)

    def _execute_command(self, command: Command, send_reply: ReplySender) -> None:
        for stream in self._registry.find_streams(command.stream_id):
            if command.name == "split":
                stream.split_recording()
            if command.enrollment_id is not msgspec.UNSET:
                stream.set_enrollment(command.enrollment_id)
        reply_when_stored = partial(self._reply_when_stored, command, send_reply)
        if command.name == "refresh":
            self._refresh_state(reply_when_stored)
        else:
            reply_when_stored()

    def _refresh_state(self, on_done: Callable[[], None]) -> None:
        """Read the pause flag, then the active model and the names."""

        def apply_home_state(state: HomeState) -> None:
            self._apply_home_state(state)
            self._model_worker.submit_job(self._model_loader.refresh_model, apply_model)

        def apply_model(update: ModelUpdate) -> None:
            self._apply_model(update)
            on_done()

        self._home_worker.submit_job(self._home_monitor.poll_home, apply_home_state)

    def _reply_when_stored(self, command: Command, send_reply: ReplySender) -> None:
        timeout_s = float("inf") if command.name == "split" else _REPLY_TIMEOUT_S
        self._reply_deadlines_s[send_reply] = time.monotonic() + timeout_s, command
        self._storage.call_when_stored(partial(self._send_status, send_reply))

    def _send_overdue_replies(self, now_s: float) -> None:
        for send_reply, (deadline_s, _) in list(self._reply_deadlines_s.items()):
            if deadline_s <= now_s:
                self._send_status(send_reply)

    def _send_status(self, send_reply: ReplySender) -> None:
        """Send the reply, unless it has been sent."""
        if not (entry := self._reply_deadlines_s.pop(send_reply, None)):
            return
        streams = self._registry.find_streams(entry[1].stream_id)
        send_reply(
            DaemonStatus(
                pid=os.getpid(),
                listen=self._address,
                paused=self._home_state.is_paused,
                record=self._settings.record,
                recording_problem=self._home_state.problem or self._recorder.problem,
                model=self._registry.get_model_status(),
                rejected=dict(self._registry.rejection_counts),
                streams=[stream.get_status() for stream in streams if stream.is_listed],
                archive_full=self._recorder.is_archive_full,
                dropped=self.sinks.get_dropped_counts() | {"samples": self._storage.dropped_sample_count},
            )
        )
