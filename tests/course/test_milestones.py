import gzip
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tinytorch._support.datasets import split_digits
from tinytorch.applications.tinygpt import CompleteTinyGPTPipeline
from tinytorch.core import optimizers
from tito.notebooks.handout import SOLUTION, handout
from tito.notebooks.notebook import notebook_text

NAMES = ["perceptron", "xor", "digits"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_reference_meets_the_target_on_twenty_seeds(milestone, name):
    assert [seed for seed in range(20) if not milestone(name).run(seed)[0]] == []


@pytest.mark.slow
@pytest.mark.parametrize("name, seeds", [("perceptron", 20), ("xor", 20), ("digits", 1)])
def test_no_seed_is_lucky_enough_without_learning(milestone, monkeypatch, name, seeds):
    monkeypatch.setattr(optimizers, "descend", lambda *arguments: None)
    assert [seed for seed in range(seeds) if milestone(name).run(seed)[0]] == []


@pytest.mark.slow
def test_an_optimizer_that_does_nothing_exits_1(course, workspace, tito):
    lesson = course.lesson("optimizers")
    tito("skip", lesson.name, "--through")
    assert tito("milestone", "run", "xor").returncode == 0
    cells = [
        replace(cell, source=SOLUTION.sub(r"\1pass", cell.source))
        if cell.grade_id == "descend"
        else cell
        for cell in handout(course, lesson)
    ]
    tito("start", lesson.name, "--no-open")
    workspace.notebook_path(lesson).write_text(notebook_text(cells, lesson.name), encoding="utf-8")
    tito("export", lesson.name)
    result = tito("milestone", "run", "xor")
    assert result.returncode == 1 and "Target missed" in result.stdout
    assert "not passing its tests yet: 06_optimizers" in result.stdout


def test_digits_runs_on_a_folder_of_idx_files(workspace, tito, tmp_path):
    tito("skip", "08", "--through")
    folder = tmp_path / "my digits"
    folder.mkdir()
    refused = tito("milestone", "run", "digits", "--data", folder)
    assert refused.returncode == 2 and "train-images-idx3-ubyte.gz" in refused.stderr
    for part, (images, labels) in zip(["train", "T10K"], split_digits()):
        for kind, array in {"images.idx3": images * 16, "labels-idx1": labels}.items():
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            data = header + array.astype(np.uint8).tobytes()
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(data))
    result = tito("milestone", "run", "digits", "--data", folder)
    assert result.returncode == 0 and "359 held-out images" in result.stdout
    assert (workspace.root / "plots" / "digits.png").read_bytes().startswith(b"\x89PNG")


def test_cnn_meets_its_target_only_by_learning(milestone, monkeypatch):
    assert milestone("cnn").run(0)[0]
    monkeypatch.setattr(optimizers, "descend", lambda *arguments: None)
    assert not milestone("cnn").run(0, epochs=1)[0]


@pytest.mark.slow
def test_transformer_beats_counting_pairs_only_by_learning(milestone, monkeypatch):
    # What follows a letter here depends on the letter before it, which pairs cannot see.
    text = "aabbaacc" * 200
    assert milestone("transformer").run(0, text, 40)[0]
    monkeypatch.setattr(optimizers, "descend", lambda *arguments: None)
    assert not milestone("transformer").run(0, text, 2)[0]


def test_gpt2_notices_a_wrong_weight(milestone):
    gpt2 = milestone("gpt2")
    (model, tokenizer), record = gpt2.load(gpt2.TINY_GPT2), gpt2.record_of(gpt2.TINY_GPT2)
    assert gpt2.run(model, tokenizer, record, temperature=0)[0]
    model.blocks[1].attention.out_proj.bias.data[0] += 0.05
    assert not gpt2.run(model, tokenizer, record, temperature=0)[0]


def test_no_two_models_share_a_record(course):
    path = course.root / course.settings.milestones_path / "helpers" / "gpt2_expected.json"
    records = json.loads(path.read_bytes()).values()
    assert len({record["weights_sha256"] for record in records}) == len(records) == 2


@pytest.mark.slow
def test_language_milestones_run_in_a_workspace(workspace, tito):
    tito("skip", "13", "--through")
    result = tito("milestone", "run", "gpt2", "--prompt", "$\\x{ costs \x1b[2J$", "--top-k", "5")
    assert result.returncode == 0 and "40 of 40 greedy tokens" in result.stdout
    assert "costs \\x1b[2J$" in result.stdout
    for flag, lesson in [("--cache", "17_memoization"), ("--fast", "21_acceleration")]:
        assert lesson in tito("milestone", "run", "gpt2", flag).stderr
    (workspace.root / "short.txt").write_text("To be")
    for name, data, cause in [
        ("gpt2", ".", "tokenizer.json"),
        ("transformer", "short.txt", "1,280"),
    ]:
        refused = tito("milestone", "run", name, "--data", data)
        assert refused.returncode == 2 and cause in refused.stderr and "Next:" in refused.stderr


