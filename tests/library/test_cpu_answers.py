"""What PyTorch programs ask about devices, and the namespaces that they only import."""

import copy
import pkgutil

import pytest

import tinytorch as torch
from tinytorch import nn


def test_there_is_no_gpu_of_any_kind():
    for kind in (torch.cuda, torch.mps, torch.xpu, torch.accelerator):
        assert not kind.is_available() and kind.device_count() == 0
    assert not torch.backends.mps.is_available() and not torch.backends.cudnn.is_available()
    assert torch.accelerator.current_accelerator() is None and torch.version.cuda is None
    assert not torch.distributed.is_available() and not torch.distributed.is_initialized()


def test_any_device_can_be_named_and_only_the_cpu_used():
    gpu, x = torch.device("cuda", 1), torch.ones(1)
    assert (gpu.type, gpu.index, copy.deepcopy(gpu)) == ("cuda", 1, "cuda:1") and x.device != gpu
    with torch.device("cpu") as cpu:
        assert isinstance(x.device, torch.device) and x.device == cpu == torch.get_default_device()
    for use in (x.to, torch.set_default_device, torch.device.__enter__):
        with pytest.raises(ValueError, match="'cpu', not 'cuda:1'"):
            use(gpu)
    with pytest.raises(ValueError, match="'gpu' names no device"):
        torch.device("gpu")


@pytest.mark.parametrize(
    "name",
    [
        "cuda.FloatTensor", "cuda.get_device_name", "distributed.init_process_group", "fx.Tracer",
        "hub.load", "jit.trace", "jit.script", "nn.parallel.DistributedDataParallel", "onnx.export",
        "utils._pytree.tree_map",
    ],
)  # fmt: skip
def test_what_cannot_be_done_raises_only_when_it_is_used(name):
    found = pkgutil.resolve_name(f"tinytorch.{name}")
    with pytest.raises(NotImplementedError, match=f"cannot do {name}"):
        found(nn.ReLU())


def test_hints_for_pytorchs_compilers_leave_a_function_as_it_is():
    def double(x):
        return x * 2

    marks = torch.jit.script, torch.jit.unused, torch.jit.ignore(drop=True), torch.fx.wrap
    for mark in (*marks, torch.compiler.disable(), torch.compile(disable=True)):
        assert mark(double) is double
    compiled = torch.compile(mode="reduce-overhead", fullgraph=True)(double)
    assert compiled.traces == 0 and compiled._function is double
    with pytest.raises(ValueError, match="not 'quick'"):
        torch.compile(double, mode="quick")


def test_grad_mode_is_set_by_a_call_a_block_or_a_decorator():
    for off in (torch.inference_mode, torch.inference_mode(), torch.set_grad_enabled(False)):
        assert not off(torch.is_grad_enabled)()
    assert torch.is_grad_enabled()
    with torch.set_grad_enabled(False):
        assert not torch.is_grad_enabled()
        torch.set_grad_enabled(True)
        assert torch.is_grad_enabled()
        with torch.inference_mode():
            assert not torch.is_grad_enabled()
    assert torch.is_grad_enabled()


def test_autocast_says_that_it_is_off():
    with pytest.warns(UserWarning, match="switched off"), torch.autocast("cpu", torch.float16):
        assert (torch.eye(2) @ torch.eye(2)).dtype == torch.float32


def test_a_scaler_skips_a_step_that_overflows_and_is_off_for_a_gpu():
    weight = nn.Parameter(torch.ones(1))
    optimizer = torch.optim.SGD([weight], lr=1)

    def step(scaler, slope):
        optimizer.zero_grad()
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        return weight.item(), scaler.get_scale()

    scaler = torch.GradScaler("cpu", init_scale=8, growth_interval=2)
    assert [step(scaler, x) for x in (2, float("inf"), 1, 1)] == [
        (-1, 8),
        (-1, 4),
        (-2, 4),
        (-3, 8),
    ]
    assert step(torch.cuda.amp.GradScaler(), 1) == (-4, 1)


def test_data_parallel_calls_its_module_and_prefixes_its_keys():
    model = nn.DataParallel(nn.Linear(2, 1))
    assert torch.equal(model(torch.ones(3, 2)), model.module(torch.ones(3, 2)))
    assert list(model.state_dict()) == ["module.weight", "module.bias"]


def test_fork_rng_puts_the_generator_back():
    with torch.random.fork_rng():
        inside = torch.rand(3)
    assert torch.equal(torch.rand(3), inside)


def test_the_profiler_lists_ops_and_named_blocks():
    with torch.profiler.profile() as profile, torch.profiler.record_function("mine"):
        torch.ones(2).exp()
    table = profile.key_averages().table(sort_by="self_cpu_time_total")
    assert "exp" in table and "in mine" in table


@pytest.mark.parametrize(
    "other, message",
    [
        ([torch.tensor([1, 2.001])], r"at 0, 1 of 2 elements differ; at \(1,\): 2.0 and 2.00"),
        ([torch.tensor([1, 2])], "float32 and int64"),
        ([torch.tensor([[1.0, 2.0]])], r"\(2,\) and \(1, 2\)"),
        ([], "lengths differ"),
    ],
)
def test_assert_close_says_what_differs(other, message):
    torch.testing.assert_close([torch.tensor([1.0, 2.0])], [torch.tensor([1.0, 2.000001])])
    with pytest.raises(AssertionError, match=message):
        torch.testing.assert_close([torch.tensor([1.0, 2.0])], other)


def test_without_tensorboardx_a_writer_keeps_numbers_in_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.utils.tensorboard, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match="tensorboardX"):
        writer = torch.utils.tensorboard.SummaryWriter(tmp_path)
    writer.add_scalars("loss", {"train": torch.tensor([0.5])}, 3)
    assert '"step": 3, "tag": "loss/train", "value": 0.5}' in (tmp_path / "log.jsonl").read_text()
    with pytest.raises(AttributeError, match="add_image.*tensorboardX"):
        writer.add_image("a", None)


def test_a_module_is_compiled_in_place_and_a_copy_has_its_own_weights():
    model = nn.Linear(2, 1)
    model.compile(mode="default")
    twin = copy.deepcopy(model.share_memory())
    twin.bias.data += 1
    assert torch.allclose(twin(torch.ones(2)), model(torch.ones(2)) + 1)
    assert model.forward.traces == 1 and model.bias.is_shared() and not twin.bias.is_shared()


def test_a_subclass_may_pass_device_and_dtype_on_by_position():
    assert nn.Linear(2, 1, True, None, torch.float64).weight.dtype == torch.float64
    with pytest.raises(ValueError, match="not 'cuda'"):
        nn.Linear(2, 1, True, "cuda", None)


def test_a_gradient_is_handed_to_another_model_through_its_private_name():
    weight = nn.Parameter(torch.ones(1))
    weight._grad = torch.ones(1)
    torch.optim.SGD([weight], lr=1).step()
    assert weight.item() == 0


def test_choosing_a_kernel_for_attention_changes_nothing():
    x = torch.rand(1, 2, 3)
    with nn.attention.sdpa_kernel([nn.attention.SDPBackend.FLASH_ATTENTION]):
        inside = nn.functional.scaled_dot_product_attention(x, x, x)
    assert torch.equal(inside, nn.functional.scaled_dot_product_attention(x, x, x))
