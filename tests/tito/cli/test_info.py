import subprocess
import sys

import pytest

from tito.build.reference import reference
from tito.course.course import installed_course, open_course
from tito.interactive.command_line import run_line
from tito.util.errors import TitoError
from tito.workspace.create import create_workspace
from tito.workspace.info import Library


@pytest.fixture(scope="module")
def library():
    return Library(installed_course())


@pytest.mark.parametrize(
    "spelling, title",
    [
        ("masked_fill", "Tensor.masked_fill(mask, value) -> Tensor"),
        ("Tensor.masked_fill", "Tensor.masked_fill("),
        ("torch.masked_fill", "Tensor.masked_fill("),
        ("scores.masked_fill(mask, float('-inf'))", "Tensor.masked_fill("),
        ("MaskedFill", "Tensor.masked_fill("),
        ("masked_fill_", "Tensor.masked_fill_("),
        ("x.mT", "Tensor.mT"),
        (".mt", "Tensor.mT"),
        ("help(Tensor.mT)", "Tensor.mT"),
        ("x.view(-1, 3).T", "Tensor.T"),
        ("t", "Tensor.t("),
        (" `softmax()` ", "Tensor.softmax("),
        ("x.shape[0]", "Tensor.shape"),
        ("w.grad", "Tensor.grad"),
        ("autograd.grad", "autograd.grad("),
        ("torch.randn?", "tinytorch.randn("),
        ("torch.float", "tinytorch.float"),
        ("torch.cumprod", "Tensor.cumprod("),
        ("F.relu", "nn.functional.relu("),
        ("torch.nn.functional.relu", "nn.functional.relu("),
        ("nn.relu", "nn.ReLU("),
        ("RELU", "Tensor.relu("),
        ("nn.Linear", "nn.Linear(in_features: int, out_features: int, bias: bool = True)"),
        ("tinytorch.core.layers.Linear", "nn.Linear("),
        ("Linear.forward", "Linear.forward(x: Tensor)"),
        ("Linear.parameters", "Module.parameters(recurse"),
        ("Layer", "nn.Module("),
        ("RandomCrop", "data.loader.RandomCrop("),
        ("transforms.RandomCrop", "vision.transforms.RandomCrop("),
        ("model.eval()", "Module.eval()"),
        ("optimizer.zero_grad", "Optimizer.zero_grad("),
        ("cross entropy loss", "nn.CrossEntropyLoss("),
        ("F", "The module tinytorch.nn.functional"),
    ],
)
def test_a_name_is_found_as_people_type_it(library, spelling, title):
    assert library.describe(spelling).title.startswith(title)


@pytest.mark.parametrize(
    "spelling, advice",
    [
        ("masked_fil", "Did you mean Tensor.masked_fill"),
        ("nn.Conv4d", "Did you mean nn.Conv"),
        ("conv2", "Did you mean nn.Conv"),
        ("F.walk", "Did you mean core.layers.walk"),  # which is not among PyTorch's functions
        ("np.sum", "Did you mean Tensor.sum"),
        ("Linear.weight", "Did you mean nn.Linear"),
        *((x, "lists its names") for x in ("wavelet", "", "()", "..", "((", "z" * 100_000)),
    ],
    ids=lambda text: text[:20],
)
def test_an_unknown_name_gets_the_near_ones(library, spelling, advice):
    with pytest.raises(TitoError) as raised:
        library.describe(spelling)
    assert advice in raised.value.next_step


def test_other_matches_are_listed_by_names_that_find_them(library):
    for spelling in ("softmax", "linear", "Tracer", "around", "forward"):
        others = [name for name, _ in library.describe(spelling).others if " " not in name]
        assert 0 < len(others) <= 8
        for name in others:
            assert library.describe(name).title.partition("(")[0] == name


def test_it_says_who_writes_the_code(library):
    def origin(name):
        return library.describe(name).notes[0]

    assert "built in 01_tensor, in an exercise" in origin("broadcast_shape")
    assert "built in 01_tensor, in a given cell" in origin("Tensor.expand")
    assert "built in 01_tensor, in an exercise" in origin("Tensor.sum")
    assert "is given" in origin("masked_fill") and "is given" in origin("randn")


def test_a_release_has_the_reference_before_anything_is_exported(library, tmp_path):
    course = library.course
    release = create_workspace(course, tmp_path.resolve(), assigned=[course.lesson("02")])
    assert not release.module_path(release.lesson("01")).exists()
    own = Library(release)
    for name in ("masked_fill", "Tensor.sum", "broadcast_shape", "nn.ReLU"):
        assert own.describe(name).body == library.describe(name).body
        assert own.describe(name).notes[0] == library.describe(name).notes[0]
    with pytest.raises(TitoError, match="09_spatial, which is not in this release"):
        own.describe("nn.Conv2d")


def test_it_works_outside_a_workspace_without_importing_the_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "tito", "info", "Tensor.masked_fill"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "    >>> from tinytorch import Tensor\n" in done.stdout
    assert "tinytorch" not in done.stderr and "numpy" not in done.stderr


def test_an_instructors_lesson_is_explained_without_its_answer(course, student):
    course.replace(
        course.source(), "operator.mul(x, 2)", "operator.mul(x, 2)\n\n\ndef secret(): 42"
    )
    course.ok("export", "01")
    assert "secret" not in str(reference(open_course(course.root)))
    for folder in (course, student):
        assert folder.ok("info", "DOUBLE()").splitlines() == [
            "core.scale.double(x)",
            "",
            "  Twice x.",
            "",
            "  abacus.core.scale.double is built in 01_scale, in an exercise.",
        ]


def test_a_lesson_and_a_name_that_are_spelled_alike_point_to_each_other(course):
    course.replace(
        course.source(), "def unit():", "class Scale: ...\ndef scale(): ...\ndef unit():"
    )
    course.ok("export", "01")
    lesson, name = course.ok("info", "scale"), course.ok("info", "Scale")
    assert lesson.startswith("01_scale: ") and "tito info abacus.core.scale.scale" in lesson
    assert name.startswith("core.scale.Scale()") and "tito info 01" in name
    course.tito("info", "Scale.absent").refused("no 'Scale.absent'", "core.scale.Scale")


def test_a_students_own_helper_is_found_once_it_is_exported(student):
    student.solve()
    student.add_cell(3, "#| export\ndef my_helper(): ...")
    student.ok("export", "01")
    assert "my_helper is built in 01_scale" in student.ok("info", "my_helper")


def test_the_magic_says_the_same(student, monkeypatch, capfd):
    monkeypatch.chdir(student.root)
    run_line("info scale.double(1, 2)  # what is it?", None)
    run_line("INFO dubble", None)
    shown = capfd.readouterr().out
    assert "Twice x." in shown and "in an exercise" in shown and "core.scale.double?" in shown
