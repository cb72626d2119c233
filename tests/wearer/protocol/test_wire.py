import itertools
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strategies import assert_samples_equal, generate_streams
from wearer.protocol import wire
from wearer_models.core.channels import PARTS

SPECIFICATION = (Path(__file__).parents[3] / "docs" / "wire.md").read_text("utf-8")
VALID = {"v": 1, "type": "sample", "stream": "s", "seq": 0, "time": 1.5, "pc_ns": 2, "parts": 256, "data": b"\0\0\x80?"}


@given(generate_streams(max_samples=60))
def test_samples_round_trip_bit_for_bit(samples):
    frames = list(wire.Encoder("s", wire.StreamDescription()).encode_samples(samples, itertools.repeat(5)))
    assert max(map(len, frames)) <= wire.MAX_MESSAGE_BYTES
    decoded = wire.assemble_samples([wire.decode_message(frame) for frame in frames])
    assert_samples_equal(decoded, samples)
    assert decoded.seq.tolist() == list(range(len(samples)))


def test_encoder_writes_exactly_the_specified_keys():
    encoder = wire.Encoder("s", wire.StreamDescription("alvr"))
    samples = wire.assemble_samples([wire.decode_message(msgpack.packb(VALID))])
    frames = [encoder.encode_start(), *encoder.encode_samples(samples, [2]), encoder.encode_end()]
    assert list(map(msgpack.unpackb, frames)) == [
        {"v": 1, "type": "start", "stream": "s", "source": "alvr"},
        VALID,
        {"v": 1, "type": "end", "stream": "s", "seq": 1},
    ]


arbitrary_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
mutations = st.dictionaries(st.sampled_from([*VALID, "marker", "lost", "source"]), arbitrary_values, max_size=2)


@settings(max_examples=500)
@given(st.binary() | (arbitrary_values | mutations.map(lambda changes: VALID | changes)).map(msgpack.packb))
def test_frame_is_either_rejected_or_usable(frame):
    with suppress(wire.InvalidMessageError):
        message = wire.decode_message(frame)
        assert all(text is None or isinstance(text, str) for text in wire.parse_description(message))
        assert not isinstance(message, wire.SampleMessage) or np.isfinite(wire.assemble_samples([message]).time).all()


@pytest.mark.parametrize("changes", [{"time": 2}, {"marker": None}, {"lost": 0}, {"extension": [{"key": b"value"}]}])
def test_optional_and_unknown_keys_are_accepted(changes):
    frame = bytearray(msgpack.packb(VALID | changes))
    message = wire.decode_message(memoryview(frame))
    frame[:] = bytes(len(frame))
    assert (message.stream_id, message.data) == ("s", VALID["data"])


@pytest.mark.parametrize(
    ("frame", "kind", "cause"),
    [
        (msgpack.packb(VALID | {"v": 2}), "wrong_version", "version is 2"),
        (msgpack.packb({"v": 2, "type": "batch"}), "wrong_version", "version is 2"),
        (msgpack.packb(VALID | {"data": b"abc"}), "malformed", "4 bytes"),
        (msgpack.packb(VALID | {"time": float("nan")}), "malformed", r"\$\.time"),
        (msgpack.packb(VALID | {"parts": 8192}), "malformed", r"\$\.parts"),
        (msgpack.packb(VALID | {"marker": "m" * 201}), "malformed", r"200.*\$\.marker"),
        (msgpack.packb({"v": 1, "type": "end", "stream": "s"}), "malformed", "missing required field `seq`"),
        (b"\x91" * 5000, "malformed", "Expected `object`, got `array`"),
        (b"\x81\xa1v" + b"\x91" * 1000 + b"\1", "malformed", r"Expected `int`.*\$\.v"),
        (b"\x83\xa1v\1\xa6stream\xa1s\xa4type" + b"\x91" * 1000 + b"\1", "malformed", r"\$\.type"),
        (b"\x81\xa1x" + b"\x91" * 8000 + b"\1", "malformed", "not a valid msgpack message"),
        (b"\xdd\xff\xff\xff\xff", "malformed", "Expected `object`, got `array`"),
    ],
    ids=range(12),
)
def test_error_names_the_cause(frame, kind, cause):
    with pytest.raises(wire.InvalidMessageError, match=cause) as raised:
        wire.decode_message(frame)
    assert raised.value.kind == kind


def test_specification_lists_all_parts():
    rows = re.findall(r"^\| (\d+) \| `(\w+)`.*? \| (\d+) \|", SPECIFICATION, re.MULTILINE)
    assert rows == [(str(part.bit_mask), part.name, str(len(part.channels))) for part in PARTS.values()]


def test_specification_example_publishes_a_stream(daemon):
    process = daemon()
    example = re.search(r"```python\n(.*?)```", SPECIFICATION, re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", example.replace("tcp://127.0.0.1:5757", process.address)], check=True)
    assert process.wait_for_event("stream_end", stream="example", dropped=0)["samples"] == 180
