"""Whole trajectories, since an error in a buffer or a correction shows only after some steps."""

from importlib import import_module

import pytest

from tests.parity.compare import compare, normal

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.05, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True, "weight_decay": 0.01}),
    ("Adam", {}),
    ("Adam", {"lr": 0.02, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.02, "betas": (0.9, 0.95), "weight_decay": 0.2}),
]
each_optimizer = pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)


def problem(dtype="float64"):
    return [normal(*shape, dtype=dtype) for shape in [(8, 3), (8, 2), (3, 2), (2,), ()]]


def descend(optimizer, steps, x, y, weight, bias, scale):
    path = []
    for step in steps:
        optimizer.zero_grad(set_to_none=step % 10 != 9)
        outputs = (x @ weight + bias).tanh()
        # Without a gradient, scale must keep its value and its own count of steps.
        loss = ((outputs * scale if step % 3 else outputs) - y).square().mean()
        loss.backward()
        optimizer.step()
        path.append([each.detach().clone() for each in (loss, weight, bias, scale)])
    return path


@each_optimizer
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fifty_steps(name, options, dtype):
    def train(lib, x, y, *starts):
        parameters = [lib.nn.Parameter(start) for start in starts]
        return descend(
            getattr(lib.optim, name)(parameters, **options), range(50), x, y, *parameters
        )

    compare(train, *problem(dtype))


@each_optimizer
def test_groups_a_changed_rate_and_a_resumed_state(name, options):
    def train(lib, x, y, *starts):
        weight, bias, scale = parameters = [lib.nn.Parameter(start) for start in starts]

        def make():
            groups = [{"params": [weight]}, {"params": bias, "lr": 0.03, "weight_decay": 0}]
            optimizer = getattr(lib.optim, name)(groups, **options)
            optimizer.add_param_group({"params": [scale], "weight_decay": 0.3})
            return optimizer

        first, second = make(), make()
        path = descend(first, range(20), x, y, *parameters)
        for group in first.param_groups:
            group["lr"] *= 0.5
        state = first.state_dict()
        buffers = {
            number: {key: float(v) if key == "step" else v.clone() for key, v in sorted(s.items())}
            for number, s in sorted(state["state"].items())
        }
        second.load_state_dict(state)
        path += descend(second, range(20, 50), x, y, *parameters)
        return path, buffers, [(group["params"], group["lr"]) for group in state["param_groups"]]

    compare(train, *problem())


def test_a_users_own_optimizer():
    def train(lib, x, y, *starts):
        class SignDescent(lib.optim.Optimizer):
            @lib.no_grad()
            def step(self):
                for group in self.param_groups:
                    for p in (p for p in group["params"] if p.grad is not None):
                        average = self.state[p].setdefault("average", lib.zeros_like(p))
                        p.add_(average.mul_(0.9).add_(p.grad).sign(), alpha=-group["lr"])

        parameters = [lib.nn.Parameter(start) for start in starts]
        return descend(SignDescent(parameters, {"lr": 0.01}), range(50), x, y, *parameters)

    compare(train, *problem())


@pytest.mark.parametrize("max_norm", [0.0, 0.5, 100.0, float("inf")])
@pytest.mark.parametrize("norm_type", [2, 1, 3.5, "inf"])
def test_clip_grad_norm(max_norm, norm_type):
    def clip(lib, *gradients):
        parameters = [lib.nn.Parameter(lib.zeros_like(each)) for each in gradients]
        for parameter, gradient in zip(parameters[1:], gradients[1:]):
            parameter.grad = gradient.clone()
        norm = lib.nn.utils.clip_grad_norm_(iter(parameters), max_norm, norm_type)
        alone = lib.nn.utils.clip_grad_norm_(parameters[1], max_norm / 10, error_if_nonfinite=True)
        return norm, alone, [parameter.grad for parameter in parameters]

    compare(clip, *problem("float32"))


@pytest.mark.parametrize("clip_value", [0, 0.5, float("inf")])
def test_clip_grad_value(clip_value):
    def clip(lib, *gradients):
        parameters = [lib.nn.Parameter(lib.zeros_like(each)) for each in gradients]
        for parameter, gradient in zip(parameters[1:], gradients[1:]):
            parameter.grad = gradient.clone()
        lib.nn.utils.clip_grad_value_(iter(parameters), clip_value)
        return [parameter.grad for parameter in parameters]

    compare(clip, *problem("float32"))


def test_step_hooks():
    def calls(lib):
        hooks, seen = import_module(f"{lib.__name__}.optim.optimizer"), []
        optimizer = lib.optim.Adam([lib.nn.Parameter(lib.ones(2))])

        def note(number):
            return lambda given, args, kwargs: seen.append([number, len(args), len(kwargs)])

        with (
            hooks.register_optimizer_step_post_hook(note(0)),
            optimizer.register_step_post_hook(note(1)),
            optimizer.register_step_pre_hook(note(2)),
            hooks.register_optimizer_step_pre_hook(note(3)),
        ):
            optimizer.step(None)
            optimizer.step(closure=None)
        optimizer.step()
        return lib.tensor(seen)

    compare(calls)
