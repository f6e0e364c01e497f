"""PyTorch's `nn.utils`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.training.clipping import clip_grad_value_
    from tinytorch.core.training import clip_grad_norm as clip_grad_norm_
    from tinytorch.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
    from tinytorch.nn.utils.reparametrizing import remove_weight_norm, spectral_norm, weight_norm
else:
    __getattr__, __dir__ = deferred_names(__name__)
