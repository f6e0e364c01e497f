"""A student's whole path, on an install outside the checkout. Needs a package index and git."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
import venv
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tito.course.course import open_course
from tito.notebooks.handout import exercises, handout

CHECKOUT = Path(__file__).resolve().parents[2]
COURSE = open_course(CHECKOUT)
DIGITS_NEEDS = [*COURSE.needed_by(COURSE.lesson("08")), COURSE.lesson("08")]


@dataclass
class Student:
    programs: Path
    folder: Path

    def command(self, *arguments):
        return [self.programs / arguments[0], *arguments[1:]]

    def environment(self, **extra):
        return {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")} | extra

    def run(self, *arguments, expect=0):
        result = subprocess.run(
            self.command(*arguments), cwd=self.folder, env=self.environment(),
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        )  # fmt: skip
        assert result.returncode == expect and "Traceback" not in result.stdout, result.stdout
        return result.stdout

    def notebook(self, lesson):
        return self.folder / "modules" / lesson.name / f"{lesson.name}.ipynb"

    def answer(self, lesson, change=lambda source: source):
        """Type the course's answers into the blank notebook's own cells."""
        answers = {e.name: e.cell.source for e in exercises(handout(COURSE, lesson))}
        notebook = json.loads(self.notebook(lesson).read_text(encoding="utf-8"))
        for cell in notebook["cells"]:
            if cell["id"] in answers:
                cell["source"] = change(answers[cell["id"]])
        self.notebook(lesson).write_text(json.dumps(notebook), encoding="utf-8")


def installed(requirement, tmp_path):
    student = Student(tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin"), tmp_path)
    # Compiling every file of every dependency is most of an install's time
    student.run("python", "-m", "pip", "install", "--quiet", "--no-compile", requirement)
    student.run("tito", "init", "Zoë Ng/CS 101 [fall]")
    student.folder = tmp_path / "Zoë Ng/CS 101 [fall]"
    return student


def take_the_course(student):
    tensor = COURSE.lesson("01")
    assert "failed" not in student.run("tito", "doctor")
    blank = student.run("tito", "test", "01", expect=1)
    assert blank.count("to do") == len(exercises(handout(COURSE, tensor)))

    student.answer(tensor, lambda source: source.replace("shape[dim + 1 :])", "shape[dim:])"))
    before = student.notebook(tensor).read_bytes()
    wrong = student.run("tito", "test", "01", expect=1)
    for part in ("contiguous_strides", "expected: (14, 7, 1)", "(70, 14, 7)", "shape[dim:])"):
        assert part in wrong
    assert student.notebook(tensor).read_bytes() == before
    assert "00_setup" in student.run("tito", "milestone", "run", "digits", expect=1)

    for lesson in DIGITS_NEEDS:
        student.run("tito", "start", lesson.number, "--no-open")
        student.answer(lesson)
        student.run("tito", "module", "complete", lesson.number)
    assert student.run("tito", "status").count("passed") == len(DIGITS_NEEDS)
    digits = student.run("tito", "milestone", "run", "digits")
    assert "Your code: 00_setup" in digits and "Borrowed" not in digits and "Target met" in digits

    assert "Expect 27 of 27" in student.run("tito", "submit", "01")
    graded = student.run("tito", "grade", "submissions", "--lesson", "01", "--out", "../marks")
    assert "a mean of 27.0 of 29" in graded  # with its written question blank

    assert "borrowed" in student.run("tito", "skip", "18")
    (student.folder / "use.py").write_text(
        "from tinytorch.core import kernels\n"
        "print(kernels.matmul_vectorized([[2.0]], [[3.0]]), ascii(kernels.__file__))"
    )
    used = student.run("tito", "run", "use.py")
    assert used.startswith("[[6.]]") and "Zo\\xeb Ng" in used


def served_notebook(runtime, process):
    """What the JupyterLab that tito started serves, once it is up."""
    for _ in range(600):
        assert process.poll() is None
        time.sleep(0.2)
        # The page that opens the notebook is written last, just before the server listens.
        for page in runtime.glob("jpserver-file-to-run-*-open.html"):
            (about,) = runtime.glob("jpserver-*.json")
            server = json.loads(about.read_text())
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", server["port"])):
                    continue
            path = "modules/01_tensor/01_tensor.ipynb"
            assert path in page.read_text()
            address = (
                f"http://127.0.0.1:{server['port']}/api/contents/{path}?token={server['token']}"
            )
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                address
            ) as reply:
                return json.load(reply)
    pytest.fail("JupyterLab did not start")


def test_from_a_wheel_with_jupyterlab(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path / "dist", CHECKOUT], check=True
    )
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    venv.create(tmp_path / "venv", with_pip=True)
    student = installed(f"{wheel}[lab]", tmp_path)

    runtime = tmp_path / "runtime"
    environment = student.environment(JUPYTER_RUNTIME_DIR=str(runtime), BROWSER="true")
    process = psutil.Popen(
        student.command("tito", "start", "01"), cwd=student.folder, env=environment
    )
    try:
        served = served_notebook(runtime, process)
    finally:
        for child in process.children():
            child.terminate()
        process.wait(60)
    assert "message" not in served, "JupyterLab found the notebook invalid"
    assert "YOUR CODE HERE" in str(served["content"]["cells"])
    take_the_course(student)


def test_from_a_git_url_without_jupyterlab(tmp_path):
    # That pip can fetch the dependencies is shown above. uv takes a fifth of the time.
    uv, folder = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv"
    subprocess.run([*uv, "venv", "--seed", "--python", sys.executable, folder], check=True)
    dependencies = "-r", CHECKOUT / "pyproject.toml"
    subprocess.run([*uv, "pip", "install", "--python", folder, *dependencies], check=True)
    student = installed(f"git+{CHECKOUT.as_uri()}", tmp_path)
    assert "pip install jupyterlab" in student.run("tito", "start", "01")
    take_the_course(student)
