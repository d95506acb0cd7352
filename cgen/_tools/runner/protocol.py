"""The computer's end of the test firmware's protocol; `cgen_firmware.c` is the other.

One request is in flight at a time. Its reply carries the same sequence number, so a late reply to
an earlier copy is told apart and dropped. On a link that can lose bytes, a request is repeated
until it is answered.

The firmware serves only its latest request and the next, so a late copy does nothing. Each
connection counts from a random number that is too wide to wrap, so that also holds for copies
from an earlier connection, or from before a restart.
"""

from __future__ import annotations

import secrets
import struct
import time
import zlib
from collections import deque
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, Protocol

from cgen._base.errors import Error

VERSION = 3
_FLAG = b"\x7e"
_ESCAPE = 0x7D
# The escape byte comes first, so that its own uses are not escaped again.
_ESCAPES = [(bytes([byte]), bytes([_ESCAPE, byte ^ 0x20])) for byte in b"\x7d\x7e\n\r\x1a"]
_HEADER = struct.Struct("<QB")
_CRC_BYTES = 4
# More than any frame's bytes beside its chunk of a tensor, both ways.
_OVERHEAD_BYTES = 64
_SLOWEST_REPEAT_SECONDS = 1.0
_RANDOM_SEQUENCE_BITS = 63
# Two are enough, unless requests of an earlier connection are still arriving.
_MOST_GREETINGS = 100


class Request(IntEnum):
    HELLO = 1
    RESET = 2
    POISON = 3
    WRITE = 4
    RUN = 5
    READ = 6


class Reply(IntEnum):
    DONE = 0x80
    REFUSED = 0x81
    OUT_OF_TURN = 0x82
    FAULT = 0x83


class RunFlags(IntFlag):
    NONE = 0
    INTERRUPTED = 1
    TRAPPING_UNALIGNED = 2


class Damage(IntEnum):
    NONE = 0
    WROTE_BEFORE = 1
    WROTE_AFTER = 2
    CHANGED_INPUT = 3


@dataclass(frozen=True)
class Measurement:
    status: int
    # Instructions under QEMU, cycles on a board.
    count: int
    stack_bytes: int
    interrupts: int
    damage: int
    damaged_block: int
    longest_step: int


class Fault(Error):
    """The firmware reported that the model crashed or broke the calling convention."""

    def __init__(self, kind: str, address: int) -> None:
        super().__init__(f"fault on the target: {kind}")
        self.kind = kind
        self.address = address
        # How many samples had begun, once the caller knows.
        self.samples_begun: int | None = None


class NoAnswer(Error):
    """The time for a request ran out."""


class Link(Protocol):
    def send(self, data: bytes) -> None: ...

    def receive(self, seconds: float) -> bytes:
        """Whatever arrives first; nothing if the time passes."""

    def patience(self, byte_count: int) -> float:
        """Seconds after which an exchange of this size counts as lost; infinite if none can be."""


def encode_frame(body: bytes) -> bytes:
    data = body + zlib.crc32(body).to_bytes(_CRC_BYTES, "little")
    for plain, escaped in _ESCAPES:
        data = data.replace(plain, escaped)
    return _FLAG + data + _FLAG


