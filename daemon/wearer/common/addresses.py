"""Socket addresses. Samples are biometric data, so only loopback addresses are accepted."""

import ipaddress
import re

from wearer_models.core.errors import WearerError

DEFAULT_ADDRESS = "tcp://127.0.0.1:5757"


def parse_loopback_address(address: str) -> str:
    """Return `address` as a ZeroMQ endpoint. Host names are never resolved; only `localhost` is accepted.

    >>> parse_loopback_address("localhost:5757")
    'tcp://127.0.0.1:5757'
    """
    match = re.fullmatch(r"(?:tcp://)?(\[[^\]]*\]|[^:/;]*):([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise WearerError(f"{address!r} is not an address; write it like {DEFAULT_ADDRESS}")
    host = "127.0.0.1" if match[1].lower() == "localhost" else match[1]
    try:
        is_loopback = ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        is_loopback = False
    if not is_loopback:
        raise WearerError(
            f"{address} is not a loopback address, and samples stay on this machine; "
            "use 127.0.0.1, with an SSH tunnel between PCs"
        )
    return f"tcp://{host}:{int(match[2])}"


def split_address(address: str) -> tuple[str, int]:
    """Return the host and port of a result of `parse_loopback_address`.

    >>> split_address("tcp://[::1]:5757")
    ('::1', 5757)
    """
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    return host.strip("[]"), int(port)


def is_ipv6(address: str) -> bool:
    return "[" in address
