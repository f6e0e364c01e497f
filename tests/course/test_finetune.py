import json
import os
import re
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import psutil
import pytest

from tinytorch.core import optimizers

SAMPLE = Path(__file__).parents[1] / "samples" / "finetune-1"
OPTIONS = ["--model", "tiny", "--data", str(SAMPLE / "data.jsonl"), "--rank", "1", "--lr", "0.01"]


@pytest.fixture
def run(milestone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finetune = milestone("finetune")
    monkeypatch.setattr(finetune.Figure, "savefig", lambda *_, **__: None)

    def run(*more):
        with pytest.raises(SystemExit) as stop:
            finetune.main(finetune.parse([*OPTIONS, "--steps", "14", *more]))
        return stop.value.code

    return run


def test_a_stopped_run_ends_as_one_that_was_not(run, milestone, monkeypatch, capsys):
    lesson = milestone("finetune").finetune
    fine_tune = lesson.fine_tune

    def stopped(*arguments, **how):
        yield from islice(fine_tune(*arguments, **how), 12)
        raise KeyboardInterrupt

    assert run("--out", "whole") == 0
    with monkeypatch.context() as patch:
        patch.setattr(lesson, "fine_tune", stopped)
        assert run() == 130
    assert run("--seed", "1") == 2 and "another --seed" in capsys.readouterr().err
    assert run() == 0 and "Resuming after step 10" in capsys.readouterr().out
    name = "adapter/adapter_model.safetensors"
    ours, whole = (lesson.adapters.hub.read_file(Path(x, name)) for x in ("tuned/data", "whole"))
    assert all((ours[key] == whole[key]).all() for key in whole)
    assert os.listdir("tuned/data") == ["adapter"]


def test_earlier_results_are_never_written_over(run, capsys):
    Path("tuned/data/model").mkdir(parents=True)
    assert run("--out", "tuned/data") == 2 and "another folder" in capsys.readouterr().err
    run("--steps", "1")
    assert os.listdir("tuned/data") == ["model"] and os.listdir("tuned/data-2") == ["adapter"]


def test_a_held_out_turn_is_not_inside_a_training_conversation(milestone, tmp_path):
    finetune = milestone("finetune")
    turns = [{"role": role, "content": "a"} for role in ("user", "assistant") * 4]
    lines = [json.dumps({"messages": turns[:n]}) for n in (2, 4, 6, 8)]
    (path := tmp_path / "turns.jsonl").write_text("\n".join(lines))
    layout = finetune.ChatFormat(finetune.TINY_LLAMA)
    for seed in "012":
        chosen = finetune.parse(["--data", str(path), "--seed", seed])
        assert finetune.read_data(chosen, layout, 256)[1] == [turns]


def test_the_stored_checkpoint_resumes(run, capsys):
    shutil.copytree(SAMPLE, "out")
    assert run("--out", "out") == 0 and "Resuming after step 10" in capsys.readouterr().out


def test_it_misses_without_learning_and_names_a_bad_line(run, monkeypatch, capsys):
    monkeypatch.setattr(optimizers, "descend", lambda *arguments: None)
    assert run("--steps", "1") == 1
    assert run("--max-tokens", "5") == 2 and "line 1: it is too long" in capsys.readouterr().err


def test_no_word_of_a_held_out_order_is_trained_on(milestone):
    vocab = [b" Oslo", b" lamp", b" drums", b" cups", b"s", b" x"]
    training, held_out = milestone("helpers.orders").orders(vocab, 0)
    seen, unseen = (
        {x.lower() for _, reply in part for x in re.findall(r': "(\w+)', reply["content"])}
        for part in (training, held_out)
    )
    assert {"oslo", "lamps", "drums"} <= unseen and {"oslos", "cups"} <= seen
    assert seen.isdisjoint(unseen)
    assert all(
        str(x) in a["content"] for a, b in held_out for x in json.loads(b["content"]).values()
    )


@pytest.mark.slow
def test_it_resumes_after_a_kill_in_a_workspace_and_the_result_chats(workspace, tito):
    tito("skip", "31", "--through")
    options = [*OPTIONS, "--steps", "150", "--merge"]
    command = [sys.executable, "-m", "tito", "milestone", "run", "finetune", *options]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, cwd=workspace.root) as process:
        assert any(line.startswith("step 10 ") for line in process.stdout)
        for each in [*process.children(recursive=True), process]:
            each.kill()
    result = tito("milestone", "run", "finetune", *options)
    assert result.returncode == 0 and "Resuming after step" in result.stdout, result
    result = tito("milestone", "run", "chat", "--data", "tuned/data/model", "--prompt", "Hi")
    assert result.returncode == 0, result
