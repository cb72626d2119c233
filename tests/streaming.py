"""A simulated wearer who streams to a daemon in the background."""

import threading
from contextlib import contextmanager

from harness import RawPublisher
from wearer import simulate


@contextmanager
def stream_person(server, person, stream="quest", seed=3, remove_headset=None):
    """Publish the simulated `person` at about 10x real time. Setting `remove_headset` sends a headset_off marker."""
    stop_event = threading.Event()

    def publish_samples():
        with RawPublisher(server.address, stream) as publisher:
            for batch in simulate(person, 3600, rate=72, seed=seed):
                for start in range(0, len(batch), 72):
                    chunk = batch[start : start + 72]
                    if remove_headset and remove_headset.is_set():
                        remove_headset.clear()
                        chunk.markers[0] = "headset_off"
                    publisher.send_samples(chunk)
                    if stop_event.wait(0.1):
                        return publisher.send_end()
        return None

    thread = threading.Thread(target=publish_samples)
    thread.start()
    try:
        server.wait_for_event("stream_start", stream=stream)
        yield
    finally:
        stop_event.set()
        thread.join()
