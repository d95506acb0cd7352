"""The targets of microTVM's boards, and additions to an exported model."""

import os
import tarfile
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from cgen._base.dtypes import INTEGERS, c_type
from cgen._base.errors import Error
from cgen._base.names import check_name
from cgen._tools.options import require_choice
from cgen.micro._archives import add_member, read_descriptions
from cgen.target import Target, micro

__all__ = ["create_header_file", "get_target", "mlf_extract_workspace_size_bytes"]

# Each platform's boards, and their chips as `target.micro` names them.
_BOARDS = {
    "arduino": {
        "due": "sam3x8e",
        "feathers2": "esp32",
        "metrom4": "atsamd51",
        "nano33ble": "nrf52840",
        "portentah7": "stm32h7xx",
        "pybadge": "atsamd51",
        "rpipico": "rp2040",
        "spresense": "cxd5602gg",
        "teensy40": "imxrt10xx",
        "teensy41": "imxrt10xx",
        "wioterminal": "atsamd51",
    },
    "zephyr": {
        "b_u585i_iot02a": "stm32u5xx",
        "mimxrt1050_evk": "imxrt10xx",
        "mps2_an521": "mps2_an521",
        "mps3_an547": "mps3_an547",
        "nrf5340dk_nrf5340_cpuapp": "nrf5340dk",
        "nucleo_f746zg": "stm32f746xx",
        "nucleo_l4r5zi": "stm32l4r5zi",
        "qemu_cortex_r5": "zynq_mp_r5",
        "qemu_riscv32": "host",
        "qemu_riscv64": "host",
        "qemu_x86": "host",
        "stm32f746g_disco": "stm32f746xx",
    },
}


def get_target(platform: str, board: str | None = None) -> Target:
    """For "crt", which is the host, or for a board of "arduino" or "zephyr"."""
    require_choice(platform, ("crt", *_BOARDS), "the platform")
    if platform == "crt":
        return micro("host")
    require_choice(str(board), tuple(_BOARDS[platform]), "the board")
    return micro(_BOARDS[platform][str(board)])


def mlf_extract_workspace_size_bytes(mlf_tar_path: str | os.PathLike[str]) -> int:
    """The sum of the arenas of the models in an exported file."""
    modules = read_descriptions(mlf_tar_path).values()
    return sum(each["memory"]["functions"]["main"][0]["workspace_size_bytes"] for each in modules)


def create_header_file(
    tensor_name: str, npy_data: Any, output_path: str, tar_file: tarfile.TarFile
) -> None:
    """Add `NAME.h`, which defines the array `NAME` and its length `NAME_len`."""
    check_name(tensor_name, "the tensor's name")
    array = np.asarray(npy_data)
    require_choice(array.dtype.name, (*INTEGERS, "float32"), f"the type of {tensor_name}")
    if not np.isfinite(array).all():
        raise Error(f"{tensor_name} holds a NaN or an infinity", remedy="Repair that sample.")
    values = ", ".join(map(str, array.ravel().tolist()))
    text = (
        "#include <stddef.h>\n#include <stdint.h>\n\n"
        f"const size_t {tensor_name}_len = {array.size};\n"
        f"{c_type(array.dtype.name)} {tensor_name}[] = {{{values}}};\n"
    )
    add_member(tar_file, str(PurePosixPath(output_path, f"{tensor_name}.h")), text.encode())
