import os
import signal
import sys
import threading
from typing import Annotated, Literal

import typer

from wearer.cli.terminal import print_diagnostic
lazy from wearer.common.addresses import parse_loopback_address
lazy from wearer.common.home import Home
lazy from wearer.config.settings import load_settings
lazy from wearer.protocol.client import read_connection_info
lazy from wearer.sources.capture.loop import CaptureLoop
lazy from wearer.sources.capture.notices import subscribe_to_notices
lazy from wearer_models.core.errors import WearerError

_STOP_TIMEOUT_S = 2.0


def run_command(
    runtime: Annotated[
        Literal["auto", "openvr", "openxr"] | None,
        typer.Option(help="openvr is SteamVR; openxr is Monado or WiVRn. [default: auto]"),
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="ADDRESS", help="[default: this home's daemon]")] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="LIST", help="Send only these of body,eyes,hands,face. [default: all]")
    ] = None,
    vrcft: Annotated[
        bool | None,
        typer.Option(help="Add eyes and face from ALVR's VRCFaceTracking sink. [default: off]", show_default=False),
    ] = None,
    supervised: Annotated[bool, typer.Option("--supervised", hidden=True)] = False,
) -> None:
    """Send samples from SteamVR, Monado or WiVRn to the daemon."""
    home = Home()
    group_names = None if groups is None else groups.lower().replace(",", " ").split()
    settings = load_settings(home, capture_runtime=runtime, capture_groups=group_names, capture_vrcft=vrcft)
    if not settings.capture_groups:
        raise WearerError("no sensor group is selected; list some of body,eyes,hands,face")
    address = parse_loopback_address(to or (read_connection_info(home) or settings).listen)
    # The daemon logs each line of a supervised process as a warning, and reports the streams itself.
    loop = CaptureLoop(address, settings, print_diagnostic, (lambda _: None) if supervised else print_diagnostic)
    if settings.headset_notices:
        loop.notices = subscribe_to_notices(home)
    _run_until_stopped(loop, supervised)


def _run_until_stopped(loop: CaptureLoop, stops_at_end_of_input: bool) -> None:
    """Run `loop` on a thread, because a runtime can block a native call indefinitely, and with it signal handlers."""
    stop = threading.Event()
    errors: list[Exception] = []

    def run_loop() -> None:
        try:
            loop.run_until(stop)
        except Exception as error:
            errors.append(error)
        stop.set()

    def wait_for_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    thread = threading.Thread(target=run_loop, name="capture", daemon=True)
    try:
        thread.start()
        if stops_at_end_of_input:
            threading.Thread(target=wait_for_end_of_input, daemon=True).start()
        while not stop.wait(1.0):  # On Windows, a wait without a timeout ignores Ctrl+C.
            pass
    except KeyboardInterrupt:
        stop.set()
    thread.join(_STOP_TIMEOUT_S)
    if errors:
        raise errors[0]
