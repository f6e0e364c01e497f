# %% [markdown]
# # 06 · Optimizers
#
# The gradient tells you which way is downhill from where you stand. It does not say how far to go,
# and it seldom points straight at the lowest point. Can you do better by remembering earlier
# gradients?
#
# An **optimizer** is the part of a framework that uses the gradients to change the parameters. You
# will build the ones that nearly all networks are trained with, watch them race down a valley, and
# then train the digit reader with each.
#
# By the end of this lesson you will be able to:
#
# - explain what goes wrong when the steps are too small or too large;
# - write SGD, Adam and AdamW, which give the same numbers as PyTorch's;
# - turn the formulas in a paper into an optimizer of your own;
# - work out how much memory an optimizer needs.
#
# ## Gradient descent
#
# At the end of lesson 05 you trained a network by moving each parameter $w$ a little way against
# its gradient $g$, again and again. That is **gradient descent**:
#
# $$w \leftarrow w - \mathrm{lr} \cdot g$$
#
# The arrow means "is replaced by". The number lr is the **learning rate**, which sets the size of
# the move. A weight of 1, with a gradient of 4 and a learning rate of 0.1, becomes 0.6. Training
# does not find the learning rate for you. A setting that you must choose yourself, like this one
# or the width of a layer, is called a **hyperparameter**.

# %% [markdown]
# ![Four steps of gradient descent on the loss w squared, from w = 1. With a learning rate of 0.1 the steps creep towards the bottom. With 0.9 they jump from side to side but get lower. With 1.1 each jump ends higher than the last.](diagrams/learning_rates.png)

# %% [markdown]
# When the parameters settle near a lowest point of the loss, we speak of **convergence**. When
# they run away from it, as on the right of the picture, training has *diverged*.
#
# Every optimizer in this lesson ends with this same move. They differ only in what they use in
# place of $g$, which we will call the *direction*. Like $g$, it points uphill, so the parameters
# move against it.
#
# Most exercises here work on arrays, and must change an array *in place*, because the model holds
# that very array. `a = a * 2` makes a new array and leaves the old one as it was. `a *= 2` writes
# into the old one.

# %%
#| export
import math

import numpy as np

from tinytorch.core.tensor import Array, Op, Tensor, no_grad

# %%
from tinytorch._support.checks import expect, expect_close


# %% nbgrader={"grade": false, "grade_id": "descend", "locked": false, "schema_version": 3, "solution": true}
#| export
def descend(param: Array, direction: Array, lr: float) -> None:
    """Move `param` against `direction`, in place."""
    ### BEGIN SOLUTION
    # -= writes into the array that the model holds. `param = param - ...` would not.
    param -= lr * direction
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "descend-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
weights, slope = np.array([1.0, 2]), np.array([10.0, -5])
descend(weights, slope, lr=0.2)
expect_close(weights, [-1, 3], hint="Change the array in place.")
expect(slope, [10, -5], hint="Leave the direction as it was.")

# %% [markdown]
# ## The trouble with valleys
#
# Think of the loss as a height above each possible setting of the parameters. This surface is
# called the **loss landscape**. With only two parameters we can draw it as a map, on which each
# grey line joins points of equal loss.
#
# The loss below is $x^2/20 + y^2$. It is a long, narrow valley that runs along the $x$ axis. It
# curves gently along $x$, and twenty times as sharply along $y$. The star marks the lowest point.
# We take 25 steps with your `descend`, at three learning rates.

# %%
from typing import Any

from tinytorch._support.notebook.pictures import draw_paths
from tinytorch.core.layers import Parameter


def valley(x: Any, y: Any) -> Any:
    return x * x / 20 + y * y


def plain_path(lr: float) -> list[Array]:
    path = [np.array([-9.0, 2.0])]
    for _ in range(25):
        point = Parameter(path[-1])
        valley(point[0], point[1]).backward()
        assert point.grad is not None
        descend(point.detach().numpy(), point.grad.numpy(), lr)
        path.append(point.numpy())
    return path


draw_paths(valley, {f"lr = {lr}": plain_path(lr) for lr in (0.1, 0.9, 1.02)})

# %% [markdown]
# With a small rate, the path drops to the valley's floor and then crawls along it. With a larger
# one it gets further, but bounces from wall to wall. With a slightly larger one still, it
# diverges. So the sharp curve along $y$ forces us to keep the learning rate small, and then
# progress along $x$ is slow. A real network's landscape has thousands of axes, and some curve far
# more than twenty times as sharply as others.
#
# ## Momentum
#
# Across the valley, the gradient changes sign at every bounce. Along the valley, it always has the
# same sign. So if you add up recent gradients, the bounces cancel and the progress builds up. This
# method is called **momentum**, after a ball that gathers speed as it rolls downhill.
#
# The running total is called the *velocity*, $v$. It starts at zero. At each step a fraction $\mu$
# of it is kept, often 0.9, and the new gradient is added:
#
# $$v \leftarrow \mu\,v + g$$
#
# The direction is then $v$. In code, $\mu$ is the hyperparameter `momentum`.

# %% [markdown]
# ![Bar charts of the velocity over eight steps, with a momentum of 0.9. Along the valley every gradient is 1, and the velocity grows: 1, 1.9, 2.71 and so on. Across the valley the gradients alternate between 1 and -1, and the velocity stays small: 1, -0.1, 0.91 and so on.](diagrams/momentum.png)

