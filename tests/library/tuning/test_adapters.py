import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tinytorch as torch
from tinytorch._support.capture.generating import decoding_step
from tinytorch._support.llama import TINY_LLAMA, tiny_expected
from tinytorch._support.pretrained import staging
from tinytorch._support.tuning.adapters import CONFIG, WEIGHTS
from tinytorch.generation.kv_cache import new_cache
from tinytorch.models.llama import Chat, ChatFormat, Llama, to_int4, to_int8
from tinytorch.optimization.acceleration import accelerate
from tinytorch.tuning.finetune import (
    adapted_layers,
    add_lora,
    exact_match,
    fine_tune,
    load_adapter,
    mean_loss,
    merge_lora,
    save_adapter,
)

SAMPLE = Path(__file__).parents[2] / "samples" / "adapter-1"
IDS, LAYOUT = [tiny_expected()["prompt_ids"]], ChatFormat(TINY_LLAMA)


def base():
    return Llama.from_pretrained(TINY_LLAMA)


def tuned(**how):
    torch.manual_seed(0)
    model = add_lora(base(), **how)
    for layer in adapted_layers(model).values():
        layer.B.data.normal_(std=0.1)
    return model


def logits(model):
    return model(IDS).detach().numpy()


def reply(model):
    return "".join(Chat(model, LAYOUT).reply("Hi"))


def edit(folder, **settings):
    (folder / CONFIG).write_text(json.dumps(json.loads((folder / CONFIG).read_text()) | settings))


@pytest.mark.parametrize(
    "prepare",
    [
        lambda model: load_adapter(model, SAMPLE),
        lambda model: merge_lora(load_adapter(model, SAMPLE)),
        lambda model: to_int8(load_adapter(model, SAMPLE)),
        lambda model: to_int8(merge_lora(load_adapter(model, SAMPLE))),
        lambda model: load_adapter(to_int4(model), SAMPLE),
        lambda model: load_adapter(model.double(), SAMPLE),
        lambda model: load_adapter(model.half().bfloat16(), SAMPLE),
    ],
)
def test_the_stored_sample_still_gives_the_reply_that_it_learned(prepare):
    assert reply(prepare(base())) == "the list"


@pytest.mark.slow
def test_decoding_is_replayed_and_follows_each_change_of_adapter():
    model = base()

    def adapt():
        load_adapter(model, SAMPLE)

    def weaken():
        for layer in adapted_layers(model).values():
            layer.scale /= 4

    def adapt_again():
        for layer in adapted_layers(add_lora(model)).values():
            layer.B.data.fill_(0.1)

    for change in (adapt, weaken, lambda: merge_lora(model), adapt_again):
        change()
        wanted, replays = model.generate(IDS, 12, 0).tolist(), decoding_step(model).replays
        with accelerate(threads=1):
            assert model.generate(IDS, 12, 0).tolist() == wanted
        assert decoding_step(model).replays > replays


def test_a_cache_notices_another_scale():
    model = tuned()
    with torch.no_grad():
        model(IDS, cache := new_cache(model))
        model.blocks[0].attention.v_proj.scale = 0.0
        with pytest.raises(RuntimeError, match="other weights"):
            model(IDS, cache)


def test_merging_into_a_tied_head_leaves_the_embedding_and_saves_both(tmp_path):
    model = tuned(targets=["head", "o_proj"])
    wanted = logits(model)
    merge_lora(model).save_pretrained(tmp_path)
    LAYOUT.save_pretrained(tmp_path)
    np.testing.assert_allclose(logits(Llama.from_pretrained(tmp_path)), wanted, atol=1e-4)
    assert ChatFormat(tmp_path).end_ids == LAYOUT.end_ids
    assert all(x.requires_grad for x in model.parameters())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_of_ones_own_is_saved_with_its_settings(tmp_path, dtype):
    model = Llama(512, 8, 1, 2, num_kv_heads=1, theta=50.0, eps=0.1, tie_embeddings=False)
    model.to(dtype).save_pretrained(tmp_path / "new" / "folder")
    found = logits(Llama.from_pretrained(tmp_path / "new" / "folder"))
    np.testing.assert_array_equal(found, logits(model.float()))


def retrained():
    model = base()
    model.norm.weight.data[0] += 0.5
    return model