@pytest.mark.parametrize("name", ["gpt2", "chat"])
def test_a_bad_sampling_option_is_refused(checkout, name):
    command = [sys.executable, "-m", "tito", "milestone", "run", name, "--top-p", "2"]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert result.returncode == 2 and "top_p must be" in result.stderr
    assert f"Next: `tito milestone run {name} -- --help`" in result.stderr


@pytest.mark.slow
def test_compress_meets_its_target_only_if_the_model_shrinks(milestone, monkeypatch):
    compress = milestone("compress")
    assert compress.run(0)[0]
    monkeypatch.setattr(compress, "quantize_model", lambda model: model)
    assert not compress.run(0, epochs=2)[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NAMES, "cnn", "gpt2", "compress"])
def test_the_targets_are_met_with_fast(checkout, tmp_path, name):
    arguments = ["milestone", "run", name, "--fast", "--plot", tmp_path / "plot.png"]
    command = [sys.executable, "-m", "tito", *arguments]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert result.returncode == 0 and "kernels of lesson 21" in result.stdout
    assert "replayed, by lesson 30" in result.stdout and "have run as Python" not in result.stderr


def test_tinygpt_meets_its_target_only_by_learning(milestone, monkeypatch):
    def met():
        pipeline = CompleteTinyGPTPipeline(256, 16, 1, 2, 7, learning_rate=0.02)
        return milestone("tinygpt").run(
            pipeline, "aabbaacc" * 200 + "abcabc" * 50 + "aabbaacc" * 50, 6
        )[0]

    assert met()
    monkeypatch.setattr(optimizers, "descend", lambda *arguments: None)
    assert not met()


def test_reason_gains_twenty_points_from_rewards_on_a_few_numbers(milestone, monkeypatch):
    reason = milestone("reason")
    shrunken = {"SETTLING_STEPS": 100, "MAX_REWARD_STEPS": 25, "REWARD_RATE": 3e-4, "TARGET": 0.5}
    for name, value in shrunken.items():
        monkeypatch.setattr(reason, name, value)
    numbers = [tens + ones for tens in (10, 20, 30) for ones in (7, 8, 9)]  # every sum carries
    assert reason.run(0, numbers, width=32)[0]


def test_reason_holds_out_each_sum_in_both_orders(milestone):
    training, held_out = milestone("reason").split(range(10, 100))
    assert len({*training, *held_out}) == 8100 and 750 < len(held_out) < 850
    assert set(map(frozenset, training)).isdisjoint(map(frozenset, held_out))


def test_chat_answers_typed_lines_and_profiles_each_token(checkout, tmp_path):
    command = [sys.executable, "-m", "tito", "milestone", "run", "chat", "--data", "tiny", "--int8"]
    command += ["--profile", "--plot", tmp_path / "chat.png"]
    typed = f"What is del?\r\n\r\n{'zq ' * 500}\n/QUIT\nWhat is for?\n"
    result = subprocess.run(command, cwd=checkout, input=typed, capture_output=True, text=True)
    assert result.returncode == 0, result
    assert result.stdout.count("model> Deletion is") == 1 and "not sent" in result.stdout
    rows = {line[:12].strip(): line[12:].split() for line in result.stdout.splitlines()}
    times = dict(zip(rows["token"], map(float, rows["(median)"]), strict=True))
    assert {"rms_norm", "rope", "softmax", "silu", "add", "mul", "batched_matmul"} < set(times)
    assert times["matmul"] == 0 < min(times["int8_quantize"], times["int8_dot"], times["total"])


def test_chat_answers_in_int4(checkout, tmp_path):
    command = [sys.executable, "milestones/chat.py", "--data", "tiny", "--int4"]
    command += ["--prompt", "What is del?", "--plot", tmp_path / "chat.png"]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert result.returncode == 0 and "model> Deletion is" in result.stdout, result


def test_chat_notices_a_wrong_weight(milestone):
    chat = milestone("chat")
    model, layout = chat.Llama.from_pretrained(chat.TINY_LLAMA), chat.ChatFormat(chat.TINY_LLAMA)
    model.blocks[0].mlp.up.weight.data[0] += 0.05
    assert not chat.check(model, layout, chat.TINY_LLAMA)


@pytest.mark.slow
def test_distributed_runs_on_a_workspaces_own_code(workspace, tito):
    tito("skip", "26", "--through")
    result = tito("milestone", "run", "distributed", "--checkpoint", "run.safetensors")
    assert result.returncode == 0 and result.stdout.count("Target met") == 1, result
    assert (workspace.root / "run.safetensors").exists()
    module = workspace.package / "distributed" / "parallel.py"
    module.write_text(module.read_text("utf-8").replace("mine *= share", "pass"), "utf-8")
    result = tito("milestone", "run", "distributed", "--epochs", "1")
    assert result.returncode == 1 and "Target missed" in result.stdout, result