# %% [markdown]
# With a gradient that stays at 1, the velocity goes 1, 1.9, 2.71, and on towards 10. With
# gradients of 1, -1, 1, it goes 1, -0.1, 0.91.
#
# A rolling ball overshoots the bottom. **Nesterov momentum** overshoots less, by looking one step
# ahead. It updates $v$ in the same way, but its direction is $g + \mu\,v$, using the updated $v$.
# That is what the velocity would become next, if the gradient stayed the same. For the steady
# gradient of 1, the directions are 1.9, 2.71 and 3.439.
#
# Write both versions. Do not change `grad`.


# %% nbgrader={"grade": false, "grade_id": "momentum_direction", "locked": false, "schema_version": 3, "solution": true}
#| export
def momentum_direction(grad: Array, velocity: Array, momentum: float, nesterov: bool) -> Array:
    """Update `velocity` in place, and return the direction."""
    ### BEGIN SOLUTION
    # In place, because the optimizer keeps this array for the next step.
    velocity *= momentum
    velocity += grad
    return grad + momentum * velocity if nesterov else velocity
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "momentum_direction-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
for nesterov, expected in [(False, [5, -1]), (True, [3.5, -2.5])]:
    velocity = np.array([8.0, 2])
    expect_close(
        momentum_direction(np.array([1.0, -2]), velocity, 0.5, nesterov),
        expected,
        hint=f"This is the direction, with nesterov={nesterov}.",
    )
    expect_close(velocity, [5, -1], hint="This is the velocity, which changes in place.")

# %% [markdown]
# ## Weight decay
#
# Large weights let a network's output change sharply with its input, so that it can fit single
# examples. That is overfitting, which you met in lesson 03. One way to discourage it is **L2
# regularization**: add a penalty of $\tfrac{\lambda}{2}w^2$ to the loss, for each weight $w$. The
# penalty pulls every weight towards zero, so this is also called **weight decay**. In code,
# $\lambda$ is the hyperparameter `weight_decay`.
#
# There is no need to put the penalty in the computational graph. Differentiate it yourself, and
# add the result to the gradient. With $\lambda = 0.1$, a weight of 3 whose gradient was 1 gets a
# gradient of 1.3. Return a new array, and do not change `grad`.


# %% nbgrader={"grade": false, "grade_id": "with_decay", "locked": false, "schema_version": 3, "solution": true}
#| export
def with_decay(grad: Array, param: Array, weight_decay: float) -> Array:
    """The gradient of the loss plus the penalty."""
    ### BEGIN SOLUTION
    # The derivative of weight_decay * w**2 / 2 is weight_decay * w.
    return grad + weight_decay * param
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "with_decay-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
slope = np.array([1.0, 0])
expect_close(with_decay(slope, np.array([4.0, -2]), weight_decay=0.5), [3, -1])
expect(slope, [1, 0], hint="Leave grad as it was.")

# %% [markdown]
# ## A whole step of SGD
#
# In practice, a gradient is not computed on the whole training set. It comes from a small random
# sample of it, called a **mini-batch**, or just a batch. That gradient is only an estimate, but it
# is far cheaper. Gradient descent on mini-batches is called *stochastic gradient descent*, or
# **SGD**. ("Stochastic" means random.)
#
# You now have the three parts of SGD's update for one parameter. Put them together. The weight
# decay is part of the gradient, so the velocity must collect it too.
#
# For example, take a weight of 2 with a gradient of 1 and a velocity of 10. With a weight decay of
# 0.5, the gradient becomes 2. With a momentum of 0.9, the velocity becomes 11. With a learning
# rate of 0.1, the weight ends at 0.9.
#
# In the signature, `*arrays` collects the arrays into a tuple. There are two cases:
#
# - With momentum, it is `(param, grad, velocity)`.
# - When `momentum` is 0, it is just `(param, grad)`, because a velocity would waste memory.
#
# Change `param` and `velocity` in place, and leave `grad` as it was. When `weight_decay` is 0, you
# can save time by skipping the decay.

# %%
#| export
from tinytorch._support.base.arrays import in_blocks

BLOCK = 2**16  # the given code, below, updates about this many elements at a time


# %% nbgrader={"grade": false, "grade_id": "sgd_update", "locked": false, "schema_version": 3, "solution": true}
#| export
def sgd_update(
    *arrays: Array, lr: float, momentum: float, weight_decay: float, nesterov: bool
) -> None:
    """One step of SGD, in place, on (param, grad) or, with momentum, (param, grad, velocity)."""
    ### BEGIN SOLUTION
    param, direction = arrays[:2]
    if weight_decay:  # first, so that the velocity collects the decay too
        direction = with_decay(direction, param, weight_decay)
    if momentum:
        direction = momentum_direction(direction, arrays[2], momentum, nesterov)
    descend(param, direction, lr)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "sgd_update-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
weights, slope = np.array([4.0]), np.array([1.0])
sgd_update(weights, slope, lr=0.5, momentum=0, weight_decay=0, nesterov=False)
expect_close(weights, [3.5], hint="This is the weight, with no momentum and no weight decay.")
weights, velocity = np.array([4.0]), np.array([8.0])
sgd_update(weights, slope, velocity, lr=0.5, momentum=0.25, weight_decay=0.5, nesterov=False)
expect_close(velocity, [5], hint="This is the velocity. Does it include the weight decay?")
expect_close(weights, [1.5], hint="This is the weight, with momentum and weight decay.")
expect(slope, [1], hint="Leave grad as it was.")

