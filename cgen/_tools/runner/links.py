"""The two ways to reach test firmware: the pipes of a process, and a serial port."""

from __future__ import annotations

import math
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import serial

from cgen._base.cores.core import Machine
from cgen._base.errors import Error
from cgen._tools.runner import tools
from cgen._tools.runner.options import RunOptions
from cgen._tools.runner.processes import child, quote

# No window, monitor, UART or network: semihosting has the standard streams to itself.
_EMULATOR_ARGUMENTS = (
    *("-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"),
    *("-semihosting-config", "enable=on,target=native"),
)
_BITS_PER_BYTE = 10
# A USB adapter holds bytes back for up to 16 ms each way.
_SERIAL_LATENCY_SECONDS = 0.05
_SERIAL_POLL_SECONDS = 0.01
_SERIAL_WRITE_SECONDS = 5


class ProcessLink:
    def __init__(self, process: subprocess.Popen[bytes], name: str, log: Path) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._name = name
        self._log = log
        self._input = process.stdin
        self._arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # Windows cannot wait on a pipe with a time limit, so a thread reads it.
        output = os.dup(process.stdout.fileno())
        threading.Thread(target=self._read_until_end, args=(output,), daemon=True).start()

    def send(self, data: bytes) -> None:
        # If the process has ended, `receive` tells why.
        with suppress(OSError):
            self._input.write(data)
            self._input.flush()

    def receive(self, seconds: float) -> bytes:
        try:
            data = self._arrived.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            return b""
        if not data:
            raise self._ended()
        return data

    def patience(self, byte_count: int) -> float:
        return math.inf

    def _read_until_end(self, descriptor: int) -> None:
        while data := os.read(descriptor, 1 << 16):
            self._arrived.put(data)
        os.close(descriptor)
        self._arrived.put(b"")

    def _ended(self) -> Error:
        status = self._process.wait()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        lines = self._log.read_text(errors="replace").splitlines()
        # The boards' network chips have no peer on purpose.
        said = quote("\n".join(line for line in lines if "has no peer" not in line))
        return Error(f"{self._name} stopped ({how})" + (f":\n{said}" if said else ""))


@contextmanager
def process_link(
    program: Path, machine: Machine | None, options: RunOptions, arguments: Sequence[str] = ()
) -> Iterator[ProcessLink]:
    """Start the firmware, on the host or in an emulator that gets these further arguments."""
    name, command = "the model's program", [str(program)]
    if machine:
        name = machine.emulator.program
        board = [argument.format(vlen=options.vlen) for argument in machine.emulator_arguments]
        command = [tools.locate(machine.emulator), "-M", machine.board, *board]
        command += [*_EMULATOR_ARGUMENTS, *arguments, "-kernel", program.name]
    log = program.with_suffix(".log")
    with log.open("wb") as stderr, child(command, program.parent, stderr, bound=True) as process:
        yield ProcessLink(process, name, log)


class SerialLink:
    def __init__(self, port: serial.Serial) -> None:
        self._port = port

    def send(self, data: bytes) -> None:
        # A busy board may hold bytes back, and the request will be repeated.
        with suppress(serial.SerialTimeoutException):
            self._port.write(data)

    def receive(self, seconds: float) -> bytes:
        return self._port.read(self._port.in_waiting or 1)

    def patience(self, byte_count: int) -> float:
        return _SERIAL_LATENCY_SECONDS + byte_count * _BITS_PER_BYTE / self._port.baudrate


@contextmanager
def serial_link(name: str, baud: int) -> Iterator[SerialLink]:
    try:
        port = serial.Serial(
            name,
            baud,
            timeout=_SERIAL_POLL_SECONDS,
            write_timeout=_SERIAL_WRITE_SECONDS,
            exclusive=True,
        )
    except (OSError, ValueError, OverflowError) as error:
        raise Error(
            f"cannot open the serial port: {getattr(error, 'strerror', None) or error}",
            place=name,
            remedy="Check its name, your permission to use it, and that no other program has it "
            "open. `python -m serial.tools.list_ports` lists the ports.",
        ) from None
    try:
        with port:
            yield SerialLink(port)
    except OSError as error:
        raise Error(
            f"the serial port failed: {error}", place=name, remedy="Check the board's cable."
        ) from None
