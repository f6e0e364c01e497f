"""What programs do with modules, beyond PyTorch's own samples: hooks, containers and options."""

import copy
import math
from collections import OrderedDict
from importlib import import_module

import numpy as np
import pytest

from tests.parity.compare import compare, normal
from tests.parity.test_creation import assert_same_distribution

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def filled(lib, model):
    """In float64, and with the same state in both libraries."""
    state = model.double().state_dict()
    drawn = {key: normal(*x.shape, seed=at) / 2 for at, (key, x) in enumerate(state.items())}
    model.load_state_dict({key: lib.tensor(values) for key, values in drawn.items()})
    return model


def network(lib):
    nn = lib.nn
    return filled(lib, nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))


def gradients(model):
    return {name: each.grad for name, each in model.named_parameters()}


def test_forward_hooks_run_in_order_and_may_replace_what_they_see():
    def program(lib, x):
        model, seen = network(lib), []
        model[0].register_forward_pre_hook(lambda _, args: args[0] * 2)
        model[0].register_forward_pre_hook(lambda _, args: (args[0] + 1,), prepend=True)
        model[1].register_forward_pre_hook(lambda _, a, k: ((-a[0],), k), with_kwargs=True)
        model[2].register_forward_hook(lambda _, a, k, out: out * 3, with_kwargs=True)
        once = model.register_forward_hook(lambda *_: (seen.append(0), once.remove())[1])
        with model[1].register_forward_hook(lambda _, args, out: seen.append([*args, out])):
            first = model(x)
        twin = copy.deepcopy(model)
        model[2]._forward_hooks.clear()
        return first, model(x), twin(x), seen

    compare(program, normal(5, 3))


@pytest.mark.parametrize("needs_gradient", [True, False])
def test_backward_hooks_see_and_replace_gradients(needs_gradient):
    def program(lib, x):
        model, seen = network(lib), []
        for layer in model:
            layer.register_full_backward_hook(lambda _, *grads: seen.append(grads))
        model[1].register_full_backward_hook(lambda _, grads, out: (grads[0].clamp(min=0),))
        model[2].register_full_backward_pre_hook(lambda _, grads: (grads[0] * 2,))
        model(x.requires_grad_(needs_gradient)).square().sum().backward()
        return seen, x.grad, gradients(model)

    compare(program, normal(5, 3))


def test_a_backward_hook_on_several_inputs_and_outputs():
    def program(lib, a, b):
        class Mixer(lib.nn.Module):
            def forward(self, a, factor, b):
                return a * factor, "text", a.sum() * b

        mixer, seen = Mixer(), []
        mixer.register_full_backward_hook(lambda _, *grads: seen.append(grads))
        first, _, second = mixer(a.requires_grad_(), 3, b.requires_grad_())
        (first.sum() + second.square().sum()).backward()
        return seen, a.grad, b.grad

    compare(program, normal(2, 3), normal(4))


def test_the_older_backward_hook_as_grad_cam_uses_it():
    def program(lib, x):
        model, seen = network(lib), []
        model[1] = lib.nn.ReLU(inplace=True)
        model[0].register_backward_hook(lambda _, __, grads: seen.append(grads[0]))
        model[1].register_backward_hook(lambda _, grads, __: (grads[0].clamp(min=0),))
        model(x).sum().backward()
        return seen, gradients(model)

    compare(program, normal(5, 3))


