"""Lines that training scripts often have around the model itself."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.utils import tensorboard

SAMPLES = Path(__file__).parents[1] / "samples"


@dataclass
class Sizes:
    width: int
    depth: int = 2


def test_settings_saved_beside_the_weights_come_back_with_their_attributes(tmp_path):
    torch.save({"args": Namespace(lr=0.5, sizes=Sizes(8)), "w": torch.ones(2)}, tmp_path / "file")
    for path in (tmp_path / "file", SAMPLES / "saved-2.safetensors"):
        saved = torch.load(path)
        assert saved["args"] == Namespace(lr=0.5, sizes=Namespace(width=8, depth=2))
        assert saved["w"].tolist() == [1, 1]
    torch.save({"lr": 0.5}, tmp_path / "plain")
    assert rb"\"format\": 1" in (tmp_path / "plain").read_bytes()


def test_settings_cannot_carry_code(tmp_path):
    for code in (Sizes, nn.ReLU()):
        with pytest.raises(TypeError, match=r"at args\.part"):
            torch.save({"args": SimpleNamespace(part=code)}, tmp_path / "file")


def test_a_model_takes_a_memory_format():
    model = nn.Linear(2, 1)
    assert model.to(torch.float64, memory_format=torch.channels_last).bias.dtype == torch.float64
    with pytest.raises(TypeError, match="not 'last'"):
        model.to(memory_format="last")


def test_a_histogram_of_activations_has_heights_and_edges():
    x = torch.tensor([[0.0, 1.0], [1.5, 4.0]], requires_grad=True)
    heights, edges = torch.histogram(x, 2, density=True)
    assert heights.tolist() == [0.375, 0.125] and edges.tolist() == [0, 2, 4]
    assert x.histogram(2, range=(0, 2)).hist.tolist() == [1, 2]
    assert x.histogram(torch.tensor([0.0, 0.5, 4.0])).hist.tolist() == [1, 3]


@pytest.mark.filterwarnings("ignore:logging to")
@pytest.mark.parametrize("installed", [False, True])
def test_asking_for_a_models_diagram_warns_and_goes_on(installed, tmp_path, monkeypatch):
    package = SimpleNamespace(SummaryWriter=lambda *_: SimpleNamespace())
    monkeypatch.setattr(tensorboard, "find_spec", lambda name: installed)
    monkeypatch.setattr(tensorboard, "import_module", lambda name: package)
    writer = tensorboard.SummaryWriter(tmp_path)
    with pytest.warns(UserWarning, match="draws nothing"):
        writer.add_graph(nn.Linear(2, 1), torch.ones(2))


def test_lines_from_old_tutorials_are_told_what_to_write():
    with pytest.raises(IndexError, match=r"\.item\(\)"):
        torch.ones(2).sum().data[0]
    with pytest.raises(ValueError, match=r"leave out any \.cuda\(\)"):
        nn.Linear(2, 1).cuda()
