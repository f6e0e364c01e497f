"""PyTorch's `autograd`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.autograd.anomaly import detect_anomaly, set_detect_anomaly
    from tinytorch.autograd.variable import Variable
    from tinytorch.core.autograd import Function, backward, draw_graph, grad, gradcheck
else:
    __getattr__, __dir__ = deferred_names(__name__)
