import math
import statistics
from itertools import product

import numpy as np
import pytest

from tinytorch._support.checks import expect, expect_close, expect_error, no_warnings
from tinytorch.core.layers import Layer, Parameter
from tinytorch.core.losses import cross_entropy
from tinytorch.core.optimizers import SGD, Adam
from tinytorch.core.tensor import Tensor, manual_seed
from tinytorch.models.llama import Llama
from tinytorch.models.transformer import GPT
from tinytorch.tuning import alignment as lesson

END = 0
each_model = pytest.mark.parametrize("kind", [GPT, Llama])


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


class Table(Layer):
    """Row i holds the logits of what follows token i. It notes whether each call is recorded."""

    def __init__(self, logits):
        self.logits, self.recorded = Parameter(Tensor(logits)), []

    def forward(self, tokens):
        out = self.logits[tokens]
        self.recorded.append(out.requires_grad)
        return out


@pytest.mark.exercise("token_log_probs")
@each_model
def test_each_log_probability_is_minus_a_cross_entropy(kind):
    model = kind(7, 8, 1, 2, 16)
    tokens = Tensor([[3, 1, 4, 1, 5], [2, 6, 5, 3, 5]], dtype=np.int64)
    scored = lesson.token_log_probs(model, tokens)
    expect(scored.shape, (2, 4))
    for row, t in product(range(2), range(4)):
        logits = model(tokens[row : row + 1, : t + 1])[:, -1]
        expect_close(scored[row, t], -cross_entropy(logits, tokens[row, t + 1 : t + 2]))


@pytest.mark.exercise("token_log_probs")
def test_a_very_unlikely_token_has_a_finite_log_probability():
    with no_warnings("Use log_softmax, and not the log of softmax."):
        scored = lesson.token_log_probs(Table([[500, 0], [0, 0]]), Tensor([[0, 1]], dtype=np.int64))
    expect_close(scored, [[-500]])


@pytest.mark.exercise("policy_gradient_loss")
@pytest.mark.parametrize("baseline", [0, 10])
def test_over_all_replies_it_is_the_gradient_of_the_mean_reward(baseline):
    rewards, logits = Tensor([1, 5, 0, 2]), Tensor([0, 0, 0, 0], requires_grad=True)
    # All four are equally likely, so a batch with each of them once is a perfect sample.
    log_probs = logits.log_softmax(0).unsqueeze(1)
    lesson.policy_gradient_loss(log_probs, Tensor(np.ones((4, 1))), rewards - baseline).backward()
    found, logits.grad = logits.grad, None
    (logits.softmax(0) * rewards).sum().backward()
    expect_close(found, -logits.grad, "Lowering the loss must raise the mean reward.")


@pytest.mark.exercise("group_advantages")
@pytest.mark.parametrize("shape, scale", [((3, 5), 1), ((1, 2), 100), ((4, 4), 1e-4)])
def test_advantages_are_standard_scores(shape, scale):
    rewards = (scale * normal(*shape)).tolist()
    scores = [
        [(x - statistics.mean(row)) / (statistics.stdev(row) + 0.0001) for x in row]
        for row in rewards
    ]
    expect_close(lesson.group_advantages(rewards), scores, "Add 0.0001 to s, after the root.")


@pytest.mark.exercise("clipped_objective")
@pytest.mark.parametrize("epsilon", [0.1, 0.5])
def test_a_token_earns_nothing_more_past_the_limit(epsilon):
    ratios = [0.1, 0.7, 0.95, 1.05, 1.3, 4]
    earned = lesson.clipped_objective(Tensor(ratios), Tensor([[2], [-3], [0]]), epsilon)
    expect_close(earned[0], [2 * min(ratio, 1 + epsilon) for ratio in ratios])
    expect_close(earned[1], [-3 * max(ratio, 1 - epsilon) for ratio in ratios])
    expect_close(earned[2], [0] * 6)


@pytest.mark.exercise("kl_estimate")
def test_its_average_under_the_policy_is_the_kl_divergence():
    policy, reference = np.array([0.7, 0.2, 0.1]), np.array([0.1, 0.3, 0.6])
    estimates = lesson.kl_estimate(Tensor(np.log(policy)), Tensor(np.log(reference))).numpy()
    expect_close(policy @ estimates, policy @ np.log(policy / reference))
    assert estimates.min() >= 0


@pytest.mark.exercise("grpo_loss")
def test_the_gradient_of_each_token():
    now, old, ref = (0.4 * normal(3, 4, seed=seed) - 2 for seed in range(3))
    mask, advantages = np.array([[0, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 0]]), [1.5, -0.5, -1]
    leaf, expected = Tensor(now, requires_grad=True), np.zeros((3, 4))
    others = map(Tensor, (old, advantages, mask, ref))
    lesson.grpo_loss(leaf, *others, beta=0.3, epsilon=0.1).backward()
    for b, t in np.argwhere(mask):
        ratio = math.exp(now[b, t] - old[b, t])
        is_flat = ratio > 1.1 if advantages[b] > 0 else ratio < 0.9
        push = 0 if is_flat else advantages[b]
        expected[b, t] = ratio * (0.3 * (now[b, t] - ref[b, t]) - push) / 6
    expect_close(leaf.grad, expected, "The gradient must go back through both the ratio and k.")


