import json
import subprocess

import msgpack
import zmq

from harness import WEARER_COMMAND, RawPublisher, simulate_samples, wait_until
from wearer.protocol import client


def test_events_and_commands_require_the_key_in_the_home(daemon, trained):
    process = daemon()
    info = client.read_connection_info(trained.home)
    with zmq.Context() as context, trained.subscribe() as subscription:
        unauthorized_sockets = []
        for knows_server_key in (False, True):
            for socket_type, address in ((zmq.SUB, info.events), (zmq.DEALER, info.commands)):
                unauthorized_sockets.append(unauthorized := context.socket(socket_type))
                unauthorized.linger = 0
                if knows_server_key:
                    unauthorized.curve_publickey, unauthorized.curve_secretkey = zmq.curve_keypair()
                    unauthorized.curve_serverkey = info.public_key.encode()
                unauthorized.connect(address)
                if socket_type == zmq.SUB:
                    unauthorized.subscribe(b"")
                else:
                    unauthorized.send_multipart([b"", msgpack.packb({"command": "status"})])
        client.get_status(trained.home)
        with RawPublisher(process.address) as publisher:
            publisher.send_samples(simulate_samples(1, 15))
        assert next(event["user"] for event in subscription if event.get("user")) == "Birch"
        poll_results = [unauthorized.poll(200) for unauthorized in unauthorized_sockets]
        context.destroy()
    assert poll_results == [0, 0, 0, 0]


def test_stalled_subscriber_does_not_block_the_daemon(daemon, trained):
    process = daemon("--no-record")
    with trained.subscribe(), RawPublisher(process.address) as publisher:
        for seq in range(20_000):
            publisher.send_message("sample", seq=seq, time=float(seq), pc_ns=seq * 10**9, parts=0, data=b"")
        publisher.send_message("end", seq=20_000)
        process.wait_for_event("stream_end", samples=20_000, timeout_s=200)


def test_events_command_reconnects_after_a_daemon_restart(daemon, trained):
    first = daemon()
    command = [*WEARER_COMMAND, "events", "--only", "vote", "--count", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as events:
        first.kill()
        with RawPublisher(daemon().address) as publisher:
            wait_until(lambda: publisher.send_samples(simulate_samples(0, 2)) or events.poll() is not None)
        assert json.loads(events.stdout.read())["event"] == "vote"
