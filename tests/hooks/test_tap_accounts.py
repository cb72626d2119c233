"""The tap sends only to a listener of its own account, or of an allowed one."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from harness import find_free_address, wait_until

OTHER_UID = 1
HEAD_POSE = [0, 1.5, 0, 0, 0, 0, 1]
PULL_HANDSHAKE = (
    b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x00NULL".ljust(64, b"\0") + b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PULL"
)
# Prints "ready", then the number of bytes received on each connection. It exits at the first sample.
LISTENER_SCRIPT = """
import encodings.idna, os, socket, sys
port, uid, greeting = int(sys.argv[1]), int(sys.argv[2]), bytes.fromhex(sys.argv[3])
os.setuid(uid)
listener = socket.create_server(("127.0.0.1", port))
print("ready", flush=True)
while True:
    with listener.accept()[0] as connection:
        data = b""
        try:
            connection.sendall(greeting)
            while b"sample" not in data and (chunk := connection.recv(4096)):
                data += chunk
        except ConnectionError:
            pass
        if b"sample" in data:
            break
        print(len(data), flush=True)
"""

requires_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="changing the uid requires root"
)


@pytest.fixture
def start_listener():
    with ExitStack() as stack:

        def start_process(address, uid, greeting=PULL_HANDSHAKE):
            command = [sys.executable, "-c", LISTENER_SCRIPT, address.rpartition(":")[2], str(uid), greeting.hex()]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            assert process.stdout.readline() == "ready\n"
            return process

        yield start_process


def wait_for_delivery(tap, listener):
    wait_until(lambda: tap.send_sample(0, head=HEAD_POSE) or listener.poll() == 0)


@requires_root
@pytest.mark.parametrize("greeting", [PULL_HANDSHAKE, b""], ids=["zeromq", "silent"])
def test_other_account_receives_no_byte_and_is_logged_once(start_tap, start_listener, greeting):
    listener = start_listener(address := find_free_address(), OTHER_UID, greeting)
    tap = start_tap(address, allowed_accounts="somebody-else, 11")
    assert "WEARER_TAP_ALLOWED_ACCOUNTS" in tap.wait_for_log("belongs to another account")
    for _ in range(2):
        tap.send_sample(0, head=HEAD_POSE)
        assert listener.stdout.readline() == "0\n"
    log = tap.finish_stream()
    assert "sent 0 samples and dropped 2" in log
    assert "another account" not in log


@requires_root
def test_account_is_checked_after_every_reconnect(start_tap, start_listener):
    tap = start_tap(address := find_free_address())
    wait_for_delivery(tap, start_listener(address, os.geteuid()))
    other_listener = start_listener(address, OTHER_UID)
    tap.wait_for_log("belongs to another account")
    assert other_listener.stdout.readline() == "0\n"
    other_listener.kill()
    other_listener.wait()
    wait_for_delivery(tap, start_listener(address, os.geteuid()))


@requires_root
@pytest.mark.parametrize("is_by_name", [True, False])
def test_allowed_account_receives_samples(start_tap, start_listener, is_by_name):
    account = pytest.importorskip("pwd").getpwuid(OTHER_UID).pw_name if is_by_name else OTHER_UID
    listener = start_listener(address := find_free_address(), OTHER_UID)
    wait_for_delivery(start_tap(address, allowed_accounts=f"somebody-else, {account}"), listener)


@pytest.mark.parametrize(
    ("bind_host", "connect_host"), [("127.0.0.1", "127.0.0.1"), ("::1", "[::1]"), ("::ffff:127.0.0.1", "127.0.0.1")]
)
def test_own_account_is_recognized_in_each_address_family(start_tap, bind_host, connect_host):
    is_ipv6 = ":" in bind_host
    if is_ipv6 and not socket.has_dualstack_ipv6():
        pytest.skip("IPv6 is disabled")
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with socket.create_server((bind_host, 0), family=family, dualstack_ipv6=is_ipv6) as listener:
        tap = start_tap(f"tcp://{connect_host}:{listener.getsockname()[1]}")
        with listener.accept()[0] as connection:
            connection.sendall(PULL_HANDSHAKE)
            assert connection.recv(1) == b"\xff"
            tap.wait_for_log("reached the daemon")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [(b"", "allowed_accounts"), (b"x" * 64, "not ZMTP 3"), (PULL_HANDSHAKE.replace(b"PULL", b"PUSH"), "PULL socket")],
    ids=["closed", "other-protocol", "other-socket-type"],
)
def test_failed_handshake_is_logged(start_tap, reply, reason):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        tap = start_tap(f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        with listener.accept()[0] as connection:
            connection.sendall(reply) if reply else connection.close()
            assert reason in tap.wait_for_log("sends nothing")


@pytest.mark.skipif(sys.platform != "linux", reason="on Windows, a connection has an owner before it is accepted")
def test_listener_that_does_not_accept_yet_causes_no_warning(start_tap):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        tap = start_tap(f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        tap.wait_for_log("is on")
        assert "is waiting for the daemon" in tap.wait_for_log("Wearer tap")
