"""The serial path, against the example port on QEMU's UART behind a pseudo-terminal."""

import os
import random
import select
import threading
import tty
from contextlib import contextmanager
from dataclasses import replace

import pytest

from cgen._base.errors import Error
from cgen._tools.runner import RunOptions, run
from cgen._tools.runner.protocol import Client
from tests.support.boards import booted, build_firmware
from tests.tools.runner.models import COUNTING, assert_counted, samples, toy

SIZE = 200
CRASH, RESTART = 0xC0, 0xC1
# An input that begins with four equal bytes can crash or restart the board.
BODY = f"""
    if (!memcmp(in, in + 1, 3) && in[0] == {CRASH}) __builtin_trap();
    if (!memcmp(in, in + 1, 3) && in[0] == {RESTART}) {{
        *(volatile uint32_t *)0xe000ed0c = 0x05fa0004;
        for (;;) {{}}
    }}
    {COUNTING}
"""
MODEL = toy("cortex-m4", BODY, size=SIZE)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return build_firmware(MODEL, tmp_path_factory.mktemp("board") / "port")


@pytest.fixture
def board(image):
    """The name of the serial port of a board that has just booted."""
    with booted(image) as port:
        yield port


@contextmanager
def cable(board, to_board, from_board):
    """A second serial port, joined to the board's through two functions of the bytes."""
    near, port = os.openpty()
    far = os.open(board, os.O_RDWR | os.O_NOCTTY)
    tty.setraw(port)
    tty.setraw(far)
    routes = {near: (far, to_board), far: (near, from_board)}
    unplugged = threading.Event()

    def carry():
        while not unplugged.is_set():
            for source in select.select(list(routes), [], [], 0.05)[0]:
                destination, change = routes[source]
                os.write(destination, change(os.read(source, 4096)))

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield os.ttyname(port)
    finally:
        unplugged.set()
        thread.join()
        for descriptor in (near, port, far):
            os.close(descriptor)


class Noise:
    """Drops, corrupts or doubles about one byte in 300."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.hits = 0

    def __call__(self, data):
        result = bytearray()
        for byte in data:
            if self.random.randrange(300):
                result.append(byte)
                continue
            self.hits += 1
            flipped = byte ^ (1 << self.random.randrange(8))
            result.extend(self.random.choice([[], [flipped], [byte, byte], [0x7E], [0x7D]]))
        return result


def test_a_board_runs_the_model_and_is_reset_for_each_run(board):
    inputs = samples(3, SIZE)
    for _ in range(2):
        result = run(MODEL, inputs, RunOptions(port=board, time_limit=20))
        assert_counted(result, inputs)
        assert len(result.cycles) == 3
        assert all(result.cycles)
        assert result.instructions == ()


def test_a_board_without_a_counter_gives_no_cycles(board, monkeypatch):
    measure = Client.run
    monkeypatch.setattr(Client, "run", lambda *arguments: replace(measure(*arguments), count=0))
    assert run(MODEL, samples(1, SIZE), RunOptions(port=board, time_limit=20)).cycles == ()


def test_dropped_and_corrupted_bytes_change_nothing(board):
    inputs, noises = samples(12, SIZE), (Noise(1), Noise(2))
    with cable(board, *noises) as port:
        assert_counted(run(MODEL, inputs, RunOptions(port=port, time_limit=20)), inputs)
    assert min(noise.hits for noise in noises) >= 5


def test_a_request_that_arrives_twice_advances_the_state_once(board):
    inputs = samples(3, SIZE)
    with cable(board, lambda data: 2 * data, bytes) as port:
        assert_counted(run(MODEL, inputs, RunOptions(port=port, time_limit=20)), inputs)


def test_a_board_that_holds_another_model_is_refused(board):
    other = toy("cortex-m4", BODY + "\n", size=SIZE)
    with pytest.raises(Error, match=f"{board}: the board holds another model"):
        run(other, samples(1, SIZE), RunOptions(port=board, time_limit=20))


@pytest.mark.parametrize(("byte", "message"), [(CRASH, "hard fault"), (RESTART, "restarted")])
def test_a_crash_or_a_restart_is_told(board, byte, message):
    inputs = samples(2, SIZE)
    inputs[1][0][:4] = byte
    with pytest.raises(Error, match=f"sample 1: .*{message}"):
        run(MODEL, inputs, RunOptions(port=board, time_limit=20))


def test_a_silent_board_runs_out_of_time(board):
    with (
        cable(board, bytes, lambda data: b"") as port,
        pytest.raises(Error, match=r"(?s)no answer within 0\.3 s.*9600 baud"),
    ):
        run(MODEL, samples(1, SIZE), RunOptions(port=port, baud=9600, time_limit=0.3))


def test_a_missing_port_is_told(tmp_path):
    with pytest.raises(Error, match="cannot open the serial port"):
        run(MODEL, samples(1, SIZE), RunOptions(port=str(tmp_path / "ttyACM0")))
