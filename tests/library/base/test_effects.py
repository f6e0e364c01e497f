"""Whatever changes a tensor, or draws a random number, does so inside an op that declares it."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.base import storage
from tinytorch.core.tensor import generator
from tinytorch.core.training import CosineSchedule, set_rate
from tinytorch.data.loader import DataLoader, RandomCrop, RandomHorizontalFlip, random_split
from tinytorch.generation.kv_cache import enable_kv_cache, new_cache
from tinytorch.models.llama import Llama
from tinytorch.models.transformer import GPT
from tinytorch.optimization.compression import magnitude_prune, measure_sparsity


class Draws(torch.Hook):
    """Fails if the generator moves anywhere but inside a random op."""

    def __init__(self):
        self.state, self.count = torch.get_rng_state(), 0

    def around(self, op, inputs, attrs, proceed):
        assert torch.get_rng_state() == self.state, f"a draw before {op} was in no op"
        results = proceed(op, inputs, attrs)
        if op.is_random:
            self.state, self.count = torch.get_rng_state(), self.count + 1
        assert torch.get_rng_state() == self.state, f"{op} draws, and does not say so"
        return results


IMAGES = torch.ones(4, 1, 5, 5)
DRAWS = {
    "rand": lambda: torch.rand(2, 3),
    "randn": lambda: torch.randn(2, requires_grad=True),
    "randint": lambda: torch.randint(5, (3,)),
    "randperm": lambda: torch.randperm(5),
    "rand_like": lambda: torch.rand_like(IMAGES),
    "randn_like": lambda: torch.randn_like(IMAGES),
    "randint_like": lambda: torch.randint_like(IMAGES, 3),
    "multinomial": lambda: torch.multinomial(torch.ones(2, 4), 2),
    "normal_": lambda: torch.zeros(3).normal_(),
    "uniform_": lambda: torch.zeros(3).uniform_(),
    "init": lambda: nn.init.kaiming_normal_(nn.Parameter(torch.zeros(2, 3))),
    "dropout": lambda: nn.functional.dropout(IMAGES),
    "Linear": lambda: nn.Linear(2, 3),
    "Conv2d": lambda: nn.Conv2d(1, 2, 3),
    "Embedding": lambda: nn.Embedding(4, 2, padding_idx=0),
    "GPT": lambda: GPT(7, 4, 1, 2, 8).generate([[1]], 2, top_k=3),
    "Llama": lambda: Llama(7, 4, 1, 2, hidden_dim=8, max_seq_len=8).generate([[1]], 2),
    "loader": lambda: list(DataLoader(IMAGES, 2, shuffle=True)),
    "random_split": lambda: random_split(IMAGES, [1, 3]),
    "flip": lambda: RandomHorizontalFlip()(IMAGES[0]),
    "crop": lambda: RandomCrop(3)(IMAGES[0]),
}


@pytest.mark.parametrize("name", DRAWS)
def test_every_draw_is_an_op_that_says_so(name):
    with Draws() as draws:
        DRAWS[name]()
    assert draws.count and torch.get_rng_state() == draws.state


def test_a_seed_gives_the_generators_own_numbers():
    torch.manual_seed(3)
    ours = [torch.rand(3), torch.randn(3), torch.zeros(3).normal_(1, 2), nn.Linear(4, 1).bias]
    torch.manual_seed(3)
    theirs = [
        generator.random(3, np.float32),
        generator.standard_normal(3, np.float32),
        generator.normal(1, 2, 3),
        generator.uniform(-0.5, 0.5, 5)[4:],
    ]
    assert [x.tolist() for x in ours] == [x.astype(np.float32).tolist() for x in theirs]


class Audit(Draws):
    """Fails if a watched tensor changes anywhere but inside an op that says that it writes it."""

    def __init__(self, watched):
        super().__init__()
        self.watched, self.calls, self.written, self.before = watched, [], set(), {}
        self.compare()

    def compare(self, op=None, writes=()):
        for name, tensor in self.watched().items():
            array = tensor._array
            old, values = self.before.get(name, (None, None))
            if old is not None and "grad" not in name:
                assert old is array, f"{name} was given other memory"
            if old is array and not np.array_equal(values, array):
                assert any(np.shares_memory(array, x) for x in writes), f"{name} changed, at {op}"
                self.written.add(name)
            self.before[name] = array, array.copy()

    def around(self, op, inputs, attrs, proceed):
        self.compare()
        results = super().around(op, inputs, attrs, proceed)
        self.compare(op, [inputs[position] for position in op.writes])
        self.calls.append((op, op.writes, attrs, [(x.shape, x.dtype) for x in inputs]))
        return results

    def value_read(self, array):
        assert array.dtype.kind == "i", "Python looked at a value, which only a check of labels may"

    def __exit__(self, *exception):
        super().__exit__(*exception)
        if exception[0] is None:
            self.compare()
            assert torch.get_rng_state() == self.state


def everything_in(model, optimizer):
    tensors = dict([*model.named_parameters(), *model.named_buffers()])
    for name, parameter in model.named_parameters():
        tensors |= {f"{name}.{key}": value for key, value in optimizer.state[parameter].items()}
        if parameter.grad is not None:
            tensors[f"{name}.grad"] = parameter.grad
    return tensors


OPTIMIZERS = {
    "Adam": lambda parameters: torch.optim.Adam(parameters, weight_decay=0.1),
    "AdamW": torch.optim.AdamW,
    "SGD": torch.optim.SGD,
    "momentum": lambda parameters: torch.optim.SGD(parameters, momentum=0.9, nesterov=True),
    "amsgrad": lambda parameters: torch.optim.Adam(parameters, amsgrad=True, maximize=True),
    "NAdam": torch.optim.NAdam,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_training_steps_declare_their_effects_and_differ_only_in_inputs(kind, dtype):
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.Sigmoid(), nn.Dropout(0.3)),
        *(nn.BatchNorm1d(8, momentum=None), nn.Linear(8, 3)),
    ).to(dtype)
    optimizer = OPTIMIZERS[kind](magnitude_prune(model, 0.5).parameters())
    schedule, group = CosineSchedule(0.1, 0.01, 5), optimizer.param_groups[0]

    def step(number, max_norm):
        set_rate(optimizer, schedule.get_lr(number))
        if "betas" in group:
            group["betas"] = 0.9 - number / 10, 0.99
        elif group["momentum"]:
            group["momentum"] = 0.9 - number / 10
        optimizer.zero_grad(set_to_none=False)
        outputs = model(torch.randn(16, 6, dtype=dtype))
        nn.functional.cross_entropy(outputs, torch.randint(3, (16,))).backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        nn.utils.clip_grad_value_(model.parameters(), max_norm / 10)
        optimizer.step()
        return norm

    step(0, 1)  # which makes the gradients and the optimizer's buffers
    audits, norms = [], []
    for number, max_norm in [(1, 0.2), (2, 100)]:
        with Audit(lambda: everything_in(model, optimizer)) as audit:
            norms.append(step(number, max_norm))
        assert audit.written == everything_in(model, optimizer).keys() and audit.count == 3
        audits.append(audit)
    assert norms[0] > 0.2 and norms[1] < 100, "one step is clipped, and the other is not"
    assert audits[0].calls == audits[1].calls
    assert measure_sparsity(model) == 0.5


def test_loading_and_pruning_declare_their_writes():
    model, other = (nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)) for _ in range(2))
    other(torch.randn(5, 3))
    audit = Audit(lambda: dict([*model.named_parameters(), *model.named_buffers()]))
    audit.value_read = lambda array: None
    with audit:
        model.load_state_dict(other.state_dict())
        magnitude_prune(model, 0.5)
    assert audit.written == other.state_dict().keys() - {"1.weight", "1.bias"}


def test_a_cache_declares_its_writes_and_takes_its_position_as_an_input():
    model = GPT(7, 4, 2, 2, 8).eval()
    cache, appends = new_cache(model), []
    stores = {f"store {n}": store for n, store in enumerate(cache.keys + cache.values)}
    for token in (1, 2):
        with torch.no_grad(), Audit(lambda: stores) as audit:
            model([[token]], cache)
        assert len(audit.written) == 4
        appends.append([call for call in audit.calls if call[1]])
    assert appends[0] == appends[1] and len(appends[0]) == 4


def test_decoding_does_not_search_the_weights_for_writes(monkeypatch):
    tokens = enable_kv_cache(GPT(7, 4, 2, 2, 8)).stream([[1]], 4)
    next(tokens)
    monkeypatch.setattr(storage, "changed_since", None)
    assert len(list(tokens)) == 3


@pytest.mark.parametrize("count", [3, 3.0, torch.tensor(3.0)])
def test_adam_counts_in_a_tensor_and_saves_a_number(count):
    weight = nn.Parameter(torch.ones(2))
    weight.grad, optimizer = torch.ones(2), torch.optim.Adam([weight])
    optimizer.step()
    saved = optimizer.state_dict()
    optimizer.load_state_dict(saved | {"state": {0: saved["state"][0] | {"step": count}}})
    optimizer.step()
    counts = [each["state"][0]["step"] for each in (saved, optimizer.state_dict())]
    assert counts == [1, 4] and {type(each) for each in counts} == {int}


def test_zero_grad_can_keep_the_memory():
    weight = nn.Parameter(torch.ones(2))
    (weight * weight).sum().backward(create_graph=True)
    memory = weight.grad.detach()
    torch.optim.SGD([weight]).zero_grad(set_to_none=False)
    assert memory.tolist() == weight.grad.tolist() == [0, 0] and not weight.grad.requires_grad
