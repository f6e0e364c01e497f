"""PyTorch's `distributions`: the common ones, composed from tensor ops."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.distributions.bernoulli import Bernoulli
    from tinytorch.distributions.beta import Beta
    from tinytorch.distributions.categorical import Categorical
    from tinytorch.distributions.dirichlet import Dirichlet
    from tinytorch.distributions.distribution import Distribution
    from tinytorch.distributions.exponential import Exponential
    from tinytorch.distributions.gamma import Gamma
    from tinytorch.distributions.independent import Independent
    from tinytorch.distributions.kl import kl_divergence, register_kl
    from tinytorch.distributions.multivariate_normal import MultivariateNormal
    from tinytorch.distributions.normal import Normal
    from tinytorch.distributions.one_hot_categorical import OneHotCategorical
    from tinytorch.distributions.uniform import Uniform
else:
    __getattr__, __dir__ = deferred_names(__name__)