def test_containers_and_the_dicts_of_parts():
    def program(lib):
        nn = lib.nn
        model = nn.Module()
        model.sizes = nn.ParameterList([lib.ones(2), nn.Parameter(lib.zeros(1))])
        model.sizes.append(lib.ones(3))
        model.named = nn.ParameterDict({"b": lib.ones(1), "a": nn.Parameter(lib.ones(2))})
        model.chain = nn.Sequential(OrderedDict(first=nn.PReLU(), second=nn.Identity(5, a=1)))
        model.blocks = nn.ModuleList(None)
        model.blocks += [nn.PReLU(1), nn.PReLU(2), nn.PReLU(3)]
        model.blocks.insert(1, nn.PReLU(4))
        del model.blocks[0]
        model.heads = nn.ModuleDict({"x": model.blocks.pop(-1), "y": model.blocks[0]})
        model.chain._modules["second"] = nn.PReLU(5)
        model.register_buffer("scratch", lib.ones(1), persistent=False)
        model.register_parameter("absent", None)
        model.own = nn.Parameter(lib.ones(1))
        return {
            "state": dict(model.state_dict(prefix="net.")),
            "parts": [list(x) for x in (model._modules, model._parameters, model._buffers)],
            "own": [name for name, _ in model.named_parameters("p", recurse=False)],
            "all": [name for name, _ in model.named_parameters(remove_duplicate=False)],
            "modules": [name for name, _ in model.named_modules(prefix="m")],
            "first": [next(x)[0] for x in (model.named_children(), model.named_buffers())],
            "found": [model.get_submodule("chain.second").weight, model.get_parameter("named.a")],
            "joined": len(model.chain + model.chain[:1]),
            "has": ["x" in model.heads, "z" in model.heads, "a" in model.named],
        }

    compare(program)


LAYERS = {
    "Linear": (3, 2), "Bilinear": (3, 2, 4), "Embedding": (5, 3), "EmbeddingBag": (5, 3),
    "Conv2d": (2, 3, 1), "BatchNorm2d": (3,), "LayerNorm": (3,), "PReLU": (),
    "MultiheadAttention": (4, 2), "Transformer": (4, 2, 1, 1, 8),
}  # fmt: skip


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_takes_a_device_and_a_dtype(name):
    def program(lib):
        layer = getattr(lib.nn, name)(*LAYERS[name], device="cpu", dtype=lib.float64)
        return {key: x.dtype for key, x in layer.state_dict().items()}

    compare(program)


def test_a_subclass_starts_with_its_own_reset_parameters():
    def program(lib):
        class Ones(lib.nn.Linear):
            def reset_parameters(self):
                super().reset_parameters()
                lib.nn.init.ones_(self.weight)

        return Ones(3, 2, bias=False).weight

    compare(program)


def again(layer):
    for parameter in layer.parameters():
        parameter.data.fill_(9)
    layer.reset_parameters()
    return layer.weight


DRAWN = {
    "Linear": lambda lib: again(lib.nn.Linear(100, 400)),
    "Embedding": lambda lib: again(lib.nn.Embedding(400, 100)),
    "Bilinear": lambda lib: lib.nn.Bilinear(50, 20, 40).weight,
    "attention": lambda lib: lib.nn.MultiheadAttention(120, 2).in_proj_weight,
    "Transformer": lambda lib: (
        lib.nn.Transformer(100, 2, 1, 0, 400).encoder.layers[0].linear1.weight
    ),
    "trunc_normal_": lambda lib: lib.nn.init.trunc_normal_(lib.zeros(40000), 1, 2, -0.5, 2),
    "orthogonal_": lambda lib: lib.nn.init.orthogonal_(lib.zeros(100, 20, 20), 2),
    "gumbel": lambda lib: lib.nn.functional.gumbel_softmax(lib.eye(2).repeat(10000, 1), 0.5),
}


@pytest.mark.parametrize("name", DRAWN)
def test_random_values_have_the_same_distribution(name):
    assert_same_distribution(DRAWN[name])


@pytest.mark.parametrize(
    "name, shape",
    [
        ("Dropout1d", (40, 3)), ("Dropout1d", (8, 5, 3)), ("Dropout2d", (8, 5, 3)),
        ("Dropout2d", (8, 5, 3, 2)), ("Dropout3d", (40, 2, 3, 2)), ("Dropout3d", (8, 5, 2, 3, 2)),
    ],
)  # fmt: skip
def test_a_dropout_gives_the_same_two_values_along_the_same_dimensions(name, shape):
    def program(lib, x):
        lib.manual_seed(0)
        layer = getattr(lib.nn, name)(0.4)
        y = layer(x)
        varies = [bool((y.amax(dim) != y.amin(dim)).any()) for dim in range(x.ndim)]
        return y.min(), y.max(), varies, layer.eval()(x)

    compare(program, np.ones(shape))


