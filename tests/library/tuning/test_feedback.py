"""The given half of the alignment trainers, and what users may give it."""

import copy
import math

import numpy as np
import pytest

import tinytorch as torch
from tinytorch.models.llama import Llama
from tinytorch.models.transformer import GPT
from tinytorch.tuning.alignment import (
    DPOTrainer,
    GRPOTrainer,
    dpo_loss,
    group_advantages,
    grpo_loss,
    sample_replies,
)
from tinytorch.tuning.finetune import add_lora

PROMPTS, END = [[1, 2, 3], [4], [2, 2], [3]], 0


@pytest.fixture(params=[GPT, Llama])
def model(request):
    torch.manual_seed(0)
    return request.param(5, 8, 1, 2, 12)


def weights(model):
    return [p.tolist() for p in model.parameters()]


def grpo(model, reward=lambda prompt, reply: len(reply), end_token=END, **settings):
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr=0.01)
    return GRPOTrainer(model, optimizer, reward, end_token, **{"max_new_tokens": 4} | settings)


def dpo(model, end_token=END, **settings):
    return DPOTrainer(model, torch.optim.Adam(model.parameters(), lr=0.01), end_token, **settings)


@pytest.mark.parametrize("ends", [None, 1, {1, 3}, [2]])
def test_each_reply_is_what_its_prompt_gets_alone(model, ends):
    for parameter in model.parameters():
        parameter.data.normal_()
    stops = {ends} if ends is None or ends == 1 else set(ends)
    for prompt, reply in zip(PROMPTS, sample_replies(model, PROMPTS, 6, ends, 0), strict=True):
        alone = model.generate([prompt], 6, 0)[0, len(prompt) :].tolist()
        assert reply == alone[: next((n + 1 for n, x in enumerate(alone) if x in stops), 6)]


def test_the_reward_sees_empty_replies_and_no_end_token(model):
    seen = []
    figures = grpo(model, lambda *both: seen.append(both) or len(both[1])).step(PROMPTS)
    assert [prompt for prompt, _ in seen] == [prompt for prompt in PROMPTS for _ in range(8)]
    replies = [reply for _, reply in seen]
    assert [] in replies and not any(END in reply for reply in replies)
    assert figures["reward"] == np.mean(list(map(len, replies))) < figures["length"]


@pytest.mark.parametrize("reward", [0.1, True, np.True_, np.float32(3), torch.tensor(2), 1e9 + 0.1])
def test_equal_rewards_teach_nothing(model, reward):
    before = weights(model)
    grpo(model, lambda *_: reward, group_size=3, beta=0.1).step(torch.tensor([[1, 2], [3, 4]]))
    assert weights(model) == before


@pytest.mark.parametrize("reward", [math.nan, -math.inf, None, "1", [1], 1j, torch.ones(2)])
def test_a_reward_that_is_no_finite_number_changes_nothing(model, reward):
    before = weights(model)
    with pytest.raises((TypeError, ValueError), match=r"(?s)finite number.*prompt \[4\]"):
        grpo(model, lambda prompt, reply: reward if prompt == [4] else len(reply)).step(PROMPTS)
    assert weights(model) == before


@pytest.mark.parametrize(
    "prompt, cause",
    [
        ([1] * 9, "prompt 4 has 9 tokens.*only 12"),
        ([], "prompt 4 is empty"),
        ("1+1=", "prompt 4 must be a list of token ids"),
        (3, "prompt 4 must be a list of token ids"),
        ([5], "prompt 4 must be a whole number from 0 to 4"),
    ],
)
def test_a_bad_prompt_is_named_before_any_step(model, prompt, cause):
    trainer = grpo(model)
    with pytest.raises((TypeError, ValueError), match=cause):
        trainer.fit([*PROMPTS, prompt], steps=5, batch_size=1)
    assert trainer.history == {}


