"""The alignment trainers' losses and gradients, against trl's default formulas in PyTorch.

Those are GRPO's `loss_type="dapo"`, with `use_bias_correction_kl`, and DPO's `"sigmoid"`.
"""

import numpy as np
import pytest
import torch

import tinytorch
from tinytorch.tuning import alignment

PROMPTS = [[3, 1, 4]] * 3 + [[5]] * 3
REPLIES = [[2, 6, 0], [0], [4, 4, 1, 2], [1, 0], [6, 5, 3, 0], [2, 2, 0]]
REWARDS = [[1.0, 0.0, 0.25], [-2.0, 3.0, 3.0]]


def bigram_model(lib, seed):
    model = lib.nn.Embedding(7, 7)
    model.load_state_dict({"weight": lib.tensor(np.random.default_rng(seed).normal(size=(7, 7)))})
    return model


def scored(model, temperature=1.0):
    """A row for each reply, so there is no padding and no mask."""
    rows = []
    for prompt, reply in zip(PROMPTS, REPLIES):
        logits = model(torch.tensor(prompt + reply))[len(prompt) - 1 : -1] / temperature
        rows.append(torch.distributions.Categorical(logits=logits).log_prob(torch.tensor(reply)))
    return rows


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-4, 1e-6)


@pytest.mark.parametrize("beta, temperature", [(0, 1), (0.04, 1), (0.5, 0.7)])
def test_grpo_through_four_updates(beta, temperature):
    theirs, ours = bigram_model(torch, 0), bigram_model(tinytorch, 0)
    settings = {"beta": beta, "temperature": temperature, "updates": 4, "max_norm": 1e9}
    optimizer, reference = tinytorch.optim.SGD(ours.parameters(), lr=3), bigram_model(tinytorch, 1)
    trainer = alignment.GRPOTrainer(ours, optimizer, max, None, reference=reference, **settings)
    found, update = [], trainer.update
    trainer.update = lambda loss: (update(loss), found.append((loss, ours.weight.grad.clone())))
    trainer.learn(*alignment.reply_batch(PROMPTS, REPLIES), np.array(REWARDS))

    rewards, lengths = torch.tensor(REWARDS), torch.tensor(list(map(len, REPLIES)))
    advantages = (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-4)
    assert_same(alignment.group_advantages(REWARDS), advantages)
    advantages = advantages.flatten().repeat_interleave(lengths)
    with torch.no_grad():
        old, ref = (torch.cat(scored(x, temperature)) for x in (theirs, bigram_model(torch, 1)))
    optimizer = torch.optim.SGD(theirs.parameters(), lr=3)
    for our_loss, our_gradient in found:
        now = torch.cat(scored(theirs, temperature))
        ratio, kl = torch.exp(now - old), torch.exp(ref - now) - (ref - now) - 1
        objective = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        optimizer.zero_grad()
        (loss := (beta * kl * ratio - objective).mean()).backward()
        optimizer.step()
        assert_same(our_loss, loss)
        assert_same(our_gradient, theirs.weight.grad)
    assert len(found) == 4 and ratio.min() < 0.8 and ratio.max() > 1.2


@pytest.mark.parametrize("beta", [0.1, 50])
@pytest.mark.parametrize("reference_seed", [0, 1])
def test_dpo(beta, reference_seed):
    theirs, ours = bigram_model(torch, 0), bigram_model(tinytorch, 0)
    reference = bigram_model(tinytorch, reference_seed)
    trainer = alignment.DPOTrainer(ours, None, None, beta=beta, reference=reference)
    (our_loss := trainer.loss(*alignment.reply_batch(PROMPTS, REPLIES))).backward()

    rows = zip(scored(theirs), scored(bigram_model(torch, reference_seed)))
    chosen, rejected = torch.stack([(now - ref).sum() for now, ref in rows]).chunk(2)
    (loss := -torch.nn.functional.logsigmoid(beta * (chosen - rejected)).mean()).backward()
    assert_same(our_loss, loss)
    assert_same(ours.weight.grad / beta, theirs.weight.grad / beta)
