"""The stack slots of a convolution routine, which its gathering and multiplying code share.

Inner loops fill the register file, so everything else lives here. The first three slots are loaded
together, and so are the pairs that follow each other.
"""

PATCH = 0  # where the activations start
OUT_END = 4  # where the first pixel's filters end
OUT = 8  # the first pixel's next result
COLUMN = 12  # the offset in a source row of the tile's first column and the group's first channel
STREAM = 16  # the group's constants
ROWS = 20  # the table of row pointers
LOOP_END = 24  # where the activations of the inner loop end
RETURN = 28
TILE_COUNT = 32
GROUP_COUNT = 36
ROW_COUNT = 40
OUT_DISTANCES = 44  # from the first pixel to the second and third, where each has its own row
BYTES = 52

# For the reader of the generated code.
LEGEND = (
    f"Stack: {PATCH} patch, {OUT_END} end of results, {OUT} next result, {COLUMN} column,"
    f" {STREAM} constants, {ROWS} rows, then loop state"
)
