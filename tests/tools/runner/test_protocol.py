import math
import random
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgen._base.errors import Error
from cgen._tools.runner.protocol import (
    VERSION,
    Client,
    FrameDecoder,
    NoAnswer,
    Reply,
    Request,
    RunFlags,
    encode_frame,
)

awkward_bytes = st.sampled_from(b"\x7d\x7e\x5d\x5e\n\r\x1a\x2a\x00")
bodies = st.lists(awkward_bytes, min_size=9, max_size=20).map(bytes)


@given(st.lists(bodies, max_size=4), st.binary(max_size=9), st.integers(1, 9))
def test_frames_are_found_between_junk_however_the_stream_is_cut(sent, junk, step):
    stream = junk + junk.join(map(encode_frame, sent))
    decoder = FrameDecoder()
    pieces = [stream[start : start + step] for start in range(0, len(stream), step)]
    assert [body for piece in pieces for body in decoder.feed(piece)] == sent


@given(bodies, st.data())
def test_a_damaged_frame_is_dropped_and_the_next_is_found(body, data):
    frame = bytearray(encode_frame(body))
    del frame[data.draw(st.integers(1, len(frame) - 2))]
    assert FrameDecoder().feed(bytes(frame) + encode_frame(b"next frame")) == [b"next frame"]


class MutatingFirmware:
    """Answers each request at once, now and then wrongly, with or without a sound checksum."""

    def __init__(self, rng):
        self.rng, self.pending = rng, b""

    def send(self, data):
        (request,) = FrameDecoder().feed(data)
        payloads = {
            Request.HELLO: struct.pack("<II16s", VERSION, 4, b"model") + request[:8],
            Request.RUN: bytes(32),
            Request.READ: bytes(int.from_bytes(request[-4:], "little") % 256),
        }
        body = request[:8] + bytes([Reply.DONE]) + payloads.get(request[8], b"")
        self.pending = self.mutated(encode_frame(self.mutated(body)))

    def mutated(self, data):
        if self.rng.random() < 0.8:
            return data
        at = self.rng.randrange(len(data))
        other = self.rng.choice([b"", b"\0", b"\x7d", b"\x7e", b"\x83", self.rng.randbytes(3)])
        return data[:at] + other + data[at + self.rng.choice([0, 1, 1, 99]) :]

    def receive(self, seconds):
        data, self.pending = self.pending, b""
        if not data:
            raise NoAnswer("the reply was lost")
        return data

    def patience(self, byte_count):
        return math.inf


@pytest.mark.parametrize("count", [3000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_mutated_replies_give_a_result_or_an_error(count):
    rng, finished = random.Random(count), 0
    for _ in range(count):
        with suppress(Error):
            client = Client(MutatingFirmware(rng), 60, 60)
            client.write(0, b"sample")
            client.run(RunFlags.NONE)
            assert len(client.read(1, 6)) == 6
            finished += 1
    assert 0 < finished < count
