"""PyTorch's `nn.functional`: each layer, activation and loss as a function."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.nn.padding import pad
    from tinytorch._support.tensor.scatter import one_hot
    from tinytorch.core.activations import gelu, leaky_relu, relu, sigmoid, silu, softmax, tanh
    from tinytorch.core.attention import attend as scaled_dot_product_attention
    from tinytorch.core.layers import dropout, linear
    from tinytorch.core.losses import (
        binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, log_softmax,
        mse_loss, nll_loss,
    )  # fmt: skip
    from tinytorch.core.spatial import (
        adaptive_avg_pool2d, avg_pool2d, batch_norm, conv2d, conv_transpose2d, instance_norm,
        max_pool2d,
    )  # fmt: skip
    from tinytorch.models.llama import rms_norm
    from tinytorch.models.transformer import layer_norm
    from tinytorch.nn.modules.activation import (
        celu, elu, glu, gumbel_softmax, hardsigmoid, hardswish, hardtanh, logsigmoid, mish, prelu,
        relu6, selu, softplus, softsign,
    )  # fmt: skip
    from tinytorch.nn.modules.conv import conv1d, conv3d, conv_transpose1d, conv_transpose3d
    from tinytorch.nn.modules.distance import cosine_similarity, normalize, pairwise_distance
    from tinytorch.nn.modules.dropout import dropout1d, dropout2d, dropout3d
    from tinytorch.nn.modules.fold import fold, unfold
    from tinytorch.nn.modules.linear import bilinear
    from tinytorch.nn.modules.loss import (
        cosine_embedding_loss, gaussian_nll_loss, huber_loss, kl_div, l1_loss, margin_ranking_loss,
        multilabel_soft_margin_loss, smooth_l1_loss, triplet_margin_loss,
    )  # fmt: skip
    from tinytorch.nn.modules.normalization import group_norm, local_response_norm
    from tinytorch.nn.modules.pixelshuffle import pixel_shuffle, pixel_unshuffle
    from tinytorch.nn.modules.pooling import (
        adaptive_avg_pool1d, adaptive_avg_pool3d, adaptive_max_pool1d, adaptive_max_pool2d,
        adaptive_max_pool3d, avg_pool1d, avg_pool3d, max_pool1d, max_pool3d,
    )  # fmt: skip
    from tinytorch.nn.modules.sparse import embedding_bag
    from tinytorch.nn.modules.upsampling import interpolate, interpolate as upsample
    from tinytorch.nn.modules.warping import affine_grid, grid_sample
    from tinytorch.text.embeddings import embedding
else:
    __getattr__, __dir__ = deferred_names(__name__)
