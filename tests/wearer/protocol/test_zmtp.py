from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wearer.protocol.wire import MAX_MESSAGE_BYTES
from wearer.protocol.zmtp import FrameParser, HandshakeError, encode_frame, encode_handshake

frames = st.sampled_from([0, 1, 255, 256, MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES + 1, 30_000]).map(lambda n: b"\3" * n)


@given(st.lists(st.lists(frames, min_size=1, max_size=3), max_size=8), st.data())
def test_messages_do_not_depend_on_the_chunk_boundaries(messages, data):
    stream, expected = encode_handshake(b"PUSH"), []
    for *leading_frames, last_frame in messages:
        stream += b"".join(encode_frame(frame, 1) for frame in leading_frames) + encode_frame(last_frame)
        is_oversized = len(last_frame) > MAX_MESSAGE_BYTES
        expected.append("multipart" if leading_frames else "oversized" if is_oversized else last_frame)
    offsets = data.draw(st.sets(st.integers(1, min(110, len(stream))) | st.integers(1, len(stream))))
    parser = FrameParser(b"PUSH")
    chunks = [stream[start:stop] for start, stop in pairwise(sorted({0, *offsets, len(stream)}))]
    results = [result for chunk in chunks for result in parser.parse_messages(chunk)]
    assert [getattr(result, "kind", result) for result in results] == expected


@pytest.mark.parametrize(
    "handshake", [b"GET /", encode_handshake(b"PULL"), encode_handshake(b"PUSH").replace(b"NULL\0", b"CURVE")]
)
def test_other_protocols_and_socket_types_are_refused(handshake):
    with pytest.raises(HandshakeError):
        list(FrameParser(b"PUSH").parse_messages(handshake))
