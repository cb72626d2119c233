"""Integration tests of the daemon with FakeSteam."""

from harness import RawPublisher, wait_until
from wearer import Wearer
from wearer.common.home import Home
from wearer.protocol import client
from wearer_models.core.samples import concatenate_samples
from wearer_models.simulation import simulate


def publish_until(publisher, samples, predicate):
    def publish_and_check():
        publisher.send_samples(samples[publisher.seq : publisher.seq + 5])
        return any(map(predicate, client.get_status(Home()).streams))

    wait_until(publish_and_check)


def test_recordings_are_tagged_and_split_without_sample_loss(steam, daemon):
    steam.add_manifest(11, "Archery")
    steam.add_manifest(12, "Café")
    steam.launch_game(250820)
    game, process, samples = steam.launch_game(11), daemon(), concatenate_samples(simulate(0, 70, 90))
    with RawPublisher(process.address) as publisher:
        publish_until(publisher, samples, lambda stream: stream.app == "Archery")
        steam.launch_game(12)
        steam.quit_game(game)
        publish_until(publisher, samples, lambda stream: stream.app == "Café")
        publisher.send_end()
    process.wait_for_event("stream_end")
    assert process.stop() == 0
    recordings = Wearer().recordings()
    assert [recording.details.app for recording in recordings] == ["Archery", "Café"]
    assert concatenate_samples(Wearer().read(recording.id) for recording in recordings).seq.tolist() == list(
        range(publisher.seq)
    )


def test_failed_lookup_omits_only_the_tag(steam, daemon):
    (steam.directory / "steamapps/appmanifest_11.acf").mkdir()
    steam.launch_game(11)
    process = daemon()
    with RawPublisher(process.address) as publisher:
        publisher.send_samples(concatenate_samples(simulate(0, 2, 90)))
        publisher.send_end()
    process.wait_for_event("stream_end")
    assert process.stop() == 0
    assert [(recording.details.app, recording.samples) for recording in Wearer().recordings()] == [
        (None, publisher.seq)
    ]