# %% [markdown]
# ## Every parameter
#
# An optimizer applies such an update to every parameter of a model. To do that, it keeps two
# things.
#
# The first is a list of **parameter groups**, so that different parts of a model can have
# different hyperparameters. A group is a dict, such as `{"params": [weight, bias], "lr": 0.1}`.
#
# The second is the **optimizer state**: what it remembers about each parameter from one step to
# the next, such as the velocity. `state` is a dict whose keys are the parameters. The value for
# each parameter is another dict.

# %% [markdown]
# ![Two parameter groups with different learning rates. The first holds a weight and a bias, and the second holds a frozen weight. The weight and the bias have gradients, so each has its own dict in the state. The frozen weight has no gradient, so it is skipped and has no entry.](diagrams/groups.png)

# %% [markdown]
# Go through the groups, and through each group's parameters, in order. For each parameter, call
# `update(parameter, group, state[parameter])`. The first time that a parameter is updated, it is
# not in `state` yet, so give it an empty dict there.
#
# Skip any parameter whose `.grad` is `None`, and give it no entry in `state`. That happens when
# the parameter took no part in the loss. It also happens when the parameter is **frozen**, which
# means that its `requires_grad` has been switched off to keep it from changing.

# %%
#| export
from collections.abc import Callable, Iterable

from tinytorch._support.training.optimizer import Group, State

Update = Callable[[Tensor, Group, State], None]


# %% nbgrader={"grade": false, "grade_id": "step_groups", "locked": false, "schema_version": 3, "solution": true}
#| export
def step_groups(groups: list[Group], state: dict[Tensor, State], update: Update) -> None:
    """Call `update` for each parameter that has a gradient."""
    ### BEGIN SOLUTION
    for group in groups:
        for parameter in group["params"]:
            if parameter.grad is not None:
                # setdefault stores the empty dict only if the parameter has no entry yet.
                update(parameter, group, state.setdefault(parameter, {}))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "step_groups-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
idle, first, second = Parameter(0), Parameter(1), Parameter(2)
first.grad, second.grad = Tensor(0), Tensor(5)
calls: list[tuple[float, float, int]] = []


def count_visits(parameter: Tensor, group: Group, own: State) -> None:
    own["visits"] = own.get("visits", 0) + 1
    calls.append((parameter.item(), group["lr"], own["visits"]))


remembered: dict[Tensor, State] = {}
for _ in range(2):
    step_groups(
        [{"params": [idle, first], "lr": 10}, {"params": [second], "lr": 20}],
        remembered,
        count_visits,
    )
expect(
    calls,
    [(1, 10, 1), (2, 20, 1), (1, 10, 2), (2, 20, 2)],
    hint="Each call is (the parameter's value, its group's lr, how often it has been visited).",
)

# %% [markdown]
# The next cell is given, and builds PyTorch's interface on your functions. You need not follow
# every line.
#
# - `Optimizer.step()` calls your `step_groups`. The class also inherits `zero_grad()`, which
#   clears the gradients, and `state_dict()` and `load_state_dict()`, which save and restore the
#   state.
# - `run_update` makes any tensors that the state still lacks, such as the velocity, and fills them
#   with zeros. It then runs the update as an op. Going through the dispatcher lets later lessons
#   measure the update and speed it up. The hyperparameters go in as tensors of one number, so the
#   op stays the same when they change.
# - `sgd_kernel` is that op's kernel. It gives a large parameter to your `sgd_update` one block at
#   a time, for a reason that we will measure at the end.

# %%
#| export
from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.base import hooks
from tinytorch._support.training.optimizer import (
    OptimizerBase,
    OptimizerState,
    as_inputs,
    new_buffer,
)
from tinytorch._support.training.update_rules import amsgrad, run_rule


class Optimizer(OptimizerBase):
    """The base of the optimizers, which move parameters so that the loss falls.

    Subclasses write `update`; or, as in PyTorch, all of `step`.
    """

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """Change one parameter, by its `.grad`, its group's settings and the state kept for it."""
        raise NotImplementedError(f"{type(self).__name__} needs an update or a step method")

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Update each parameter that has a `.grad`. A `closure` is called first, and its loss
        returned.

        >>> w = Tensor([1], requires_grad=True)
        >>> optimizer = SGD([w], lr=0.1)
        >>> for _ in range(2):
        ...     optimizer.zero_grad()
        ...     (w * w).sum().backward()
        ...     optimizer.step()
        >>> w
        Tensor([0.64], requires_grad=True)
        """
        loss = closure() if closure else None
        with hooks.section("optimizer"):
            step_groups(self.param_groups, self.state, self.update)
        return loss


def run_update(
    op: Op,
    parameter: Tensor,
    state: State,
    buffers: Iterable[str],
    settings: Iterable[Tensor],
    scale: float = 1,
    **attrs: Any,
) -> None:
    """Call `op(parameter, scale * grad, *buffers, *settings, **attrs)`. Buffers start as zeros."""
    grad = parameter.grad
    if not isinstance(grad, Tensor) or grad._array.shape != parameter._array.shape:
        raise ValueError(f".grad must be a Tensor of shape {parameter.shape}, not {grad!r:.80}")
    inputs = [parameter, grad if scale == 1 else grad.detach() * scale]
    for name in buffers:
        if not isinstance(state.get(name), Tensor):
            state[name] = new_buffer(name, parameter, state.get(name))
        inputs.append(state[name])
    op(*inputs, *settings, **attrs)


def sgd_kernel(*inputs: Array, nesterov: bool) -> Array:
    """SGD's kernel: (param, grad, any velocity, lr, momentum, weight_decay), changed in place."""
    arrays, (lr, momentum, weight_decay) = inputs[:-3], map(float, inputs[-3:])
    for block in in_blocks(*arrays, size=BLOCK):
        sgd_update(*block, lr=lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov)
    return arrays[0]


