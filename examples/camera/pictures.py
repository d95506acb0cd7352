"""Writes the pictures that the made-up camera shows, as a C array.

python examples/camera/pictures.py examples/digits/samples.npz pictures.h
"""

import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    pixels = ", ".join(map(str, np.load(sys.argv[1])["image"].ravel()))
    Path(sys.argv[2]).write_text(f"static const int8_t pictures[] = {{{pixels}}};\n")
