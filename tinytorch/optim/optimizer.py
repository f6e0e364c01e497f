"""PyTorch's `optim.optimizer`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

required = None
"""As a default, in an optimizer of your own: each group has to give this setting."""

if TYPE_CHECKING:
    from tinytorch._support.base.step_hooks import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )
    from tinytorch.core.optimizers import Optimizer
else:
    __getattr__, __dir__ = deferred_names(__name__)