SGD_UPDATE = given.SGD_UPDATE.with_kernel(sgd_kernel)
SGD_MOMENTUM_UPDATE = given.SGD_MOMENTUM_UPDATE.with_kernel(sgd_kernel)


class SGD(Optimizer):
    """Stochastic gradient descent: each step moves the parameters against their gradients.

    `lr` is the learning rate. `momentum`, often 0.9, keeps part of the earlier steps' direction.
    `maximize` climbs instead. `foreach` and `fused` are for a GPU, and change nothing here.

    >>> w = Tensor([1], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> SGD([w], lr=0.1).step()
    >>> w
    Tensor([0.8], requires_grad=True)
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        rates = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        options = {"dampening": dampening, "nesterov": nesterov, "maximize": maximize}
        super().__init__(params, rates | options)

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of SGD for one parameter."""
        op, buffers, part = SGD_UPDATE, [], 1
        if group["momentum"]:
            op, buffers = SGD_MOMENTUM_UPDATE, ["momentum_buffer"]
            if state.get("momentum_buffer") is not None:  # the first gradient is never dampened
                part = 1 - group["dampening"]
        settings = as_inputs(group, group["lr"], group["momentum"], part * group["weight_decay"])
        scale = -part if group["maximize"] else part
        run_update(op, parameter, state, buffers, settings, scale, nesterov=group["nesterov"])

    def has_momentum(self) -> bool:
        """Whether any group of parameters has a momentum above 0."""
        return any(group["momentum"] for group in self.param_groups)

    def get_momentum_state(self) -> list[Array | None] | None:
        """A copy of each parameter's velocity, or None where it has none yet."""
        velocities = [self.state.get(p, {}).get("momentum_buffer") for p in self.params]
        return (
            [None if v is None else v.numpy().copy() for v in velocities]
            if self.has_momentum()
            else None
        )

    def set_momentum_state(self, velocities: list[Array | None] | None) -> None:
        """Put back the velocities that `get_momentum_state` gave."""
        if velocities is not None and (
            not self.has_momentum() or len(velocities) != len(self.params)
        ):
            wanted = len(self.params) * self.has_momentum()
            raise ValueError(f"this optimizer has {wanted} velocities, not {len(velocities)}")
        state = {n: {"momentum_buffer": v} for n, v in enumerate(velocities or ()) if v is not None}
        self.load_state_dict({"state": state, "param_groups": self.state_dict()["param_groups"]})


# %% [markdown]
# ## Adam
#
# With momentum, an element whose gradients are tiny still moves much more slowly than one whose
# gradients are large. **Adam** evens that out. It divides each element's gradient by the typical
# size of that element's recent gradients.
#
# To know what is typical without storing old gradients, it uses an **exponential moving average**.
# At each step, the average $a$ keeps a fraction $\beta$ of its old value, and takes the rest from
# the new value:
#
# $$a \leftarrow \beta\,a + (1 - \beta)\,\text{value}$$
#
# With $\beta = 0.9$, an average of 10 and a new value of 20 make 11. At every later step, that
# value's part of the average is multiplied by 0.9 again, so it fades away. So the average reflects
# roughly the last $1/(1 - \beta)$ values, here 10, while it stores only one number.


# %% nbgrader={"grade": false, "grade_id": "update_average", "locked": false, "schema_version": 3, "solution": true}
#| export
def update_average(average: Array, value: Array, beta: float) -> None:
    """Move `average` towards `value`, in place."""
    ### BEGIN SOLUTION
    # Two statements, so that both write into the array that the optimizer keeps.
    average *= beta
    average += (1 - beta) * value
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "update_average-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
running, latest = np.array([4.0, 0]), np.array([8.0, -8])
update_average(running, latest, beta=0.75)
expect_close(running, [5, -2], hint="Change the average in place.")
expect(latest, [8, -8], hint="Leave the value as it was.")

# %% [markdown]
# Adam keeps two such averages for each element:
#
# - $m$ is the average of the gradient, with $\beta_1 = 0.9$. It is called the **first moment**,
#   and does the job of momentum.
# - $v$ is the average of the gradient's *square*, with $\beta_2 = 0.999$. It is called the
#   **second moment**, and its square root is the gradient's typical size. (Adam's paper calls it
#   $v$, but it is not a velocity.)
#
# Both start at zero, so at first both are too small. After one step with a gradient of 5, $m$ is
# only 0.5, and $v$ only 0.025. In general, after $t$ steps, the starting zero still makes up a
# fraction $\beta^t$ of an average, and real values make up only $1 - \beta^t$. Dividing by
# $1 - \beta^t$ makes up for that. It is called **bias correction**, where "bias" means a
# systematic error, and has nothing to do with a layer's bias. The corrected averages are written
# with a hat:
#
# $$\hat m = \frac{m}{1 - \beta_1^t}, \qquad \hat v = \frac{v}{1 - \beta_2^t}, \qquad \text{direction} = \frac{\hat m}{\sqrt{\hat v} + \varepsilon}$$
#
# The tiny number $\varepsilon$ is there to avoid dividing by zero.

