"""PyTorch's `nn`: layers, activations and losses."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names
from tinytorch.nn import functional, init, modules, utils

if TYPE_CHECKING:
    from tinytorch._support.nn.containers import (
        Identity, ModuleDict, ModuleList, ParameterDict, ParameterList,
    )  # fmt: skip
    from tinytorch._support.nn.module import Module
    from tinytorch.core.activations import GELU, LeakyReLU, ReLU, Sigmoid, SiLU, Softmax, Tanh
    from tinytorch.core.attention import MultiHeadAttention
    from tinytorch.core.layers import Dropout, Flatten, Linear, Parameter, Sequential
    from tinytorch.core.losses import (
        BCEWithLogitsLoss, BinaryCrossEntropyLoss, BinaryCrossEntropyLoss as BCELoss,
        CrossEntropyLoss, LogSoftmax, MSELoss, NLLLoss,
    )  # fmt: skip
    from tinytorch.core.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
    from tinytorch.core.spatial import (
        AdaptiveAvgPool2d, AvgPool2d, BatchNorm1d, BatchNorm2d, BatchNorm3d, Conv2d,
        ConvTranspose2d, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, MaxPool2d,
    )  # fmt: skip
    from tinytorch.models.llama import RMSNorm, SwiGLU
    from tinytorch.models.transformer import MLP, LayerNorm, TransformerBlock
    from tinytorch.nn.modules.activation import (
        CELU, ELU, GLU, SELU, Hardsigmoid, Hardswish, Hardtanh, LogSigmoid, Mish, PReLU, ReLU6,
        Softplus, Softsign,
    )  # fmt: skip
    from tinytorch.nn.parallel import DataParallel
    from tinytorch.nn.modules.attention import MultiheadAttention
    from tinytorch.nn.modules.conv import Conv1d, Conv3d, ConvTranspose1d, ConvTranspose3d
    from tinytorch.nn.modules.distance import CosineSimilarity, PairwiseDistance
    from tinytorch.nn.modules.dropout import Dropout1d, Dropout2d, Dropout3d
    from tinytorch.nn.modules.flatten import Unflatten
    from tinytorch.nn.modules.fold import Fold, Unfold
    from tinytorch.nn.modules.linear import Bilinear
    from tinytorch.nn.modules.loss import (
        CosineEmbeddingLoss, GaussianNLLLoss, HuberLoss, KLDivLoss, L1Loss, MarginRankingLoss,
        MultiLabelSoftMarginLoss, SmoothL1Loss, TripletMarginLoss,
    )  # fmt: skip
    from tinytorch.nn.modules.normalization import GroupNorm, LocalResponseNorm
    from tinytorch.nn.modules.padding import (
        CircularPad1d, CircularPad2d, CircularPad3d, ConstantPad1d, ConstantPad2d, ConstantPad3d,
        ReflectionPad1d, ReflectionPad2d, ReflectionPad3d, ReplicationPad1d, ReplicationPad2d,
        ReplicationPad3d, ZeroPad1d, ZeroPad2d, ZeroPad3d,
    )  # fmt: skip
    from tinytorch.nn.modules.pixelshuffle import PixelShuffle, PixelUnshuffle
    from tinytorch.nn.modules.pooling import (
        AdaptiveAvgPool1d, AdaptiveAvgPool3d, AdaptiveMaxPool1d, AdaptiveMaxPool2d,
        AdaptiveMaxPool3d, AvgPool1d, AvgPool3d, MaxPool1d, MaxPool3d,
    )  # fmt: skip
    from tinytorch.nn.modules.sparse import EmbeddingBag
    from tinytorch.nn.modules.transformer import (
        Transformer, TransformerDecoder, TransformerDecoderLayer, TransformerEncoder,
        TransformerEncoderLayer,
    )  # fmt: skip
    from tinytorch.nn.modules.upsampling import Upsample, UpsamplingBilinear2d, UpsamplingNearest2d
    from tinytorch.text.embeddings import Embedding, EmbeddingLayer, PositionalEncoding
else:
    __getattr__, __dir__ = deferred_names(__name__)
