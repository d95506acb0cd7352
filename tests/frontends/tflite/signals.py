"""Random models of TensorFlow Lite Micro's `Signal*` operators and of its circular buffer."""

import numpy as np
import tflite
from flatbuffers import flexbuffers

from tests.support.tflite_builder import Model, Tensor, constant, single

RUNS = 12
# Between them they start and end with each butterfly.
FFT_LENGTHS = (4, 6, 8, 10, 12, 16, 18, 20, 30, 36, 50, 60, 64, 96, 150, 256, 400, 480, 512, 1024)
VALID = Tensor((), "bool")


def custom(kind, inputs, results, **options):
    return single(kind, inputs, results, bytes(flexbuffers.Dumps(options)))


def pick(rng, low, high):
    return int(rng.integers(low, high, endpoint=True))


def some_rows(rng):
    return tuple(pick(rng, 1, 3) for _ in range(pick(rng, 0, 2)))


def type_number(dtype):
    return getattr(tflite.TensorType, dtype.upper())


def noise(rng, shape, dtype):
    """Integers of any magnitude, some of them at the ends of their range."""
    if dtype == "float32":
        return rng.uniform(-1, 1, shape).astype(dtype)
    limits = np.iinfo(dtype)
    values = np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    manner = pick(rng, 0, 3)
    if manner == 0:
        extremes = rng.choice(np.array([limits.min, limits.max], dtype), shape)
        return np.where(rng.random(shape) < rng.random(), extremes, values)
    shifts = rng.integers(0, limits.bits, shape if manner == 1 else ()).astype(dtype)
    return values if manner == 2 else np.asarray(values >> shifts)


def window(rng):
    data = Tensor((*some_rows(rng), pick(rng, 1, 20)), "int16")
    weights = constant(noise(rng, data.shape[-1:], "int16"), "int16")
    return custom("SignalWindow", [data, weights], data.like(), shift=pick(rng, 0, 16))


def auto_scale(rng):
    data = Tensor((pick(rng, 1, 9),), "int16")
    return custom("SignalFftAutoScale", [data], [data.like(), Tensor((), "int32")])


def rfft(rng, dtype, length=None):
    rows, length = some_rows(rng), length or int(rng.choice(FFT_LENGTHS))
    data = Tensor((*rows, min(length, pick(rng, 1, 2 * length))), dtype)
    bins = Tensor((*rows, length + 2), dtype)
    return custom("SignalRfft", [data], bins, T=type_number(dtype), fft_length=length)


def irfft(rng, dtype, length=None):
    rows, length = some_rows(rng), length or int(rng.choice(FFT_LENGTHS))
    bins, data = Tensor((*rows, length + 2), dtype), Tensor((*rows, length), dtype)
    return custom("SignalIrfft", [bins], data, T=type_number(dtype), fft_length=length)


def energy(rng):
    """The bins that TFLite Micro leaves unwritten are cut off."""
    main, bins = Model().main, pick(rng, 3, 20)
    start, end = sorted(rng.choice(bins + 1, 2, replace=False).tolist())
    options = bytes(flexbuffers.Dumps({"start_index": start, "end_index": end}))
    spectrum = main.input((2 * bins,), "int16")
    powers = main.op("SignalEnergy", [spectrum], Tensor((bins,), "uint32"), options)
    signed = main.op("CAST", [powers], powers.like(dtype="int32"))
    cut = [signed, constant([start]), constant([end - start])]
    return main.returns(main.op("SLICE", cut, Tensor((end - start,), "int32"))).model


def filter_bank(rng):
    channels, bins, count = pick(rng, 1, 8), pick(rng, 8, 30), pick(rng, 8, 40)
    weights = [noise(rng, (count,), "int16") for _ in range(2)]
    weights = weights if rng.random() < 0.5 else [each & 0xFFF for each in weights]
    widths = rng.integers(0, 8, channels + 1)
    layout = [rng.integers(0, size - widths + 1) for size in (bins, count)]
    tables = [constant(each, "int16") for each in (*weights, *layout, widths)]
    inputs, sums = [Tensor((bins,), "uint32"), *tables], Tensor((channels,), "uint64")
    return custom("SignalFilterBank", inputs, sums, num_channels=channels)


def square_root(rng):
    inputs = [Tensor((40,), "uint64"), constant(pick(rng, 0, 1) * pick(rng, 0, 15))]
    return custom("SignalFilterBankSquareRoot", inputs, Tensor((40,), "uint32"))