@pytest.mark.exercise("grpo_loss")
def test_a_batch_of_one_token():
    half = Tensor([[math.log(0.5)]])
    expect_close(lesson.grpo_loss(half, half, Tensor([3]), Tensor([[1]])), -3)


@pytest.mark.exercise("GRPOTrainer")
@pytest.mark.parametrize("beta", [0, 0.1])
def test_the_reference_runs_once_at_most_and_is_not_recorded(beta):
    policy, reference = Table(normal(3, 3)), Table(normal(3, 3))
    settings = {"beta": beta, "reference": reference, "updates": 3}
    trainer = lesson.GRPOTrainer(policy, SGD(policy.parameters(), lr=0.1), max, None, **settings)
    trainer.learn(*lesson.reply_batch([[0], [0]], [[1], [2, 1]]), np.array([[1.0, 0]]))
    expect(reference.recorded, [False] if beta else [], "Whether each of its calls was recorded.")
    expect(sum(policy.recorded), 3, "Score with the policy once for each update.")


@pytest.mark.exercise("GRPOTrainer")
def test_a_reply_is_compared_only_with_its_own_group():
    policy = Table(np.zeros((2, 2)))
    trainer = lesson.GRPOTrainer(policy, SGD(policy.parameters(), lr=1), max, None, temperature=2)
    batch = lesson.reply_batch([[0]] * 3 + [[1]] * 3, [[0], [1], [1]] * 2)
    trainer.learn(*batch, np.array([[7.0, 4, 4], [100, 400, 400]]))
    step = 2 / math.sqrt(3) / 6 / 2
    hint = "Give `group_advantages` the rewards as (prompts, G), and flatten only its result."
    expect_close(policy.logits, [[step, -step], [-step, step]], hint, rtol=1e-3)


@pytest.mark.exercise("GRPOTrainer")
def test_the_first_ratios_are_1_at_any_temperature():
    policy, losses = Table(normal(3, 3)), []
    trainer = lesson.GRPOTrainer(policy, None, max, None, temperature=0.5)
    trainer.update = losses.append
    trainer.learn(*lesson.reply_batch([[0], [0]], [[1], [2]]), np.array([[1.0, 0]]))
    hint = "With ratios of 1, the advantages cancel. Score the old policy at `self.temperature`."
    expect_close(losses[0], 0, hint)


@pytest.mark.exercise("dpo_loss")
@pytest.mark.parametrize("beta", [0.1, 2])
def test_it_is_the_cross_entropy_of_choosing_between_two(beta):
    policy, reference = 3 * normal(5, 2) - 9, 3 * normal(5, 2, seed=1) - 9
    loss = lesson.dpo_loss(*map(Tensor, [*policy.T, *reference.T]), beta)
    first = Tensor([0] * 5, dtype=np.int64)
    expect_close(loss, cross_entropy(Tensor(beta * (policy - reference)), first))


@pytest.mark.exercise("DPOTrainer")
def test_each_chosen_reply_meets_its_own_rejected_one():
    chances = np.array([[0.2, 0.8], [0.6, 0.4]])
    policy, reference = Table(np.log(chances)), Table(np.zeros((2, 2)))
    trainer = lesson.DPOTrainer(policy, None, None, beta=2, reference=reference)
    chosen, rejected = [[1, 1], [0], [1]], [[0], [1, 0, 0], [0]]
    loss = trainer.loss(*lesson.reply_batch([[0], [0, 1], [1]] * 2, chosen + rejected))
    odds = np.array([(1.6 * 0.8) / 0.4, 1.2 / (0.8 * 1.2 * 0.4), 0.8 / 1.2]) ** 2
    expect_close(loss, np.log1p(1 / odds).mean())
    assert not any(reference.recorded), "Run the reference inside `no_grad()`."


@each_model
def test_grpo_teaches_a_model_to_repeat_a_token_and_stop(kind):
    manual_seed(0)
    model, prompts = kind(4, 16, 1, 2, 8), [[1], [3, 2], [1, 1, 3]]

    def reward(prompt, reply):
        return (reply[:1] == prompt[-1:]) + (len(reply) == 1)

    optimizer = Adam(model.parameters(), lr=0.003)
    trainer = lesson.GRPOTrainer(model, optimizer, reward, END, max_new_tokens=3, group_size=16)
    rewards = trainer.fit(prompts, steps=40)["reward"]
    assert np.mean(rewards[-5:]) > rewards[0] + 0.5


@each_model
def test_dpo_learns_pairs_of_unequal_lengths(kind):
    manual_seed(0)
    model = kind(4, 16, 1, 2, 8)
    pairs = [([1], [2], [3]), ([3, 2], [3], [2]), ([1], [2], []), ([3, 2], [3], [1, 1])]
    trainer = lesson.DPOTrainer(model, Adam(model.parameters(), lr=0.003), END, beta=1)
    losses = trainer.fit(pairs, steps=30)["loss"]
    expect_close(losses[0], math.log(2), "At the start, the policy is the reference.")
    assert losses[-1] < 0.35


def test_rewards_that_cannot_be_compared_are_refused():
    expect_error(ValueError, lambda: lesson.group_advantages([[1], [0]]), "at least 2")
    expect_error(ValueError, lambda: lesson.group_advantages([[1, math.nan]]), "reply 1", "nan")
