"""The example port on an emulated board, whose UART is a pseudo-terminal."""

import re
import shutil
import subprocess
from contextlib import contextmanager

from cgen._tools.runner import firmware_sources
from tests.support.cli import EXAMPLES


def build_firmware(artifact, folder):
    shutil.copytree(EXAMPLES / "board_port", folder)
    (folder / "generated").mkdir(exist_ok=True)
    for name, text in firmware_sources(artifact).items():
        (folder / "generated" / name).write_text(text)
    subprocess.run(["make", "-s"], cwd=folder, check=True)
    return folder / "firmware.elf"


@contextmanager
def booted(image):
    """Gives the name of the board's serial port."""
    command = "qemu-system-arm -M mps2-an386 -display none -monitor none -nic none -serial pty"
    with subprocess.Popen(
        [*command.split(), "-kernel", image],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as qemu:
        try:
            names = (re.search(r"redirected to (\S+)", line) for line in qemu.stdout)
            yield next(filter(None, names))[1]
        finally:
            qemu.kill()
