"""A layer that is linear in each of two inputs. Lesson 03 builds `Linear`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tinytorch import nn
from tinytorch._support.base.arguments import at_least
from tinytorch._support.lessons import names_from
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.creation import zeros
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Output k is `x1 @ weight[k] @ x2 + bias[k]`: (..., in1) and (..., in2) -> (..., out)."""
    sizes = input1.shape[-1:] + input2.shape[-1:]
    if weight.ndim != 3 or sizes != weight.shape[1:] or input1.shape[:-1] != input2.shape[:-1]:
        raise ValueError(
            "bilinear takes inputs (..., in1) and (..., in2), and a weight (out, in1, in2); not "
            f"{input1.shape}, {input2.shape} and {weight.shape}"
        )
    halfway = F.linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    output = (halfway * input1.unsqueeze(-2)).sum(-1)
    return output if bias is None else output + bias


class Bilinear(Module):
    """`bilinear` as a layer."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.in1_features = at_least(1, in1_features, "in1_features")
        self.in2_features, self.out_features = in2_features, out_features
        self.weight = nn.Parameter(zeros(out_features, in1_features, in2_features))
        self.bias = nn.Parameter(zeros(out_features)) if bias else None
        self.to(device=device, dtype=dtype).reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias again, as a `Linear` of `in1_features` inputs does."""
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(self.in1_features**-0.5), self.in1_features**-0.5)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return bilinear(input1, input2, self.weight, self.bias)
