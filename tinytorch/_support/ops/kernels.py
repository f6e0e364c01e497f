"""What the kernels lesson's functions are, when they are given Tensors. None has a gradient."""

from tinytorch._support.base.op import Op

CONV2D_CUSTOM = Op("conv2d_custom")
PRUNED_CONV2D = Op("pruned_conv2d")
QUANTIZED_MATMUL = Op("quantized_matmul")
SPARSE_MATMUL = Op("sparse_matmul")
