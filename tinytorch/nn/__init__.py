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
        AdaptiveAvgPool2d, AvgPool2d, BatchNorm1d, BatchNorm2d, Conv2d, ConvTranspose2d,
        InstanceNorm2d, MaxPool2d,
    )  # fmt: skip
    from tinytorch.models.llama import RMSNorm, SwiGLU
    from tinytorch.models.transformer import MLP, LayerNorm, TransformerBlock
    from tinytorch.nn.modules.activation import (
        CELU, ELU, GLU, SELU, Hardshrink, Hardsigmoid, Hardswish, Hardtanh, LogSigmoid, Mish, PReLU,
        ReLU6, Softmax2d, Softmin, Softplus, Softshrink, Softsign, Tanhshrink, Threshold,
    )  # fmt: skip
    from tinytorch.nn.parallel import DataParallel
    from tinytorch.nn.modules.attention import MultiheadAttention
    from tinytorch.nn.modules.distance import CosineSimilarity, PairwiseDistance
    from tinytorch.nn.modules.dropout import AlphaDropout, Dropout1d, Dropout2d, Dropout3d
    from tinytorch.nn.modules.flatten import Unflatten
    from tinytorch.nn.modules.linear import Bilinear
    from tinytorch.nn.modules.loss import (
        CosineEmbeddingLoss, GaussianNLLLoss, HingeEmbeddingLoss, HuberLoss, KLDivLoss, L1Loss,
        MarginRankingLoss, MultiLabelSoftMarginLoss, MultiMarginLoss, PoissonNLLLoss, SmoothL1Loss,
        SoftMarginLoss, TripletMarginLoss,
    )  # fmt: skip
    from tinytorch.nn.modules.sparse import EmbeddingBag
    from tinytorch.nn.modules.transformer import (
        Transformer, TransformerDecoder, TransformerDecoderLayer, TransformerEncoder,
        TransformerEncoderLayer,
    )  # fmt: skip
    from tinytorch.text.embeddings import Embedding, EmbeddingLayer, PositionalEncoding
else:
    __getattr__, __dir__ = deferred_names(__name__)
