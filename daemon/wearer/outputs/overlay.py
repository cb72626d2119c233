"""The event sink for the notification protocol of XSOverlay, which WayVR also implements."""

import json
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from wearer.common.addresses import is_ipv6, parse_loopback_address
from wearer.protocol.events import Event
from wearer.protocol.notices import format_headset_notice

_MARKUP_REPLACEMENTS = str.maketrans("<>\\", "\u2039\u203a\u2216")
"""XSOverlay interprets rich-text tags and backslash sequences, so their characters are replaced by similar ones."""


class OverlaySink:
    """Sends each headset notice as one UDP datagram to the loopback `address`. Delivery is not acknowledged."""

    def __init__(self, address: str) -> None:
        url = urlsplit(parse_loopback_address(address.removeprefix("udp://")))
        self._family = socket.AF_INET6 if is_ipv6(address) else socket.AF_INET
        self._destination = url.hostname, url.port

    def handle_event(self, event: Event) -> None:
        if text := format_headset_notice(event):
            message = {"messageType": 1, "title": "Wearer", "content": text.translate(_MARKUP_REPLACEMENTS)}
            with suppress(OSError), socket.socket(self._family, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                sender.sendto(json.dumps(message | {"timeout": 4.0, "sourceApp": "Wearer"}).encode(), self._destination)
