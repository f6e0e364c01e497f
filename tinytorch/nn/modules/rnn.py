"""Where PyTorch keeps the recurrent layers, which lesson 29 builds."""

# ruff: noqa: F401
from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.nn.packed import PackedSequence
    from tinytorch._support.nn.recurrence import RNNBase, RNNCellBase
    from tinytorch.core.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
else:
    __getattr__, __dir__ = deferred_names(__name__)
