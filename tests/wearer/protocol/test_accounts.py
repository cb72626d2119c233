"""The sample socket between two accounts. The second account is `nobody`, so these tests need root."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from harness import RawPublisher, find_free_address, save_samples, simulate_samples, wait_until
from wearer import Wearer
from wearer.protocol import accounts
from wearer.protocol.publisher import Publisher
from wearer.protocol.wire import StreamDescription

needs_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="only root can use a second account")

PROLOGUE = """
import os, pwd, socket, sys, msgpack, zmq
os.setuid(pwd.getpwnam("nobody").pw_uid)
address, context = sys.argv[1], zmq.Context()
"""
SENDER = """
push = context.socket(zmq.PUSH)
push.connect(address)
for seq in range(500):
    fields = dict(seq=seq, time=seq / 90, pc_ns=0, parts=0, data=b"")
    push.send(msgpack.packb(dict(v=1, type="sample", stream="other", **fields)))
push.send(msgpack.packb(dict(v=1, type="end", stream="other", seq=500)))
print(flush=True)
sys.stdin.read()
os._exit(0)
"""
RECEIVER = """
pull = context.socket(zmq.PULL)
pull.bind(address)
print(flush=True)
sys.stdin.read()
print("received" if pull.poll(200) else "nothing", flush=True)
os._exit(0)
"""


@contextmanager
def run_as_other_account(script, address):
    command = [sys.executable, "-c", PROLOGUE + script, address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "\n"
        yield process


@needs_root
def test_other_account_can_send_only_if_it_is_allowed(daemon):
    process = daemon()
    with run_as_other_account(SENDER, process.address):
        assert "belongs to nobody" in process.wait_for_event("rejected", kind="other_account")["message"]
        with RawPublisher(process.address) as publisher:
            publisher.send_samples(simulate_samples(0, 1)[:50])
            publisher.send_end()
        process.wait_for_event("stream_end", stream="test")
        assert process.stop() == 0
    assert [recording.samples for recording in Wearer().recordings()] == [50]

    Wearer().home.settings.write_text('allowed_accounts = ["nobody"]')
    process = daemon()
    with run_as_other_account(SENDER, process.address):
        process.wait_for_event("stream_end", stream="other", samples=500)


@needs_root
def test_replay_sends_to_another_account_only_if_it_is_allowed(cli, tmp_path):
    path, address = save_samples(tmp_path / "input.parquet", simulate_samples(0, 0.2)), find_free_address()
    with run_as_other_account(RECEIVER, address) as receiver:
        result = cli("replay", path, "--to", address, check=False)
        assert (result.returncode, receiver.communicate()[0]) == (1, "nothing\n")
    assert "belongs to nobody" in result.stderr
    Wearer().home.settings.write_text('allowed_accounts = ["nobody"]')
    with run_as_other_account(RECEIVER, address) as receiver:
        cli("replay", path, "--to", address)
        assert receiver.communicate()[0] == "received\n"


@needs_root
def test_publisher_checks_the_account_again_after_a_reconnect(daemon):
    process, samples, warnings = daemon(), simulate_samples(0, 0.2), []
    with Publisher(process.address, "s", StreamDescription(), blocking=False, warn=warnings.append) as publisher:
        assert publisher.wait_for_daemon(60)
        process.kill()
        with run_as_other_account(RECEIVER, process.address) as receiver:
            wait_until(lambda: publisher.send_samples(samples) or warnings)
            publisher.send_samples(samples)
            assert receiver.communicate()[0] == "nothing\n"
    assert "belongs to nobody" in warnings[0]


@needs_root
def test_process_table_lookup_for_windows_finds_the_other_account():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        with run_as_other_account(SENDER, address), listener.accept()[0] as peer:
            assert accounts._query_processes(peer) == ("root", "nobody")


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_INET6])
def test_closed_peer_has_no_account(family):
    try:
        listener = socket.create_server(("::1" if family == socket.AF_INET6 else "127.0.0.1", 0), family=family)
    except OSError:
        pytest.skip("there is no IPv6 loopback address")
    with listener, socket.create_connection(listener.getsockname()[:2]) as client, listener.accept()[0] as peer:
        for connection in (client, peer):
            accounts.verify_peer(connection, [])
            own_account, peer_account = accounts._query_processes(connection)
            assert own_account == peer_account
        client.close()
        with pytest.raises(ConnectionError):
            accounts.verify_peer(peer, [])