@pytest.mark.parametrize(
    "setting",
    [{"group_size": 1}, {"temperature": 0}, {"beta": -1}, {"updates": 0}, {"end_token": 5}],
)
def test_a_bad_setting_is_named(model, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        grpo(model, **setting)


@pytest.mark.parametrize(
    "pairs, end_token, cause",
    [
        ([], END, "nothing to train on"),
        ([([1], [2])], END, r"pair 0 must be \(prompt, chosen, rejected\)"),
        ([([1], [2], [])], None, "pair 0 has an empty reply"),
        ([([1], [2] * 11, [3])], END, "pair 0 has 1 tokens, and its reply may have 12"),
        ([([1], [2], [3])], {0, 1}, "the one end_token"),
    ],
)
def test_bad_pairs_are_named(model, pairs, end_token, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        dpo(model, end_token).step(pairs)


def test_a_reply_gets_one_end_token(model):
    assert dpo(model).checked(([1], [2, END], []), 0) == [[1], [2, END], [END]]


def test_dropout_is_off_for_a_step_only():
    model = GPT(5, 8, 1, 2, 12, dropout=0.5)
    assert dpo(model, beta=100).step([([1], [2], [3])])["loss"] == pytest.approx(math.log(2))
    assert all(module.training for module in model.modules())


def test_the_reference_stays_as_it_was_and_shares_frozen_weights(model):
    model.blocks.requires_grad_(False)
    before, trainer = weights(model), grpo(model, beta=0.1)
    trainer.fit(PROMPTS, steps=2)
    assert weights(trainer.reference) == before != weights(model)
    for ours, theirs in zip(model.parameters(), trainer.reference.parameters(), strict=True):
        assert (ours is theirs) != ours.requires_grad


def test_only_an_adapter_learns():
    model = add_lora(Llama(5, 8, 1, 2, 12))
    before = weights(model)
    grpo(model, beta=0.1).fit(PROMPTS, steps=2)
    changed = [old != new for old, new in zip(before, weights(model))]
    assert changed == [p.requires_grad for p in model.parameters()]


@pytest.mark.parametrize("change", [copy.deepcopy, add_lora])
def test_an_optimizer_that_would_train_nothing_is_refused(change):
    model = Llama(5, 8, 1, 2, 12)
    optimizer = torch.optim.Adam(model.parameters())
    with pytest.raises(ValueError, match="the optimizer has none of the weights"):
        DPOTrainer(change(model), optimizer, END).step([([1], [2], [3])])


def test_a_reference_that_would_move_with_the_model_is_refused(model):
    for reference in (model, copy.copy(model)):
        with pytest.raises(ValueError, match="the reference shares weights"):
            dpo(model, reference=reference)


@pytest.mark.parametrize("trainer", [dpo, grpo])
def test_a_reference_with_another_vocabulary_is_refused(model, trainer):
    with pytest.raises(ValueError, match="vocabulary of 6 tokens"):
        trainer(model, beta=0.1, reference=type(model)(6, 8, 1, 2, 12))


def test_a_max_norm_of_0_is_refused(model):
    with pytest.raises(ValueError, match="max_norm"):
        grpo(model, max_norm=0)


def test_a_gradient_that_is_not_finite_takes_no_step(model):
    before = weights(model)
    with pytest.raises(FloatingPointError), np.errstate(all="ignore"):
        grpo(model).update(model([[1]]).sum() * math.inf)
    assert weights(model) == before


def test_nothing_outside_the_mask_reaches_the_loss():
    now = torch.tensor([[-1, -math.inf, -200]], requires_grad=True)
    other, mask = torch.tensor([[-1, math.nan, 0]]), torch.tensor([[True, False, False]])
    (loss := grpo_loss(now, other, torch.tensor([2.0]), mask, other, beta=1)).backward()
    assert (loss.item(), now.grad.tolist()) == (-2, [[-2, 0, 0]])


def test_shapes_that_would_broadcast_are_refused():
    square, row = torch.zeros(2, 2), torch.zeros(2)
    for call, cause in [
        (lambda: grpo_loss(square, square, square, square), "advantages must have shape"),
        (lambda: grpo_loss(square, square, row, row), "mask must have shape"),
        (lambda: grpo_loss(square, square, row, square, beta=1), "needs ref_log_probs"),
        (lambda: dpo_loss(row, row, row, row[:, None]), "ref_rejected must have shape"),
        (lambda: group_advantages([1, 0, 1]), "a row for each prompt"),
        (lambda: group_advantages([[1, None]]), "must be numbers"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