# %% [markdown]
# ![Adam's first step for two elements, with gradients of 5 and 0.01. Their first moments are 0.5 and 0.001, and their second moments 0.025 and 0.0000001. After bias correction these are 5 and 0.01, and 25 and 0.0001. Dividing the first by the root of the second gives a direction of 1 for both.](diagrams/adam.png)

# %% [markdown]
# The picture shows the first step. One gradient is 500 times the other, yet both directions are 1.
# So Adam moves an element by about `lr` in each step, whatever the scale of its gradient, and by
# less if the gradient keeps changing sign.
#
# In the exercise, `mean` is $m$, `square` is $v$, and `step` is $t$, which counts from 1. Update
# the two averages, and move `param` against the direction. The stored averages must stay
# *uncorrected*, since the next step builds on them.


# %% nbgrader={"grade": false, "grade_id": "adam_step", "locked": false, "schema_version": 3, "solution": true}
#| export
def adam_step(
    param: Array,
    grad: Array,
    mean: Array,
    square: Array,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    """Update the averages `mean` (m) and `square` (v), and then `param`, all in place."""
    ### BEGIN SOLUTION
    update_average(mean, grad, beta1)
    update_average(square, np.square(grad), beta2)
    divisor = np.sqrt(square)  # a new array, so the stored v stays uncorrected
    divisor /= math.sqrt(1 - beta2**step)
    divisor += eps
    # Dividing the learning rate has the same effect as correcting m.
    descend(param, mean / divisor, lr / (1 - beta1**step))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "adam_step-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
weights, m, v = np.zeros(3), np.zeros(3), np.zeros(3)
adam_step(
    weights, np.array([8.0, -0.002, 0]), m, v, step=1, lr=0.1, beta1=0.9, beta2=0.999, eps=1e-8
)
expect_close(
    weights,
    [-0.1, 0.1, 0],
    hint="The first step moves each weight by lr. Did you correct both averages?",
)
weights, m, v = np.array([1.0]), np.array([2.0]), np.array([4.0])
adam_step(weights, np.array([4.0]), m, v, step=2, lr=1, beta1=0.5, beta2=0.75, eps=1)
expect_close([m[0], v[0]], [3, 7], hint="These are the stored averages, which are not corrected.")
expect_close(weights, [0.2], hint="Add eps after you take the square root.")

# %% [markdown]
# ## AdamW
#
# L2 regularization works badly with Adam. The penalty is added to the gradient, so it is divided
# by $\sqrt{\hat v}$ along with the rest. A weight with large gradients has a large $\hat v$, so it
# is hardly decayed at all.
#
# **AdamW** keeps the decay out of the gradient. Just before the Adam step, it shrinks each weight
# directly. This is called **decoupled weight decay**, and it is how most language models are
# trained.

# %% [markdown]
# ![Two ways to decay a weight. In Adam, the decay is added to the gradient, and passes through the moving averages and the division. In AdamW, only the gradient passes through them, and the decay acts directly on the weight.](diagrams/decay.png)

# %% [markdown]
# How much should a weight shrink? Imagine that the penalty were the whole loss, and take one step
# of plain gradient descent. With a learning rate of 0.1 and a weight decay of 0.2, every weight
# loses 2% of its value.


# %% nbgrader={"grade": false, "grade_id": "shrink", "locked": false, "schema_version": 3, "solution": true}
#| export
def shrink(param: Array, lr: float, weight_decay: float) -> None:
    """Decay the weights, in place."""
    ### BEGIN SOLUTION
    # This is param -= lr * (weight_decay * param), without a temporary array.
    param *= 1 - lr * weight_decay
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "shrink-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
weights = np.array([10.0, -4])
shrink(weights, lr=0.5, weight_decay=0.2)
expect_close(weights, [9, -3.6])

# %% [markdown]
# Now write the whole update for both optimizers. `arrays` is `(param, grad, mean, square)`. If
# `decoupled` is true, it is AdamW's update. If not, it is Adam's, with L2 regularization. As
# before, leave `grad` as it was, and you can skip the decay when `weight_decay` is 0.
#
# Here is a case in which they differ. A weight of 10 has a gradient of 0, the learning rate is
# 0.1, and the weight decay is 0.5. AdamW's first step shrinks the weight by 5%, to 9.5. Adam sees
# a gradient of 5, turns that into a direction of 1, and moves the weight only to 9.9.


# %% nbgrader={"grade": false, "grade_id": "adam_update", "locked": false, "schema_version": 3, "solution": true}
#| export
def adam_update(
    *arrays: Array,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    decoupled: bool,
) -> None:
    """One step of Adam, or of AdamW if `decoupled`, in place, on (param, grad, mean, square)."""
    ### BEGIN SOLUTION
    param, grad, mean, square = arrays
    if weight_decay and decoupled:
        shrink(param, lr, weight_decay)  # the averages never see this
    elif weight_decay:
        grad = with_decay(grad, param, weight_decay)
    adam_step(param, grad, mean, square, step, lr, beta1, beta2, eps)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "adam_update-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
settings: dict[str, Any] = {"step": 1, "lr": 0.5, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
for decoupled, new_weight, new_mean in [(False, 15.5, 0.3), (True, 14.5, -0.1)]:
    weights, m, v = np.array([16.0]), np.zeros(1), np.zeros(1)
    adam_update(weights, np.array([-1.0]), m, v, weight_decay=0.25, decoupled=decoupled, **settings)
    expect_close(m, [new_mean], hint=f"This is the first moment, with {decoupled=}.")
    expect_close(
        weights, [new_weight], hint=f"This is the weight, with {decoupled=}. Decay comes first."
    )

# %% [markdown]
# The given classes keep the two averages, and the count of steps, in each parameter's state.


# %%
#| export
def adam_kernel(*inputs: Array, decoupled: bool) -> Array:
    """Adam's kernel: (param, grad, its two averages, the count, the settings), changed in place."""
    arrays, count = inputs[:4], inputs[4]
    step, (lr, beta1, beta2, eps, weight_decay) = int(count) + 1, map(float, inputs[5:])
    for block in in_blocks(*arrays, size=BLOCK):
        adam_update(
            *block, step=step, lr=lr, beta1=beta1, beta2=beta2, eps=eps,
            weight_decay=weight_decay, decoupled=decoupled,
        )  # fmt: skip
    count[()] = step
    return arrays[0]


ADAM_UPDATE = given.ADAM_UPDATE.with_kernel(adam_kernel)


class Adam(Optimizer):
    """An optimizer that gives each weight its own step size, from its recent gradients.

    `betas` say how slowly it forgets the gradients, and their squares. With `amsgrad`, it
    divides by the largest that the average square has been.

    >>> w = Tensor([1, 50], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> Adam([w], lr=0.1).step()
    >>> w
    Tensor([ 0.9, 49.9], requires_grad=True)
    """

    decoupled = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        rates = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        options = {"amsgrad": amsgrad, "maximize": maximize}
        super().__init__(
            params, rates | options | {"decoupled_weight_decay": decoupled_weight_decay}
        )

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of Adam for one parameter."""
        decoupled = self.decoupled or group["decoupled_weight_decay"]
        if group["amsgrad"]:
            buffers = ["exp_avg", "exp_avg_sq", "max_exp_avg_sq"]
            run_rule(amsgrad, parameter, group, state, buffers, decoupled_weight_decay=decoupled)
            return
        buffers, sign = ["exp_avg", "exp_avg_sq", "step"], -1 if group["maximize"] else 1
        settings = as_inputs(
            group, group["lr"], *group["betas"], group["eps"], group["weight_decay"]
        )
        run_update(ADAM_UPDATE, parameter, state, buffers, settings, sign, decoupled=decoupled)

    def state_dict(self) -> OptimizerState:
        """A copy of the settings and the averages. Each count of steps is a plain number."""
        saved = super().state_dict()
        for state in saved["state"].values():
            if "step" in state:
                state["step"] = int(state["step"])
        return saved


class AdamW(Adam):
    """Adam with decoupled weight decay, which acts on the weights and not on their gradients.

    >>> w = Tensor([1, 50], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> AdamW([w], lr=0.1, weight_decay=0.1).step()
    >>> w
    Tensor([ 0.89, 49.4 ], requires_grad=True)
    """

    decoupled = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


# %% [markdown]
# ## An optimizer from a paper
#
# New optimizers are published every year. To try one in PyTorch, you subclass `Optimizer` and
# write the whole of `step` yourself. Do that now for *Lion* (Chen and others, 2023). It keeps just
# one moving average, $m$, which starts at zero. Papers write $m_{t-1}$ for its value before step
# $t$, and $m_t$ for its value afterwards. $c_t$ is a temporary value, and $\lambda$ is the weight
# decay. Step $t$ is
#
# $$c_t = \beta_1 m_{t-1} + (1 - \beta_1)\,g_t$$
#
# $$w_t = w_{t-1} - \mathrm{lr}\,\bigl(\mathrm{sign}(c_t) + \lambda\,w_{t-1}\bigr)$$
#
# $$m_t = \beta_2 m_{t-1} + (1 - \beta_2)\,g_t$$
#
# The sign of a number is 1, -1 or 0. So, apart from the decay, every element moves by exactly
# `lr`. Adam gets a similar effect by dividing, but needs a second average to do it.
#
# For example, let $\beta_1 = 0.9$, $\beta_2 = 0.99$, lr = 0.1 and $\lambda = 0$. A weight of 1 has
# $m = 2$, and gets a gradient of -8. Then $c = 1$, so the weight becomes 0.9, and $m$ becomes 1.9.
#
# This time you work on tensors, as you would in PyTorch. Here is what you need:
#
# - `self.param_groups` is the list of groups. Each has the keys `"params"`, `"lr"`, `"betas"` and
#   `"weight_decay"`. As before, skip a parameter that has no gradient.
# - `self.state[parameter]` is that parameter's dict, which is empty at first. Keep $m$ there,
#   under any name, so that it is saved when the optimizer is.
# - `zeros_like(x)` makes a tensor of zeros, and `x.sign()` gives the signs. `-=` changes a tensor
#   in place.
# - The update is not part of the model, so it must run under `no_grad()`.
#
# The two given lines in `step` deal with a `closure`, an optional function that computes the loss.
# PyTorch's optimizers all accept one.

# %%
#| export
from tinytorch._support.tensor.creation import zeros_like


# %% nbgrader={"grade": false, "grade_id": "Lion", "locked": false, "schema_version": 3, "solution": true}
#| export
class Lion(Optimizer):
    """An optimizer that moves every weight by `lr`, against the sign of its recent gradients."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Update each parameter that has a `.grad`."""
        loss = closure() if closure else None
        ### BEGIN SOLUTION
        with no_grad():
            for group in self.param_groups:
                beta1, beta2 = group["betas"]
                for parameter in group["params"]:
                    if parameter.grad is None:
                        continue
                    grad, state = parameter.grad, self.state[parameter]
                    average = state["exp_avg"] if state else zeros_like(parameter)
                    # The direction and the new average both start from the old average.
                    direction = (beta1 * average + (1 - beta1) * grad).sign()
                    parameter -= group["lr"] * (direction + group["weight_decay"] * parameter)
                    state["exp_avg"] = beta2 * average + (1 - beta2) * grad
        ### END SOLUTION
        return loss


# %% nbgrader={"grade": true, "grade_id": "Lion-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
weight, idle = Parameter([1, 1, 1]), Parameter([5])
lion = Lion([idle, weight], lr=0.25, betas=(0.5, 0.75))
weight.grad = Tensor([8, 8, 0])
lion.step()
expect(weight, [0.75, 0.75, 1], hint="This is the weight after one step. Change it in place.")
weight.grad = Tensor([-1, -3, 0])
lion.step()
expect(weight, [0.5, 1, 1], hint="This is after two steps. Between them, m should be (2, 2, 0).")
expect(idle, [5], hint="A parameter with no gradient must not change.")

# %% [markdown]
# ## Use it: the race
#
# Back to the valley, with 25 steps for each optimizer. Look at the three calls in the loop:
# `zero_grad`, `backward` and `step`. You will find them, in that order, in nearly every PyTorch
# program.


# %%
def path_of(kind: Callable[..., Optimizer], **settings: Any) -> list[Array]:
    point = Parameter([-9, 2])
    optimizer, path = kind([point], **settings), [point.numpy().copy()]
    for _ in range(25):
        optimizer.zero_grad()
        valley(point[0], point[1]).backward()
        optimizer.step()
        path.append(point.numpy().copy())
    return path


draw_paths(
    valley,
    {
        "SGD": path_of(SGD, lr=0.2),
        "with momentum": path_of(SGD, lr=0.2, momentum=0.8),
        "with Nesterov": path_of(SGD, lr=0.2, momentum=0.8, nesterov=True),
        "Adam": path_of(Adam, lr=0.4),
    },
)

# %% [markdown]
# At the same learning rate, momentum reaches the bottom while plain SGD is not yet halfway.
# Nesterov momentum gets there with less swinging. Adam sets off diagonally, because it moves both
# parameters at the same speed, however different their gradients are.

# %% [markdown]
# **Written question.** Send your Lion down the valley too. In a new cell,
# `np.diff(path_of(Lion, lr=0.4), axis=0)` gives the move that it makes at each step. Report its
# first and last moves, and those of SGD with `lr=0.2`. Why do SGD's moves shrink when Lion's do
# not? What would you change so that Lion could come to rest at the bottom?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-lion-in-the-valley", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Lion moves each parameter by 0.4, one way or the other, in its last step as in its first. SGD's
# first move is (0.18, -0.8), and its last is about (0.11, 0). SGD's move is proportional to the
# gradient, which shrinks as the bottom comes nearer. Lion keeps only the sign, so a tiny gradient
# moves it as far as a large one, and it keeps stepping over the bottom. To come to rest, its
# learning rate must be lowered towards 0 as training goes on.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports moves of 0.4 for Lion and shrinking ones for SGD, and explains that the sign
#   discards the gradient's size.
# - 1 point: proposes to lower the learning rate during training. A smaller constant rate earns the
#   point only if the answer says that Lion would still jump about, by less.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Now the digit reader. The last entry shows what parameter groups are for: it is usual to decay
# the weight matrices, but not the biases.

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import split_digits
from tinytorch.core.activations import ReLU
from tinytorch.core.layers import Linear, Sequential
from tinytorch.core.losses import cross_entropy
from tinytorch.core.tensor import manual_seed

train_images, train_labels = split_digits()[0]
images = Tensor(train_images).flatten(1)
contenders: dict[str, Callable[[list[Any]], Optimizer]] = {
    "SGD": lambda params: SGD(params, lr=0.1),
    "with momentum": lambda params: SGD(params, lr=0.1, momentum=0.9),
    "Adam": lambda params: Adam(params, lr=0.01),
    "Lion": lambda params: Lion(params, lr=0.002),
    "AdamW, with strong decay": lambda params: AdamW(
        [
            {"params": [p for p in params if p.ndim == 2], "weight_decay": 1.0},
            {"params": [p for p in params if p.ndim == 1], "weight_decay": 0},
        ],
        lr=0.01,
    ),
}
plt.figure(figsize=(7, 3.2))
for name, make in contenders.items():
    manual_seed(0)
    model = Sequential(Linear(64, 64), ReLU(), Linear(64, 10))
    optimizer, curve = make(model.parameters()), []
    for _ in range(200):
        optimizer.zero_grad()
        loss = cross_entropy(model(images), train_labels)
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    plt.semilogy(curve, label=name)
plt.xlabel("step")
plt.ylabel("training loss")
plt.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()

# %% [markdown]
# AdamW keeps up with Adam at first, and then the pull towards zero stops its loss from falling as
# far. That is the purpose of weight decay. The lowest possible loss on the training set is not the
# goal, as the next lesson will show.
#
# Do not read this plot as a ranking. Each optimizer has a different best learning rate, and a fair
# comparison would search for each one.
#
# ## Optimise: what does the state cost?
#
# The parameter below takes 16 MB. Predict how much memory each optimizer's state takes after the
# first step. Then rank the optimizers by the time of a step.

# %%
from tinytorch.utils.profiler import trace_memory, typical_time

big = Parameter(np.ones(2**22))
big.grad = Tensor(np.ones(2**22))
for name, optimizer in {
    "SGD": SGD([big]),
    "with momentum": SGD([big], momentum=0.9),
    "Adam": Adam([big]),
}.items():
    kept = trace_memory(optimizer.step)[1]
    print(
        f"{name:22} keeps {kept:2.0f} MB, and takes {typical_time(optimizer.step) * 1000:5.1f} ms"
    )

whole = (
    big.detach().numpy(),
    big.grad.numpy(),
    np.zeros_like(big.numpy()),
    np.zeros_like(big.numpy()),
)
unblocked = typical_time(lambda: adam_step(*whole, 1, 1e-3, 0.9, 0.999, 1e-8))
print(f"{'Adam, not in blocks':35} takes {unblocked * 1000:5.1f} ms")

# %% [markdown]
# Plain SGD keeps nothing, momentum keeps one array of the parameter's size, and Adam keeps two.
# Counting the parameter and its gradient, training with Adam needs four float32 numbers for each
# one in the model. That is 16 GB for a billion parameters, before any saved tensors.
#
# The last line shows why the given code works in blocks. Your Adam step makes about a dozen passes
# over its arrays, one for each NumPy operation. A processor keeps the last megabyte or so that it
# used in a small, fast memory, called its *cache*. A block is a quarter of a megabyte, so it is
# still there when the next pass needs it, but a 16 MB array has to be fetched again each time. So
# the blocked step is usually the faster one. If your processor's cache is very large, or the
# machine is busy, you may see little difference.
#
# ## In PyTorch
#
# `torch.optim.SGD`, `Adam` and `AdamW` have the same formulas and defaults as yours, and the same
# `param_groups` and `state`. In `state_dict()`, the velocity is called `momentum_buffer`, and
# Adam's two moments are `exp_avg` and `exp_avg_sq`. With `fused=True`, PyTorch's Adam does the
# whole update in a single pass.
#
# You will also meet `torch.optim.RMSprop`, which came before Adam. It divides by the square root
# of the second moment too, but by default has no first moment, and it has no bias correction.
# Your library's `optim` has it too, with Adagrad and others, all made of the functions that you wrote.
#
# ## What to remember
#
# - The learning rate is the most important hyperparameter. If it is too small, training crawls. If
#   it is too large, training diverges.
# - Momentum adds up recent gradients, so that bounces cancel and steady progress builds up.
# - Adam divides by each element's typical gradient size, so every element moves by about `lr`.
# - AdamW applies weight decay directly to the weights, so that the division does not weaken it.
# - An optimizer's state takes memory. Adam's is twice the size of the model.

# %% [markdown]
# ## To think over
#
# **1.** On the loss $y^2$, one step of gradient descent multiplies $y$ by $1 - 2\,\mathrm{lr}$.
# Which learning rate reaches the bottom in one step? Above which rate does it diverge? Compare
# with the first plot of the valley.
#
# <details><summary>Answer</summary>
#
# With lr = 0.5 the factor is 0, so one step is enough. Above 0.5 the factor is negative, and $y$
# bounces from side to side. Above 1 the factor is below -1, so each bounce is larger than the
# last. That is why 0.9 worked in the valley and 1.02 did not.
#
# </details>
#
# **2.** Multiply a loss by 1,000. What happens to the steps of SGD, and to those of Adam?
#
# <details><summary>Answer</summary>
#
# Every gradient becomes 1,000 times as large. So do SGD's steps, just as if you had multiplied the
# learning rate by 1,000. In Adam, $\hat m$ and $\sqrt{\hat v}$ both grow by the same factor, which
# cancels. Its steps stay the same, apart from the tiny effect of $\varepsilon$.
#
# </details>
#
# **3.** Without bias correction, would Adam's first step be too large or too small?
#
# <details><summary>Answer</summary>
#
# Too large. Both averages are too small, but the one that we divide by is further off. After one
# step, $m = 0.1\,g$ and $\sqrt{v} = \sqrt{0.001}\,|g| = 0.0316\,|g|$. So the direction would have
# a size of 3.16 instead of 1.
#
# </details>
#
# To read: Kingma and Ba, *Adam: A Method for Stochastic Optimization* (2015); Loshchilov and
# Hutter, *Decoupled Weight Decay Regularization* (2019).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 06`.)
#
# Then your library is ready for two milestones. Run `tito milestone run perceptron` and
# `tito milestone run xor` in a terminal, or in a cell with `!` in front.

# %%
import tito

tito.test()
