import copy

import msgpack
import pytest
import zmq

from harness import find_free_address, simulate_samples, wait_until
from wearer.protocol.publisher import Publisher
from wearer.protocol.wire import StreamDescription
from wearer_models.core.errors import WearerError

DESCRIPTION = StreamDescription("test", "1")


@pytest.fixture
def receiver():
    """An unbound PULL socket."""
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.rcvtimeo, socket.linger = 60_000, 0
        yield socket


@pytest.fixture(scope="module")
def samples():
    return simulate_samples(0, 1)[:10]


def receive_messages(receiver, last_type):
    """Return the messages up to and including the next one of `last_type`."""
    messages = [msgpack.unpackb(receiver.recv())]
    while messages[-1]["type"] != last_type:
        messages.append(msgpack.unpackb(receiver.recv()))
    return messages


def test_blocking_mode_sends_start_samples_marker_and_end(receiver, samples):
    receiver.bind(address := find_free_address())
    with Publisher(address, "s", DESCRIPTION, blocking=True) as publisher:
        publisher.send_samples(samples)
        publisher.send_marker("headset_off")
    start, *messages, end = receive_messages(receiver, "end")
    messages = [message for message in messages if message["type"] == "sample"]
    assert (start["type"], start["source"], end["seq"], publisher.dropped_count) == ("start", "test", 11, 0)
    assert [message["seq"] for message in messages] == list(range(11))
    marker = messages[-1]
    assert (marker["marker"], marker["parts"], marker["data"]) == ("headset_off", 0, b"")
    assert marker["time"] == samples.time[-1]


def test_blocking_mode_raises_after_its_timeout(samples):
    with (
        pytest.raises(WearerError, match=r"no daemon has accepted a sample .* for 0\.05 s"),
        Publisher(find_free_address(), "s", DESCRIPTION, blocking=True, timeout_s=0.05) as publisher,
    ):
        publisher.send_samples(samples)


def test_dropping_mode_never_delivers_samples_from_before_the_connection(receiver, samples):
    address = find_free_address()
    with Publisher(address, "s", DESCRIPTION, blocking=False) as publisher:
        publisher.send_samples(samples)
        assert publisher.dropped_count == 10
        receiver.bind(address)
        assert publisher.wait_for_daemon(60)
        publisher.send_samples(samples)
        start, first_sample = receive_messages(receiver, "sample")
    assert (start["type"], first_sample["seq"]) == ("start", 10)
    assert (publisher.sample_count, publisher.dropped_count) == (20, 10)


def test_dropping_mode_drops_when_the_receiver_stalls(receiver, samples):
    receiver.rcvhwm = 1
    receiver.bind(address := find_free_address())
    with Publisher(address, "s", DESCRIPTION, blocking=False) as publisher:
        assert publisher.wait_for_daemon(60)
        wait_until(lambda: publisher.send_samples(samples) or publisher.dropped_count, poll_interval_s=0)
    assert 0 < publisher.dropped_count < publisher.sample_count


def test_start_is_repeated(receiver, samples):
    receiver.bind(address := find_free_address())
    message_types = []
    with Publisher(address, "s", DESCRIPTION, blocking=True) as publisher:

        def count_start_messages():
            publisher.send_samples(samples[:1])
            message_types.extend(message["type"] for message in receive_messages(receiver, "sample"))
            return message_types.count("start")

        wait_until(lambda: count_start_messages() == 2)


def test_dropping_mode_retries_markers_in_order_and_repeats_headset_off_after_a_reconnect(samples):
    address = find_free_address()

    def receive_markers(count):
        messages = []

        def poll_markers():
            publisher.send_pending()
            while receiver.poll(10):
                messages.append(msgpack.unpackb(receiver.recv()))
            return sum("marker" in message for message in messages) >= count

        with zmq.Context() as context, context.socket(zmq.PULL) as receiver:
            receiver.bind(address)
            wait_until(poll_markers)
        assert (messages[0]["type"], messages[0]["app"]) == ("start", "Archery")
        return [(message["marker"], message["seq"]) for message in messages if "marker" in message]

    with Publisher(address, "s", DESCRIPTION, blocking=False) as publisher:
        publisher.set_app("Archery")
        publisher.send_samples(copy.replace(samples, markers={3: "recenter"}))
        for marker in ("headset_off", "headset_on", "headset_off"):
            publisher.send_marker(marker)
        assert receive_markers(3) == [("recenter", 10), ("headset_on", 11), ("headset_off", 12)]
        assert receive_markers(1) == [("headset_off", 13)]