def spectral_subtraction(rng):
    data, bits = Tensor((pick(rng, 1, 9),), "uint32"), pick(rng, 8, 16)
    even, odd, floor = (pick(rng, 0, 2**bits) for _ in range(3))
    return custom(
        "SignalFilterBankSpectralSubtraction",
        [data],
        [data.like(), data.like()],
        alternate_one_minus_smoothing=2**bits - odd,
        alternate_smoothing=odd,
        clamping=rng.random() < 0.5,
        min_signal_remaining=floor,
        num_channels=data.shape[0],
        one_minus_smoothing=2**bits - even,
        smoothing=even,
        smoothing_bits=pick(rng, 0, 12),
        spectral_subtraction_bits=bits,
    )


def pcan(rng):
    data, gains = Tensor((60,), "uint32"), constant(noise(rng, (125,), "int16"), "int16")
    return custom("SignalPCAN", [data, data.like(), gains], data.like(), snr_shift=pick(rng, 0, 24))


def log(rng):
    data, scale = Tensor((300,), "uint32"), pick(rng, 1, 2 ** pick(rng, 4, 16))
    options = {"input_correction_bits": pick(rng, 0, 5), "output_scale": scale}
    return custom("SignalFilterBankLog", [data], data.like(dtype="int16"), **options)


def delay(rng):
    data = Tensor((*some_rows(rng), pick(rng, 1, 6)), "int16")
    return custom("SignalDelay", [data], data.like(), delay_length=pick(rng, 0, 14))


def framer(rng):
    rows, count, size, step = some_rows(rng), pick(rng, 1, 3), pick(rng, 1, 14), pick(rng, 1, 5)
    data, frames = Tensor((*rows, count * step), "int16"), Tensor((*rows, count, size), "int16")
    options = {
        "frame_size": size,
        "frame_step": step,
        "prefill": size >= step and rng.random() < 0.5,
    }
    return custom("SignalFramer", [data], [frames, VALID], **options)


def stacker(rng):
    channels, left, right = pick(rng, 1, 4), pick(rng, 0, 3), pick(rng, 0, 3)
    return custom(
        "SignalStacker",
        [Tensor((channels,), "int16")],
        [Tensor((channels * (left + right + 1),), "int16"), VALID],
        num_channels=channels,
        stacker_left_context=left,
        stacker_right_context=right,
        stacker_step=pick(rng, 1, left + right + 1),
    )


def overlap_add(rng, dtype):
    rows, count, size = some_rows(rng), pick(rng, 1, 4), pick(rng, 1, 9)
    step = pick(rng, 1, size)
    frames, signal = Tensor((*rows, count, size), dtype), Tensor((*rows, count * step), dtype)
    return custom("SignalOverlapAdd", [frames], signal, T=type_number(dtype), frame_step=step)


def circular_buffers(rng):
    """Each feeds the next, which runs less often. The last one is the output."""
    main = Model().main
    value = main.input((1, 1, pick(rng, 1, 2), 2), "int8", scale=0.5, zero_point=pick(rng, -9, 9))
    for _ in range(pick(rng, 1, 3)):
        depth = int(np.prod(value.shape))
        if value.shape[1] > 1:
            value = main.op("RESHAPE", [value], value.like(shape=(1, 1, 1, depth)))
        slots = value.like(shape=(1, pick(rng, 1, 5), *value.shape[2:]), variable=True)
        options = flexbuffers.Dumps({"cycles_max": pick(rng, 1, 3)}) if rng.random() < 0.7 else b""
        value = main.op("CIRCULAR_BUFFER", [value], slots, bytes(options))
    return main.returns(value).model


def _typed(build, *dtypes):
    return {f"{build.__name__} {d}": lambda rng, d=d: build(rng, d) for d in dtypes}


_UNTYPED = (window, auto_scale, energy, filter_bank, square_root, spectral_subtraction, pcan, log)
BUILDERS = {
    **{each.__name__: each for each in (*_UNTYPED, delay, framer, stacker, circular_buffers)},
    **_typed(rfft, "int16", "int32", "float32"),
    **_typed(irfft, "int16", "int32", "float32"),
    **_typed(overlap_add, "int16", "float32"),
}


def samples_for(model, rng):
    return [[noise(rng, x.shape, x.dtype) for x in model.main.inputs] for _ in range(RUNS)]