@pytest.mark.parametrize(
    "make, settings, cause",
    [
        (lambda: Llama(512, 32, 2, 4), {}, "made for .*tiny_llama.*has shape"),
        (lambda: Llama(512, 64, 1, 4, num_kv_heads=2), {}, "layers.1.*has no place"),
        (lambda: Llama(512, 64, 3, 4, num_kv_heads=2), {"target_modules": ["q_proj"]}, "missing"),
        (retrained, {}, "for .*tiny_llama, whose weights"),
        (lambda: merge_lora(tuned()), {}, "proj.weight differs"),
        (lambda: merge_lora(tuned(targets="head")), {}, "head.weight differs"),
        (tuned, {}, "has an adapter already"),
        (base, {"use_dora": True}, "use_dora"),
        (base, {"next_years_idea": 3}, "next_years_idea"),
        (base, {"peft_type": "IA3"}, "peft_type"),
        (base, {"r": "8"}, "r is '8'"),
        (base, {"lora_alpha": float("nan")}, "lora_alpha nan"),
        (base, {"target_modules": "("}, "target_modules"),
        (base, {"target_modules": 7}, "target_modules"),
    ],
)
def test_a_refused_adapter_leaves_the_model_unchanged(tmp_path, make, settings, cause):
    save_adapter(tuned(), tmp_path)
    edit(tmp_path, **settings)
    model = make()
    before = logits(model), [(k, x.requires_grad) for k, x in model.named_parameters()]
    with pytest.raises(ValueError, match=cause):
        load_adapter(model, tmp_path)
    np.testing.assert_array_equal(logits(model), before[0])
    assert [(k, x.requires_grad) for k, x in model.named_parameters()] == before[1]


def test_damaged_newer_and_foreign_weights_are_refused(tmp_path):
    save_adapter(tuned(), tmp_path)
    model, weights = base(), load_file(path := tmp_path / WEIGHTS)
    model._origin["_name_or_path"] = "someone/model"
    edit(tmp_path, base_model_name_or_path="someone/other")
    for scale, notes, cause in [
        (np.nan, {}, "NaN"),
        (1, {"adapter_format": "2"}, "format 2"),
        (1, {}, "for someone/other, and this model is someone/model"),
    ]:
        save_file({name: x * scale for name, x in weights.items()}, path, notes or None)
        with pytest.raises(ValueError, match=cause):
            load_adapter(model, tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut short"):
        load_adapter(model, tmp_path)


def test_what_cannot_be_done_says_what_to_do(tmp_path):
    save_adapter(tuned(), tmp_path)
    for call, cause in [
        (lambda: add_lora(base(), targets=["q_proj", "query"]), "'query'.*k_proj"),
        (lambda: add_lora(base(), targets=[]), "no linear layer"),
        (lambda: add_lora(base(), rank=0), "rank"),
        (lambda: merge_lora(base()), "no adapter"),
        (lambda: merge_lora(to_int8(tuned())), "merge first"),
        (lambda: save_adapter(base(), tmp_path), "no adapter"),
        (lambda: save_adapter(tuned().requires_grad_(True), tmp_path), "not frozen"),
        (lambda: exact_match(base(), LAYOUT, [[{"role": "user", "content": "Hi"}]]), "no reply"),
        (lambda: exact_match(base(), LAYOUT, []), "conversations"),
        (lambda: mean_loss(base(), LAYOUT, []), "no conversations"),
        (lambda: mean_loss(base(), LAYOUT, [{"role": "user", "content": "Hi"}]), "conversation 1"),
        (lambda: next(fine_tune(tuned(), LAYOUT, ["Hi"], 1)), 'no list of "messages"'),
        (lambda: tuned().save_pretrained(tmp_path), "merge_lora first"),
        (lambda: to_int8(base()).save_pretrained(tmp_path), "quantized"),
        (lambda: base().save_pretrained(tmp_path), "folder of its own"),
        (lambda: Llama.from_pretrained(tmp_path), "load_adapter"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_conversation_may_be_a_record_as_in_a_file():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "the list"}]
    plain, as_record = (
        [*fine_tune(tuned(), LAYOUT, data, 2), mean_loss(base(), LAYOUT, data)]
        for data in ([messages], [{"messages": messages}])
    )
    assert plain == as_record


def test_a_folder_without_a_config_is_named(tmp_path):
    base().save_pretrained(tmp_path)
    (tmp_path / "config.json").unlink()
    with pytest.raises(FileNotFoundError, match="has no config"):
        Llama.from_pretrained(tmp_path)


def test_an_interrupted_save_leaves_the_earlier_one(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    save_adapter(tuned(), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(staging, "write_json", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_adapter(tuned(rank=2), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_save_is_not_mixed_with_another_models_files(tmp_path):
    (tmp_path / "added_tokens.json").write_text("{}")
    with pytest.raises(ValueError, match="added_tokens.json is another model's"):
        LAYOUT.save_pretrained(tmp_path)
    assert len(list(tmp_path.iterdir())) == 1
