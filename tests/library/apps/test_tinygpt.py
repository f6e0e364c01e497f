from pathlib import Path

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.datasets import load_text
from tinytorch.applications.tinygpt import CompleteTinyGPTPipeline, TinyGPT, TinyGPTTrainer
from tinytorch.text.tokenization import CharTokenizer

TEXT = load_text()[:3000]
SAMPLE = Path(__file__).parents[2] / "samples" / "tinygpt-1.safetensors"


def prepared(corpus=TEXT, heads=2, batch_size=32):
    pipeline = CompleteTinyGPTPipeline(270, 8, 1, heads, 8)
    return pipeline, pipeline.prepare_training_data(corpus, batch_size)


def test_a_run_that_was_stopped_ends_as_one_that_was_not(tmp_path):
    (whole, loader), checkpoint = prepared(), tmp_path / "run"
    losses = whole.train(loader, 3)
    for stop in (4, 13, None, None):
        resumed, loader = prepared()
        found = resumed.train(loader, 3, checkpoint=checkpoint, save_every=3, max_steps=stop)
    assert found == losses and torch.equal(resumed.model.head.weight, whole.model.head.weight)


@pytest.mark.parametrize("change", [{"corpus": TEXT[::-1]}, {"heads": 4}, {"batch_size": 4}])
def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path, change):
    pipeline, loader = prepared()
    pipeline.train(loader, 1, checkpoint=tmp_path / "run")
    before, (other, loader) = (tmp_path / "run").read_bytes(), prepared(**change)
    with pytest.raises(ValueError, match="another text"):
        other.train(loader, 1, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == before


def test_a_file_from_windows_gives_the_same_tokens(tmp_path):
    (tmp_path / "text").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    np.testing.assert_array_equal(
        prepared(tmp_path / "text")[1].dataset.ids, prepared()[1].dataset.ids
    )


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "too short"),
        (b"To be", "too short"),
        (b"caf\xe9 " * 99, "not UTF-8"),
        (TEXT.encode("utf-16-le"), "UTF"),
    ],
    ids=["empty", "short", "latin-1", "utf-16"],
)
def test_a_bad_corpus_is_refused_and_the_model_is_kept(tmp_path, content, cause):
    pipeline, loader = prepared()
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        pipeline.prepare_training_data(tmp_path / "text")
    assert pipeline.loader is loader
    with pytest.raises(ValueError, match="must be a Path|too short"):
        CompleteTinyGPTPipeline().prepare_training_data(str(tmp_path / "text"))


def test_a_shrunk_model_is_measured_saved_and_loaded(tmp_path):
    pipeline, loader = prepared()
    pipeline.train(loader, 1)
    before, after = pipeline.optimize_model(True, 0.5, recovery_steps=3).values()
    assert after["size_mb"] < before["size_mb"] and after["sparsity"] >= 0.5 > before["sparsity"]
    assert after["perplexity"] == pipeline.evaluate()["perplexity"]
    with pytest.raises(RuntimeError, match="quantized"):
        pipeline.train(loader, 2)
    pipeline.save(tmp_path / "model")
    again = CompleteTinyGPTPipeline.load(tmp_path / "model")
    assert again.generate_text("né", 20, 0) == pipeline.generate_text("né", 20, 0)
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut short"):
        CompleteTinyGPTPipeline.load(tmp_path / "model")


def test_a_model_of_the_first_format_still_writes():
    assert CompleteTinyGPTPipeline.load(SAMPLE).generate_text("one t", 10, 0) == "one two six one"


def test_padding_does_not_count_in_a_step():
    def loss(texts):
        torch.manual_seed(0)
        trainer = TinyGPTTrainer(TinyGPT(3, 4, 1, 1, 4), CharTokenizer("abc"))
        return trainer.train_step(*trainer.prepare_batch(texts))

    assert loss(["ab", "cabcaaaa"]) == pytest.approx((loss("ab") + 4 * loss("cabca")) / 5)
    with pytest.raises(ValueError, match="two tokens"):
        loss(["ab", "c"])
