"""Brings Relay's quantized arithmetic to the `integer.*` layers, bit for bit.

A product first becomes a layer that stores its plain int32 sums. The bias, the rescaling, the zero
point, the clamp and the cast that follow then move into that layer one by one, so it makes no
difference whether they are spelled as `qnn.*` operators or as TVM's expansion of them.
"""
