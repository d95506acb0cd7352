"""Builds generated C into test firmware, and runs it on the host, under QEMU or on a board."""

from cgen._tools.runner.firmware import firmware_sources
from cgen._tools.runner.options import RunOptions
from cgen._tools.runner.profiling import LayerProfile, Profile, profile
from cgen._tools.runner.running import RunResult, run

__all__ = [
    "LayerProfile",
    "Profile",
    "RunOptions",
    "RunResult",
    "firmware_sources",
    "profile",
    "run",
]
