"""The sizes past which input is refused. They lie well above any microcontroller's model.

`docs/limits.md` states each of them.
"""

FILE_BYTES = 256 << 20
# Of a Relay program, comments included; and again of its metadata.
TOKENS = 2_000_000
SAMPLE_BYTES = 512 << 20
SAMPLES = 1_000_000

TENSOR_BYTES = 256 << 20
RANK = 16
NODES = 1_000_000
# The operators in a TFLite or ONNX file.
OPERATIONS = 100_000
# How many more may be converted, where subgraphs or functions are used again and again.
REPEATED_OPERATIONS = 10_000
NESTING = 100
# The tensors and tuples in one type, and so also the inputs or the outputs of a model.
TYPE_PARTS = 10_000

# What a compiled model or the interpreter holds at once.
RAM_BYTES = 512 << 20
CONSTANT_BYTES = 256 << 20
# Shared weights count once for each layer that uses them.
WEIGHT_USE_BYTES = 1024 << 20
# The arrays that an importer reads, unpacks, copies and works out, in all.
IMPORTED_BYTES = 512 << 20
# Of a table that an operator works out for itself, such as the positions that a resize reads.
TABLE_ENTRIES = 4_000_000

UNROLLED_STEPS = 50_000
# Of one operator in the interpreter.
PRODUCTS = 1 << 36
# For one sample, unless `--time-limit` says otherwise.
TARGET_SECONDS = 120.0
INTERPRETER_SECONDS = 30.0
# Of calls and branches that the interpreter has begun and not finished.
CALL_DEPTH = 500_000

# Past these nothing is refused, but work is left to run time, or to generic loops.
EVALUATED_BYTES = 512 << 20
TRACED_ELEMENTS = 1 << 25
TUNED_ROWS = 1 << 15
TUNED_WIDTH = 1 << 17
TUNED_TAPS = 1 << 12
TUNED_FILTERS = 1 << 14
FORMULA_ELEMENTS = 1 << 19
