"""Image operators, `image.*`."""

from cgen._ir.ops.image.dilation import Dilation2D
from cgen._ir.ops.image.grid import AffineGrid, GridSample
from cgen._ir.ops.image.resize import CropAndResize, Resize1D, Resize2D, Resize3D