class FrameDecoder:
    """Picks the sound frames out of a stream of bytes."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[bytes]:
        *frames, self._unfinished = (self._unfinished + data).split(_FLAG)
        bodies = []
        for frame in frames:
            if frame.count(_ESCAPE) != sum(frame.count(escaped) for _, escaped in _ESCAPES):
                continue
            for plain, escaped in reversed(_ESCAPES):
                frame = frame.replace(escaped, plain)
            body, crc = frame[:-_CRC_BYTES], int.from_bytes(frame[-_CRC_BYTES:], "little")
            if len(body) >= _HEADER.size and zlib.crc32(body) == crc:
                bodies.append(body)
        return bodies


class Client:
    """Greets the firmware, and then makes requests of it. Each must be answered in time."""

    def __init__(self, link: Link, greeting_seconds: float, seconds: float) -> None:
        self._link = link
        self._decoder = FrameDecoder()
        self._replies: deque[bytes] = deque()
        self._sequence = secrets.randbits(_RANDOM_SEQUENCE_BITS)
        self._chunk_bytes = 0
        self._seconds = greeting_seconds
        self._chunk_bytes, self.identity = self._greet()
        self._seconds = seconds

    def _greet(self) -> tuple[int, bytes]:
        """Have the firmware count on from our sequence number. Gives its chunk size and hash."""
        firmware_sequence = 0  # as it is after booting
        for _ in range(_MOST_GREETINGS):
            greeting = self._request(Request.HELLO, struct.pack("<Q", firmware_sequence))
            if not greeting.startswith(struct.pack("<I", VERSION)):
                raise Error(
                    "the test firmware speaks another version of the protocol",
                    remedy="Build it again from this version of cgen, and flash it.",
                )
            _, chunk_bytes, identity, firmware_sequence = _unpacked("<II16sQ", greeting)
            if chunk_bytes and firmware_sequence == self._sequence:
                return chunk_bytes, identity
        raise _nonsense()

    def reset(self) -> None:
        self._request(Request.RESET)

    def poison(self) -> None:
        self._request(Request.POISON)

    def write(self, tensor: int, data: bytes) -> None:
        for offset in range(0, len(data), self._chunk_bytes):
            chunk = data[offset : offset + self._chunk_bytes]
            self._request(Request.WRITE, struct.pack("<II", tensor, offset) + chunk)

    def run(self, flags: RunFlags) -> Measurement:
        reply = self._request(Request.RUN, struct.pack("<I", flags))
        return Measurement(*_unpacked("<iQIIIII", reply))

    def read(self, tensor: int, size: int) -> bytearray:
        data = bytearray()
        for offset in range(0, size, self._chunk_bytes):
            count = min(self._chunk_bytes, size - offset)
            reply = self._request(Request.READ, struct.pack("<III", tensor, offset, count))
            data += _unpacked(f"{count}s", reply)[0]
        return data

    def _request(self, kind: Request, payload: bytes = b"") -> bytes:
        self._sequence += 1
        frame = encode_frame(_HEADER.pack(self._sequence, kind) + payload)
        deadline = time.monotonic() + self._seconds
        # Escaping can double a frame.
        patience = self._link.patience(2 * self._chunk_bytes + _OVERHEAD_BYTES)
        longest_patience = max(patience, _SLOWEST_REPEAT_SECONDS)
        while time.monotonic() < deadline:
            self._link.send(frame)
            reply = self._await_reply(min(deadline, time.monotonic() + patience))
            if reply is not None:
                return reply
            patience = min(1.5 * patience, longest_patience)
        raise NoAnswer(
            f"no answer within {self._seconds:g} s",
            remedy="The model hangs, or needs a longer time limit.",
        )

    def _await_reply(self, deadline: float) -> bytes | None:
        while self._replies or time.monotonic() < deadline:
            if not self._replies:
                data = self._link.receive(max(deadline - time.monotonic(), 0))
                self._replies.extend(self._decoder.feed(data))
                continue
            body = self._replies.popleft()
            sequence, kind = _HEADER.unpack_from(body)
            # A port that echoes sends back requests, which are no replies.
            if sequence == self._sequence and kind >= Reply.DONE:
                return _payload(kind, body[_HEADER.size :])
        return None


def _unpacked(layout: str, reply: bytes) -> tuple[Any, ...]:
    if len(reply) != struct.calcsize(layout):
        raise _nonsense()
    return struct.unpack(layout, reply)


def _nonsense() -> Error:
    return Error(
        "the test firmware's reply makes no sense",
        remedy="Check that the model has enough stack, and flash the firmware again.",
    )


def _payload(kind: int, payload: bytes) -> bytes:
    if kind == Reply.FAULT:
        raise Fault(payload[4:].decode(errors="replace"), int.from_bytes(payload[:4], "little"))
    # The request in flight is always in turn, unless the firmware has lost its count.
    if kind == Reply.OUT_OF_TURN:
        raise Error(
            "the board restarted during the run",
            remedy="Check its watchdog, its stack size and its power supply.",
        )
    if kind != Reply.DONE:
        raise Error("the test firmware refused a request: its tensors are not the model's")
    return payload
