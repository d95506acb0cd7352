"""The real firmware, on the host, behind a link that delivers old requests again."""

import random
from contextlib import ExitStack

import pytest

from cgen._base.errors import Error
from cgen._tools.runner import RunOptions
from cgen._tools.runner.build import build_image
from cgen._tools.runner.links import process_link
from cgen._tools.runner.protocol import Client, RunFlags
from tests.tools.runner.models import toy

SIZE = 16


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("late") / "build"
    return build_image(toy("generic", size=SIZE), RunOptions(), folder).program


class EchoingLink:
    """Sends the frames that `choose` picks from all earlier ones, before each new one."""

    def __init__(self, program, running):
        self.program, self.running = program, running
        self.sent = []
        self.choose = lambda sent: []
        self.boot()

    def boot(self):
        board = self.running.enter_context(process_link(self.program, None, RunOptions()))
        self.deliver, self.receive, self.patience = board.send, board.receive, board.patience

    def send(self, data):
        self.deliver(b"".join([*self.choose(self.sent), data]))
        self.sent.append(data)


@pytest.fixture
def link(program):
    with ExitStack() as running:
        yield EchoingLink(program, running)


def connect(link):
    client = Client(link, 60, 60)
    client.poison()
    client.reset()
    return client


def check_counting(client, runs, first=0):
    for count in range(first, first + runs):
        client.write(0, bytes([count + 1] * SIZE))
        client.run(RunFlags.NONE)
        assert client.read(1, SIZE) == bytes([3 * (count + 1) + count] * SIZE)


@pytest.mark.parametrize("delay", [1, 2, 3, 4, 7])
def test_a_copy_of_each_request_arrives_late(link, delay):
    link.choose = lambda sent: sent[-delay:][:1]
    check_counting(connect(link), 6)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_requests_of_this_and_earlier_connections_arrive_in_any_order(link, seed, restarts):
    rng = random.Random(seed)
    link.choose = lambda sent: rng.sample(sent, min(len(sent), 12))
    for _ in range(3):
        check_counting(connect(link), 4)
        if restarts:
            link.boot()


@pytest.mark.parametrize("delay", range(5))
def test_the_last_request_of_a_connection_first_arrives_during_the_next(link, delay):
    client = connect(link)
    client.run(RunFlags.NONE)
    held, deliver = [], link.deliver

    def hold_and_interrupt(data):
        held.append(data)
        raise KeyboardInterrupt

    link.deliver = hold_and_interrupt
    with pytest.raises(KeyboardInterrupt):
        client.run(RunFlags.NONE)
    link.deliver, due = deliver, len(link.sent) + delay
    link.choose = lambda sent: held * (len(sent) >= due)
    check_counting(connect(link), 2)


@pytest.mark.parametrize("bits", [16, 32])
def test_a_sequence_number_carries_and_does_not_wrap(link, monkeypatch, bits):
    monkeypatch.setattr("secrets.randbits", lambda _: 2**bits - 6)
    link.choose = lambda sent: sent
    check_counting(connect(link), 4)


def test_a_late_greeting_does_not_hide_a_restart(link):
    client = Client(link, 60, 60)
    greetings = list(link.sent)
    client.poison()
    client.reset()
    check_counting(client, 1)
    link.boot()
    link.choose = lambda sent: greetings
    with pytest.raises(Error, match="restarted"):
        check_counting(client, 1, first=1)
