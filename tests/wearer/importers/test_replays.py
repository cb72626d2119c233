"""Tests of the BSOR and XROR parsers."""

import struct

import bson
import fpzip
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wearer.importers import replays
from wearer_models.core.channels import DEVICES, PARTS
from wearer_models.core.errors import WearerError

AXES = ["x", "y", "z", "i", "j", "k", "1"]
XROR_DEVICES = [{"joint": joint, "axes": AXES} for joint in ("HEAD", "HAND_LEFT", "HAND_RIGHT")]


@pytest.fixture
def frames(walk):
    """`walk` in Unity's axes."""
    return (walk.to_numpy() * [1, *[1, 1, -1, -1, -1, 1, 1] * 3]).astype("<f4")


def encode_bsor(frames, player="Anna"):
    def encode_strings(*texts):
        # Some writers store the number of UTF-16 code units instead of the number of bytes.
        return b"".join(struct.pack("<I", len(text)) + text.encode() for text in texts)

    info = encode_strings(
        "1", "1.29", "0", "7", player, "steam", "OpenVR", "hmd", "wand", "0", "song", "mapper", "Easy"
    )
    info += bytes(4) + encode_strings("Standard", "environment", "") + bytes(21)
    body = np.insert(frames, 1, 0, axis=1).tobytes()
    return struct.pack("<IBB", 0x442D3D69, 1, 0) + info + struct.pack("<BI", 1, len(frames)) + body + b"\2" + bytes(4)


def encode_xror(frames, devices=XROR_DEVICES):
    data = frames if isinstance(frames, bytes) else fpzip.compress(np.ascontiguousarray(frames))
    return bson.encode({"info": {"hardware": {"devices": devices}}, "frames": data})


@pytest.fixture
def read_replay(tmp_path, read_recordings):
    def read_replay(suffix, data):
        (path := tmp_path / f"replay.{suffix}").write_bytes(data)
        return read_recordings(path)

    return read_replay


@pytest.mark.parametrize("variant", ["bsor", "bsor with a short string length", "xror", "xror with other devices"])
def test_replay_is_converted(variant, frames, walk, read_replay, assert_poses_equal, messages):
    data = {
        "bsor": encode_bsor(frames),
        "bsor with a short string length": encode_bsor(frames, "Zoë"),
        "xror": encode_xror(frames),
        "xror with other devices": encode_xror(np.insert(frames, 1, 5, axis=1), [{"axes": ["p"]}, *XROR_DEVICES]),
    }[variant]
    (samples,) = read_replay(variant[:4], data)
    np.testing.assert_allclose(samples.time, walk.time_s, atol=1e-6)
    for device in DEVICES:
        assert_poses_equal(samples.values[:, PARTS[device].columns], walk[list(PARTS[device].channels)])
    assert not messages


def test_invalid_replay_error_names_the_cause(frames, read_replay):
    cases = [
        ("bsor", b"time,x,y,z\n", "magic number"),
        ("bsor", encode_bsor(frames)[:-200], "frame section is truncated"),
        ("bsor", encode_bsor(frames[:0]), "no frames"),
        ("xror", encode_xror(frames)[:-200], "truncated or corrupt"),
        ("xror", encode_xror(frames, [{"type": "OTHER", "axes": AXES}]), "no head device"),
        ("xror", encode_xror(frames, XROR_DEVICES[:1]), "22 values, but its devices need 8"),
        ("xror", encode_xror(fpzip.compress(frames.copy(order="C"))[:500]), "frames are corrupt"),
        ("xror", encode_xror(fpzip.compress(np.zeros((800_000, 22), "f4"))[:100]), "decompress to 70.4 MB"),
    ]
    for suffix, data, message in cases:
        with pytest.raises(WearerError, match=rf"replay\.{suffix} .*{message}"):
            read_replay(suffix, data)


@given(st.tuples(*[st.integers(1, 40)] * 3), st.sampled_from(["f4", "f8"]))
def test_fpzip_header_equals_the_array(shape, dtype):
    array = np.zeros(shape, dtype)
    assert replays._read_fpzip_header(fpzip.compress(array)) == (array.itemsize, [*shape[::-1], 1])


@pytest.mark.parametrize(("suffix", "example_count"), [("bsor", 80), ("xror", 25)])
def test_mutated_replay_gives_valid_samples_or_wearer_error(suffix, example_count, frames, read_replay):
    original = {"bsor": encode_bsor, "xror": encode_xror}[suffix](frames[:12])

    @settings(max_examples=example_count, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), max_size=3), st.none() | st.integers(0, 400))
    def check_mutation(edits, length):
        data = bytearray(original)
        for index, value in edits:
            data[index] = value
        try:
            recordings = read_replay(suffix, data[:length])
        except WearerError as error:
            assert f"replay.{suffix}" in str(error)
        else:
            assert all(np.isfinite(item.time).all() and not np.isinf(item.values).any() for item in recordings)

    check_mutation()