@pytest.mark.parametrize("size_average", [None, True, False])
@pytest.mark.parametrize("reduce", [None, True, False])
def test_the_older_way_to_choose_a_reduction(size_average, reduce):
    def program(lib, x, y):
        old, labels = {"size_average": size_average, "reduce": reduce}, y.argmax(1)
        layers = [lib.nn.MSELoss, lib.nn.SmoothL1Loss, lib.nn.BCEWithLogitsLoss, lib.nn.KLDivLoss]
        functional = lib.nn.functional.nll_loss(x, labels, **old)
        return [functional, lib.nn.CrossEntropyLoss(**old)(x, labels)] + [
            layer(**old)(x, y.abs()) for layer in layers
        ]

    compare(program, normal(4, 3), normal(4, 3, seed=1))


@pytest.mark.parametrize("norm", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize("kind", ["Conv2d", "ConvTranspose2d"])
def test_a_weight_that_is_computed_before_each_call(norm, kind):
    def program(lib, x):
        layer = filled(lib, getattr(lib.nn.utils, norm)(getattr(lib.nn, kind)(2, 3, 2)))
        (layer(x).square().sum() + layer(2 * x).sum()).backward()
        return layer.eval()(x), gradients(layer), dict(layer.state_dict())

    compare(program, normal(1, 2, 3, 3))


def test_weight_norm_can_be_removed_and_parameters_become_a_vector():
    def program(lib, x):
        utils, model = lib.nn.utils, network(lib)
        utils.weight_norm(model[0])
        utils.vector_to_parameters(
            utils.parameters_to_vector(model.parameters()) * 2, model.parameters()
        )
        utils.remove_weight_norm(model[0])
        return model(x), dict(model.state_dict())

    compare(program, normal(5, 3))


def test_pretrained_embeddings():
    def program(lib, table):
        ids = lib.tensor([[0, 2, 2], [1, 0, 3]])
        frozen = lib.nn.Embedding.from_pretrained(table.clone(), padding_idx=0, max_norm=1.5)
        bags = lib.nn.EmbeddingBag.from_pretrained(table, freeze=False, mode="max", padding_idx=3)
        bags(ids).sum().backward()
        return frozen(ids), frozen.weight, frozen.weight.requires_grad, bags.weight.grad

    compare(program, normal(4, 3))


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("need_weights", [True, False])
def test_attention_with_other_widths_and_float_masks(batch_first, need_weights):
    def program(lib, q, k, v, added):
        layer = lib.nn.MultiheadAttention(4, 2, kdim=5, vdim=6, batch_first=batch_first)
        q, k, v = (x if batch_first else x.transpose(0, 1) for x in (q, k, v))
        padding = lib.tensor([[0, 0, 0, -math.inf], [0, 0, 0, 0]]).double()
        results = filled(lib, layer)(q, k, v, padding, need_weights, added, False)
        return [x for x in results if x is not None]

    compare(
        program, normal(2, 3, 4), normal(2, 4, 5), normal(2, 4, 6), normal(4, 3, 4), derivatives=1
    )


def test_a_transformer_with_a_causal_mask_and_padding():
    def program(lib, source, target):
        model = filled(lib, lib.nn.Transformer(4, 2, 2, 2, 8, 0.0, "gelu"))
        causal = model.generate_square_subsequent_mask(3, dtype=lib.float64)
        padding = lib.tensor([[False] * 5, [False] * 3 + [True] * 2])
        return model(
            source, target, tgt_mask=causal, tgt_is_causal=True, src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )  # fmt: skip

    compare(program, normal(5, 2, 4), normal(3, 2, 4), derivatives=1)


def test_checkpoints_with_shared_weights_closures_and_several_outputs():
    def program(lib, x, weight):
        checkpoint = import_module(f"{lib.__name__}.utils.checkpoint").checkpoint
        outside = (x @ weight).sin()

        def block(x, *, power):
            inner = checkpoint(lambda y: y @ weight, x, use_reentrant=False)
            return {"a": (inner * outside) ** power, "b": x.cos().sum(), "c": x.argmax()}

        first = checkpoint(block, outside, power=2, use_reentrant=False)
        return checkpoint(block, first["a"], power=1, use_reentrant=False)["a"] + first["b"]

    compare(program, normal(2, 3), normal(3, 3), derivatives=2)
