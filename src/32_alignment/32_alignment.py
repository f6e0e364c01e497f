# %% [markdown]
# # 32 · Alignment
#
# So far, a model has learned by *imitation*: you showed it the right token, and it made that token
# likelier. So it copies its examples, with all their mistakes. Yet it is often much easier to judge
# an answer than to write one. A program can check a sum, and a person can say which of two replies
# is better. Can a model learn from such judgements alone, and do better than its examples?
#
# Training a model to do what people want is called **alignment**. By the end of this lesson you will
# be able to:
#
# - turn a score for a whole reply into a gradient, and measure how noisy that gradient is;
# - train with GRPO, as reasoning models are trained;
# - watch a model cheat, and hold it back;
# - train from pairs of a better and a worse reply, with DPO.

# %%
#| export
from typing import Any

from tinytorch._support.tuning import feedback
from tinytorch._support.tuning.replies import reply_batch, sample_replies
from tinytorch.core.tensor import Array, Tensor, no_grad

_all_ = ["reply_batch", "sample_replies"]

# %%
import copy

import matplotlib.pyplot as plt
import numpy as np

from tinytorch._support.checks import expect, expect_close, no_warnings
from tinytorch.core.layers import Layer, Parameter
from tinytorch.core.optimizers import SGD, Adam
from tinytorch.core.tensor import manual_seed
from tinytorch.core.training import set_rate
from tinytorch.models.llama import ChatFormat, Llama
from tinytorch.models.transformer import next_token_loss
from tinytorch.text.tokenization import CharTokenizer

# %% [markdown]
# ## A model with a bad habit
#
# This cell trains a very small Llama on 25 sums. The examples are sloppy: two in three forget to
# carry, and say `7+5=2.` where they should say `7+5=12.` The full stop is the *end token*, with which
# the model says that it has finished. The given `sample_replies` lets a model write until then.

# %%
digits = CharTokenizer("0123456789+=.")
END = digits.ids["."]
sums = [(a, b) for a in range(3, 8) for b in range(3, 8)]
prompts = [digits.encode(f"{a}+{b}=") for a, b in sums]
examples = [f"{a}+{b}={c}" for a, b in sums for c in (a + b, (a + b) % 10, (a + b) % 10)]
texts = Tensor([digits.encode(each.ljust(7, ".")) for each in examples], dtype=np.int64)

manual_seed(0)
sloppy = Llama(digits.vocab_size, embed_dim=32, num_layers=1, num_heads=4, max_seq_len=16)
optimizer = Adam(sloppy.parameters(), betas=(0.9, 0.95))
for steps_left in range(200, 0, -1):
    set_rate(optimizer, 1e-4 * min(steps_left, 50))
    optimizer.zero_grad()
    next_token_loss(sloppy, texts).backward()
    optimizer.step()


def is_right(prompt: list[int], reply: list[int]) -> bool:
    a, b = digits.decode(prompt[:-1]).split("+")
    return digits.decode(reply).removesuffix(".") == str(int(a) + int(b))


def accuracy(model: Llama) -> float:
    likeliest = sample_replies(model, prompts, 3, END, temperature=0)
    return sum(map(is_right, prompts, likeliest)) / len(prompts)


tries = sample_replies(sloppy, [digits.encode("7+5=")] * 12, max_new_tokens=3, end_token=END)
print("7+5=", *map(digits.decode, tries))
print(f"Its likeliest reply is right for {accuracy(sloppy):.0%} of the sums.")

# %% [markdown]
# More imitation would not help, because the model already matches its examples. But it is *sometimes*
# right, and `is_right` can tell when. So let it try, score each try, and make the good ones likelier.
# That is **reinforcement learning (RL)**. The score is called the **reward**. The model is called the
# **policy**, and $\pi(y)$ is the probability that it gives to a reply $y$.
#
# ## How likely is a reply?
#
# The model writes one token at a time, so to get a reply's probability, multiply those of its tokens.
# If the tokens of `12.` have the probabilities 0.3, 0.9 and 1.0, the reply has 0.27. A product of
# hundreds of such numbers would round to 0. So we add up their logarithms, the **log-probabilities**:
# −1.20 − 0.11 + 0 = −1.31, which is log 0.27.
#
# One call of the model gives them all. As in lesson 13, the inputs are all tokens but the last, and
# the *targets* are all but the first.

# %% [markdown]
# ![The text 7+5=12. is shown twice. The inputs are all its tokens but the last, and the targets are all but the first. Under each target is its log-probability. Under those is the mask, which is 0 for the prompt's targets and 1 for the three of the reply. The reply's log-probabilities, −1.20, −0.11 and 0, add up to −1.31.](diagrams/scoring.png)

# %% [markdown]
# Return the log-probability of every target, the prompt's too. (The mask comes later.) The model's
# logits are (B, T, V). Divide them by `temperature`, as sampling does. `x.log_softmax(dim)` turns
# logits into log-probabilities, and stays finite where `x.softmax(dim).log()` would not.
#
# Then pick one of the V numbers at each position. `x.gather(2, index)` does that: with an `index`
# of shape (B, T, 1), its result holds `x[b, t, index[b, t, 0]]`, in that same shape. Use Tensors
# throughout this lesson, so that autograd can go back to the weights.


# %% nbgrader={"grade": false, "grade_id": "token_log_probs", "locked": false, "schema_version": 3, "solution": true}
#| export
def token_log_probs(model: Any, tokens: Tensor, temperature: float = 1.0) -> Tensor:
    """Texts (B, T + 1) -> (B, T): the log-probability of each token, given those before it."""
    ### BEGIN SOLUTION
    # The logits at one position are about the token at the next.
    inputs, targets = tokens[:, :-1], tokens[:, 1:]
    log_probs = (model(inputs) / temperature).log_softmax(2)  # (B, T, V)
    return log_probs.gather(2, targets.unsqueeze(2)).squeeze(2)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "token_log_probs-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
# Row i holds the probabilities of what follows token i.
table = Tensor(np.log([[0.1, 0.9], [0.8, 0.2]]) + 5, requires_grad=True)
two_texts = Tensor([[0, 1, 1, 0], [1, 0, 0, 1]], dtype=np.int64)
scored = token_log_probs(lambda inputs: table[inputs], two_texts)
hint = "In the text 0, 1, 1, 0, token 1 follows 0 with probability 0.9. Then come 0.2 and 0.8."
expect_close(scored, np.log([[0.9, 0.2, 0.8], [0.8, 0.1, 0.9]]), hint)
assert scored.requires_grad, "Autograd cannot go back through NumPy or `Tensor(...)`."
expect_close(
    token_log_probs(lambda inputs: table[inputs], two_texts[:1, :2], temperature=2),
    np.log([[0.75]]),
    "Divide the logits by the temperature, before log_softmax. One text still gives (1, T).",
)

# %% [markdown]
# ## The policy gradient
#
# We want a high average reward, $J = \sum_y \pi(y)\,R(y)$. Autograd cannot go back through drawing a
# token, or through `is_right`. But it does not need to. Only $\pi$ depends on the weights. Write
# $\nabla$ for the gradient with respect to them. By the chain rule,
# $\nabla \log \pi = \nabla \pi / \pi$, so $\nabla \pi = \pi\,\nabla \log \pi$. Therefore
#
# $$\nabla J = \sum_y \pi(y)\; R(y)\,\nabla \log \pi(y)$$
#
# We cannot add up all possible replies. But a sum that is weighted by $\pi(y)$ is an average over
# replies that the model *draws*. So draw B replies, and average $R\,\nabla \log \pi$ over those. That
# is the **policy gradient**. To get it from autograd, we make up a loss that has this gradient, with
# a minus sign because optimizers go downhill:
#
# $$L = -\frac{1}{B} \sum_{\text{replies}} R(y)\,\log \pi(y)$$
#
# This is imitation of the model's own replies, in which each counts as much as its reward. Suppose
# that `12.` has the log-probability −1.31 and the reward 1, and `2.` has −0.36 and the reward 0. Then
# $L = -(1 \times -1.31 + 0 \times -0.36) / 2 = 0.655$.
#
# The given `reply_batch(prompts, replies)` joins each prompt to its reply, and pads the short texts
# at the end. It also makes the `mask` in the diagram, which is 1 for a reply's targets, and 0 for the
# prompt's and the padding. So $\log \pi(y)$ is the sum of one row of `log_probs`, where the mask is 1.


# %% nbgrader={"grade": false, "grade_id": "policy_gradient_loss", "locked": false, "schema_version": 3, "solution": true}
#| export
def policy_gradient_loss(log_probs: Tensor, mask: Tensor, rewards: Tensor) -> Tensor:
    """The loss whose gradient raises the mean reward: (B, T), (B, T) and (B,) -> one number."""
    feedback.require_shape(log_probs.shape, mask=mask)
    feedback.require_shape(log_probs.shape[:1], rewards=rewards)
    ### BEGIN SOLUTION
    # A sum, not a mean: the reply's probability is the product of all its tokens'.
    of_replies = (log_probs * mask).sum(1)
    return -(rewards * of_replies).mean()
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "policy_gradient_loss-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
log_probs = Tensor([[-2, -1.2, -0.11], [-2, -0.36, -9]], requires_grad=True)
mask = Tensor([[0, 1, 1], [0, 1, 0]])
loss = policy_gradient_loss(log_probs, mask, Tensor([1, 0]))
hint = "As in the text: sum each row where the mask is 1, and then average over the replies."
expect_close(loss, 0.655, hint)
policy_gradient_loss(log_probs, mask, Tensor([4, -6])).backward()
hint = "With the rewards 4 and -6, each token of a reply gets minus its reward, divided by B."
expect_close(log_probs.grad, [[0, -2, -2], [0, 3, 0]], hint)

# %% [markdown]
# ## Why it needs a baseline
#
# Suppose that a generous judge gives 10 points for any answer, and 11 for a right one. That asks for
# just the same behaviour. But now *every* reply that is drawn gets a strong push upwards. The pushes
# cancel on average, since the probabilities must add up to 1. In one batch they do not, and the one
# point that matters is lost in the luck of the draw.
#
# So subtract a number $b$, the **reward baseline**, from every reward. That does not change the
# average gradient, because $\sum_y \pi(y)\,b\,\nabla \log \pi(y) = b\,\nabla \sum_y \pi(y) = b\,\nabla 1 = 0$.
# It changes only the noise. A good baseline is the reward that we *expect* for this prompt. To
# estimate it, draw a *group* of several replies to the same prompt, and take their mean.
#
# The next cell draws 20 batches from the same model, and measures the *variance* of the gradient: its
# mean squared distance from the average of the 20. Predict what the ten free points do to it.


# %%
def gradient(tokens: Tensor, mask: Tensor, rewards: Array) -> Array:
    sloppy.zero_grad()
    log_probs = token_log_probs(sloppy, tokens)
    policy_gradient_loss(log_probs, mask, Tensor(rewards).flatten()).backward()
    return np.concatenate(
        [p.grad.numpy().ravel() for p in sloppy.parameters() if p.grad is not None]
    )


manual_seed(0)
asked = [prompt for prompt in prompts[::6] for _ in range(8)]  # 5 groups of 8
gradients: dict[str, list[Array]] = {}
for _ in range(20):
    replies = sample_replies(sloppy, asked, 3, END)
    marks = np.array(list(map(is_right, asked, replies)), float).reshape(5, 8)
    generous = marks + 10
    for name, rewards in {
        "rewards 0 and 1": marks,
        "rewards 10 and 11": generous,
        "10 and 11, less the group's mean": generous - generous.mean(axis=1, keepdims=True),
    }.items():
        gradients.setdefault(name, []).append(gradient(*reply_batch(asked, replies), rewards))
for name, twenty in gradients.items():
    print(f"{name:33} variance {np.var(twenty, axis=0).sum():9.2f}")

# %% [markdown]
# The free points multiply the variance many times over. Averaging N batches divides a variance by N,
# so you would need that many times more replies for an equally good step. With the group's mean as
# the baseline, nearly all of that variance is gone, and the result would be the same for any number
# of free points. The mean is not the best possible baseline: here, the plain rewards 0 and 1 happen
# to do better still. But it is a good one that needs no knowledge of the judge.
#
# (The proof above assumed that $b$ does not depend on the reply. But each reply is one of the 8 that
# make its group's mean. That shrinks the average gradient to 7/8 of its size, in the same direction.)
#
# A reward minus its baseline is called the **advantage**: how much better this reply was than usual.
# A reply with a negative advantage is made *less* likely.
#
# **Group relative policy optimization (GRPO)** also divides by the group's standard deviation $s$, so
# that it does not matter whether rewards are out of 1 or out of 100:
#
# $$A = \frac{R - \text{mean}}{s + 0.0001}$$
#
# For the rewards (1, 0, 0, 0), the mean is 0.25. The squared differences from it add up to 0.75.
# Divide that by G − 1 = 3, where G is the group's size, and take the root: $s = 0.5$. (In NumPy, that
# is `std` with `ddof=1`.) So the advantages are (1.5, −0.5, −0.5, −0.5). If a group's rewards are all
# equal, $s$ is 0, and the 0.0001 makes the advantages 0 instead of NaN.

# %% [markdown]
# ![The prompt 7+5= goes to the policy, which draws four replies: 12, 2, 2 and 3. The checker gives them the rewards 1, 0, 0 and 0. Their advantages are 1.5, −0.5, −0.5 and −0.5, so the first is made likelier, and the others less likely.](diagrams/group.png)

# %% [markdown]
# Rewards need no gradient, so work in NumPy here. Each row of `groups` is one prompt's group. Return
# a Tensor of the same shape. With `keepdims=True`, the rows' means are a column, which broadcasts
# against the rows.


# %% nbgrader={"grade": false, "grade_id": "group_advantages", "locked": false, "schema_version": 3, "solution": true}
#| export
def group_advantages(rewards: Any) -> Tensor:
    """Rewards (prompts, G) -> how much better each is than the others in its row, in that shape.

    >>> group_advantages([[0, 1000, 2000], [5, 5, 5]])
    Tensor([[-1.,  0.,  1.],
            [ 0.,  0.,  0.]])
    """
    groups = feedback.as_groups(rewards)
    # Shifting a row changes no advantage. Equal rewards become exactly 0, with no rounding error.
    groups = groups - groups[:, :1]
    ### BEGIN SOLUTION
    # Along the rows: a reply is compared only with other replies to its own prompt.
    mean = groups.mean(axis=1, keepdims=True)
    spread = groups.std(axis=1, ddof=1, keepdims=True)
    return Tensor((groups - mean) / (spread + 1e-4))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "group_advantages-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
advantages = group_advantages([[1, 0, 0, 0], [10, 30, 30, 30]])
assert isinstance(advantages, Tensor), "Return a Tensor."
expect_close(
    advantages,
    [[1.5, -0.5, -0.5, -0.5], [-1.5, 0.5, 0.5, 0.5]],
    "The first row is the example in the text. Each row has its own mean, and its own s (ddof=1).",
    rtol=1e-3,
)
with no_warnings("Add 0.0001 to s, so that equal rewards do not divide by 0."):
    expect(group_advantages([[0.1, 0.1, 0.1]]), [[0, 0, 0]], "No reply here beats another.")

# %% [markdown]
# ## Small steps
#
# Writing replies is slow, so we would like to take several steps on each batch. But after the first
# step, the replies come from an *old* policy, and not from the one that we are training. The
# **probability ratio** of a token says how much likelier it has become since it was drawn:
#
# $$\rho = \frac{\pi}{\pi_\text{old}} = e^{\log \pi - \log \pi_\text{old}}$$
#
# If a token is now twice as likely, a fresh batch would hold it twice as often, so it should count
# twice. Therefore we maximize $\rho A$. At the first step $\rho$ is 1, but its gradient is not 0:
# $\pi_\text{old}$ is a constant, so $\nabla (\rho A) = \rho A\,\nabla \log \pi$. That is the policy
# gradient again.
#
# Many steps on one lucky batch would still go too far. The **clipped objective** stops growing once a
# token's probability has changed by a fraction $\epsilon$ in the direction that we want. That is up
# if $A$ is positive, and down if it is negative:
#
# $$\min\big(\rho A,\;\; \text{clamp}(\rho,\; 1 - \epsilon,\; 1 + \epsilon)\,A\big)$$
#
# With $\epsilon = 0.2$ and $A = 1$, a ratio of 1.5 earns min(1.5, 1.2) = 1.2. That is a constant, so
# the gradient is 0. But a ratio of 0.5 earns min(0.5, 0.8) = 0.5. This token has moved the wrong way,
# and it keeps its gradient, so it can come back.

# %% [markdown]
# ![Two graphs of the clipped objective against the ratio. For an advantage of 1, it rises until the ratio is 1.2, and then is flat. For an advantage of −1, it is flat until the ratio is 0.8, and then falls. The flat parts have no gradient.](diagrams/clipping.png)

# %% [markdown]
# Write it for each element. Tensors have `x.clamp(low, high)`, and `x.minimum(y)`.


# %% nbgrader={"grade": false, "grade_id": "clipped_objective", "locked": false, "schema_version": 3, "solution": true}
#| export
def clipped_objective(ratios: Tensor, advantages: Tensor, epsilon: float = 0.2) -> Tensor:
    """What each token earns, given its probability ratio and its advantage. The two broadcast."""
    ### BEGIN SOLUTION
    # The minimum comes after the product, because a negative advantage reverses the order.
    clamped = ratios.clamp(1 - epsilon, 1 + epsilon)
    return (ratios * advantages).minimum(clamped * advantages)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "clipped_objective-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
ratios = Tensor([[0.5, 1, 1.5], [0.5, 1, 1.5]], requires_grad=True)
earned = clipped_objective(ratios, Tensor([[1], [-1]]))
hint = "The rows are the two graphs. Multiply by the advantage before you take the minimum."
expect_close(earned, [[0.5, 1, 1.2], [-0.8, -1, -1.5]], hint)
earned.sum().backward()
expect_close(ratios.grad, [[1, 1, 0], [0, -1, -1]], "Only the flat parts have no gradient.")
expect_close(clipped_objective(Tensor([2]), Tensor([10]), 0.5), [15], "Here epsilon is 0.5.")

# %% [markdown]
# ## Staying near the start
#
# Clipping limits what one batch can do, but a thousand small steps can still lead anywhere. And a
# reward says only a part of what we want: it may not notice if the model forgets its English. So keep
# a frozen copy of the model as it was at the start, the **reference model**, and charge the policy
# for moving away from it.
#
# The usual measure of that distance is the *KL divergence*: the average of
# $\log \pi - \log \pi_\text{ref}$ over the tokens that the policy draws. It is 0 if the two models
# agree, and positive otherwise. For a single token, though, that difference is often negative, and it
# is noisy. GRPO uses a better estimate:
#
# $$k = e^d - d - 1, \qquad\text{where}\quad d = \log \pi_\text{ref} - \log \pi$$
#
# Here $-d$ is the difference from before, and $e^d - 1$ is extra. Since $e^d = \pi_\text{ref} / \pi$,
# its average is $\sum \pi \cdot \pi_\text{ref} / \pi = 1$, and the extra part averages to 0. So $k$
# has the right average. It is also never negative, because the curve $e^d$ never goes below its
# tangent, the line $1 + d$. If the policy gives a token 0.5, and the reference
# gives it 0.25, then $d = -0.693$, and $k = 0.5 + 0.693 - 1 = 0.193$.


# %% nbgrader={"grade": false, "grade_id": "kl_estimate", "locked": false, "schema_version": 3, "solution": true}
#| export
def kl_estimate(log_probs: Tensor, ref_log_probs: Tensor) -> Tensor:
    """For each token that the policy drew, an estimate of its KL divergence from the reference."""
    ### BEGIN SOLUTION
    # The tokens were drawn from the policy, so the policy is the one that is subtracted.
    d = ref_log_probs - log_probs
    return d.exp() - d - 1
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "kl_estimate-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
policy, reference = Tensor([0.5, 0.3, 0.2], requires_grad=True), Tensor([0.25, 0.3, 0.45])
estimates = kl_estimate(policy.log(), reference.log())
hint = "The first is the example in the text. d is the reference's minus the policy's."
expect_close(estimates, [0.193147, 0, 0.439070], hint)
assert estimates.requires_grad, "Autograd cannot go back through NumPy. Tensors have `.exp()`."

# %% [markdown]
# ## GRPO's loss
#
# Now put the parts together. Every token of a reply gets that reply's advantage, so the B advantages
# must become a column, (B, 1). A token's loss is
#
# $$-\,\text{clipped objective}(\rho, A) \;+\; \beta\,\rho\,k$$
#
# The second term is the **KL penalty**, and $\beta$ sets its strength. It has the factor $\rho$ for
# the same reason as the first: the old policy drew these tokens.
#
# The batch's loss is the mean over *all the tokens where the mask is 1*, so each token counts the
# same, in a long reply or a short one. If there are none, the loss is 0. For example, take a reply of
# three tokens with $A = 1$, and one of one token with $A = -1$. With $\rho = 1$ and $\beta = 0$, the
# loss is (−1 − 1 − 1 + 1) / 4 = −0.5.
#
# The given lines check the shapes, and detach the old policy and the reference. If there is no
# reference, they supply one for which $k$ is 0, so you need no `if`.


# %% nbgrader={"grade": false, "grade_id": "grpo_loss", "locked": false, "schema_version": 3, "solution": true}
#| export
def grpo_loss(
    log_probs: Tensor,
    old_log_probs: Tensor,
    advantages: Tensor,
    mask: Tensor,
    ref_log_probs: Tensor | None = None,
    beta: float = 0.0,
    epsilon: float = 0.2,
) -> Tensor:
    """GRPO's loss for B replies. `advantages` is (B,), and the other tensors are (B, T)."""
    feedback.require_shape(log_probs.shape[:1], advantages=advantages)
    log_probs, old_log_probs, ref_log_probs = feedback.within_replies(
        mask, log_probs, old_log_probs, ref_log_probs, beta
    )
    ### BEGIN SOLUTION
    ratios = (log_probs - old_log_probs).exp()
    # As a column, each reply's advantage goes to all of its tokens.
    earned = clipped_objective(ratios, advantages.unsqueeze(1), epsilon)
    losses = beta * ratios * kl_estimate(log_probs, ref_log_probs) - earned
    return (losses * mask).sum() / mask.sum().clamp(min=1)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "grpo_loss-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
now = Tensor(np.log(np.full((2, 3), 0.5)), requires_grad=True)
mask, up_and_down = Tensor([[1, 1, 1], [0, 1, 0]]), Tensor([1, -1])
loss = grpo_loss(now, now, up_and_down, mask)
hint = "As in the text, each ratio is exp(0) = 1. Add up only the mask's 4 tokens, and divide by 4."
expect_close(loss, -0.5, hint)
loss.backward()
expect_close(now.grad, [[-0.25] * 3, [0, 0.25, 0]], "Where the ratio is 1, each token gets -A / 4.")
halved = Tensor(np.log(np.full((2, 3), 0.25)))
hint = "Every ratio is 2 here, and epsilon is 0.5. So the tokens earn 1.5, 1.5, 1.5 and -2."
expect_close(grpo_loss(now, halved, up_and_down, mask, epsilon=0.5), -0.625, hint)
hint = (
    "Here A is 0, every ratio is 2, k is 0.193 and beta is 10. The penalty has all three factors."
)
expect_close(grpo_loss(now, halved, Tensor([0, 0]), mask, halved, beta=10), 3.86294, hint)
hint = "Here the policy equals the reference, so k is 0. The old policy has no part in k."
expect_close(grpo_loss(now, halved, Tensor([0, 0]), mask, now, beta=10), 0, hint)
with no_warnings("If the mask is all 0, divide by 1 instead."):
    expect_close(grpo_loss(now, now, up_and_down, mask * 0), 0, "There is no token to learn from.")

# %% [markdown]
# ## The trainer
#
# The given half of `GRPOTrainer` has `step(prompts)`. It draws a group of replies to each prompt,
# calls `reward(prompt, reply)` on each, and passes the batch to your `learn`. The first G rows of
# `tokens` are the first prompt's group, and so on, so the rows are in the order of the flattened
# `rewards`.
#
# In `learn`, turn the rewards into advantages, and take `self.updates` steps on that batch. For each
# one, compute GRPO's loss, with `self.beta` and `self.epsilon`, and give it to `self.update(loss)`.
# That given method does the usual work: it zeroes the gradients, calls `backward`, limits the
# gradient's norm, and steps the optimizer.
#
# - The policy is `self.model`. Its log-probabilities must be computed again for every step.
# - The old log-probabilities are the policy's from before the *first* step, and stay the same.
# - Run `self.reference` only if `self.beta` is not 0, since there may be none otherwise. Run it once,
#   inside `with no_grad():`. If you do not run it, give `grpo_loss` None for its log-probabilities.
# - The replies were drawn at `self.temperature`, so use it in every call of `token_log_probs`.


# %% nbgrader={"grade": false, "grade_id": "GRPOTrainer", "locked": false, "schema_version": 3, "solution": true}
#| export
class GRPOTrainer(feedback.GRPOParts):
    """Trains a language model on its own replies, so that `reward(prompt, reply)` rises.

    Both are lists of token ids, and the reply comes without its end token. `step(prompts)` learns
    from one batch, and `fit(prompts, steps, batch_size)` from many.
    """

    def learn(self, tokens: Tensor, mask: Tensor, rewards: Array) -> None:
        """Learn from texts (B, T + 1), with their mask (B, T) and their rewards (B / G, G)."""
        ### BEGIN SOLUTION
        advantages = group_advantages(rewards).flatten()
        old = ref = None
        if self.beta:
            with no_grad():
                ref = token_log_probs(self.reference, tokens, self.temperature)
        for _ in range(self.updates):
            log_probs = token_log_probs(self.model, tokens, self.temperature)
            if old is None:  # nothing has changed yet, so this is the policy that drew the replies
                old = log_probs.detach()
            self.update(grpo_loss(log_probs, old, advantages, mask, ref, self.beta, self.epsilon))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "GRPOTrainer-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
class Coin(Layer):
    """A model with two tokens, which pays no attention to its input."""

    def __init__(self, lean: float = 0) -> None:
        self.logits = Parameter(Tensor([lean, -lean]))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.logits.expand(*tokens.shape, 2)


def lean_after(rewards: list[float], start: float = 0, **settings: Any) -> Tensor:
    """The first logit, after learning from the replies 0 and 1."""
    coin = Coin(start)
    trainer = GRPOTrainer(coin, SGD(coin.parameters(), lr=1), max, None, **settings)
    trainer.learn(*reply_batch([[0], [0]], [[0], [1]]), np.array([rewards]))
    return coin.logits[0]


hint = "The rewards 1 and 0 have the advantages 0.707 and -0.707. Give their loss to `self.update`."
expect_close(lean_after([1, 0]), 0.353503, hint)
hint = "After one update, both ratios are clipped, so a second does nothing. Keep `old` as it was."
expect_close(lean_after([1, 0], updates=2), 0.353503, hint)
hint = "With epsilon=0.9, the second update is not clipped. Use `self.updates` and `self.epsilon`."
expect_close(lean_after([1, 0], updates=2, epsilon=0.9), 0.666257, hint)
hint = "The rewards are equal here, so only the KL penalty acts. It pulls towards `self.reference`."
expect_close(lean_after([1, 1], beta=0.5, reference=Coin(-1)), -0.25, hint)
hint = "Score with `self.temperature`, in both models."
expect_close(lean_after([1, 1], beta=0.5, reference=Coin(-1), temperature=2), -0.0625, hint)
hint = "The old log-probabilities need `self.temperature` too, so that the first ratios are 1."
expect_close(lean_after([1, 0], start=1, temperature=2), 1.176752, hint)

# %% [markdown]
# ## Use it: better than its examples
#
# The reward is `is_right`. The model is never shown an answer: it is only told which of its own were
# right. We plot the reward, because GRPO's loss says nothing about progress. The advantages in each
# group add up to 0, however good the model is.

# %%
manual_seed(0)
adder = copy.deepcopy(sloppy)
trainer = GRPOTrainer(adder, Adam(adder.parameters(), lr=3e-4), is_right, END, max_new_tokens=3)
history = trainer.fit(prompts, steps=40, batch_size=16)
print(f"Right: {accuracy(sloppy):.0%} before, and {accuracy(adder):.0%} after.")
plt.figure(figsize=(6.4, 3.2), layout="constrained")
plt.plot(range(1, 41), history["reward"])
plt.xlabel("step")
plt.ylabel("mean reward of the replies drawn")
plt.show()

# %% [markdown]
# It has learned to carry. Notice what made that possible: it already drew the right reply now and
# then. RL strengthens what a model sometimes does, which is why it comes *after* imitation.
#
# These 25 sums can be learned by heart. `tito milestone run reason` does the same with two-digit
# sums, and tests the model on some that it has never seen.
#
# ## A reward that gets hacked
#
# Few things can be checked as exactly as a sum. Take lesson 24's tiny chat model, which answers
# questions about Python. Its good answers tend to use the manual's word "statement". So here is a
# cheap reward: a point for each time that the word appears.
#
# Predict what the model will learn. The cell trains it twice: with no KL penalty, and with one. A high
# temperature makes it try more kinds of reply.

# %%
from tinytorch._support.llama import TINY_LLAMA

chat_model, chat_format = Llama.from_pretrained(TINY_LLAMA), ChatFormat(TINY_LLAMA)
decode, ends = chat_format.tokenizer.decode, chat_format.end_ids
questions = [
    chat_format.encode([{"role": "user", "content": f"What is {word}?"}])
    for word in ("while", "assert", "import")
]


def sounds_expert(prompt: list[int], reply: list[int]) -> int:
    return decode(reply).count("statement")


def show(title: str, model: Llama) -> None:
    print(title)
    for reply in sample_replies(model, questions, 12, ends, temperature=0):
        print(f"    {decode(reply)!r:.90}")


show("before", chat_model)
plt.figure(figsize=(6.4, 3.2), layout="constrained")
for beta in (0, 1):
    manual_seed(1)
    tuned = copy.deepcopy(chat_model)
    optimizer = Adam(tuned.parameters(), lr=1e-3)
    trainer = GRPOTrainer(
        tuned, optimizer, sounds_expert, ends, max_new_tokens=12, temperature=2, beta=beta
    )
    plt.plot(range(1, 31), trainer.fit(questions, steps=30)["reward"], label=f"β = {beta}")
    show(f"after, with beta = {beta}", tuned)
plt.xlabel("step")
plt.ylabel("mean reward of the replies drawn")
plt.legend()
plt.show()

# %% [markdown]
# Without the penalty, the curve looks like a great success, and the model is ruined. It did just what
# we paid for. Earning a reward in a way that its author did not mean is called **reward hacking**.
# Nothing in the curve warns you of it, so *read the replies*.
#
# With the penalty, the reward rises only a little, and the model still answers the question. The
# reference finds "statement statement" very unlikely, so that costs more than it earns. But the
# penalty does not repair the reward. It only limits how far the model goes, and it holds back real
# improvements too.
#
# ## Learning from pairs
#
# No program can check that a reply is helpful. But a person can look at two, and say which is better.
# A prompt with a *chosen* and a *rejected* reply is a **preference pair**. One way to use such pairs
# is to train a second model to predict them, and then use its score as the reward. That is called
# **reinforcement learning from human feedback (RLHF)**. The second model has flaws too, which the
# policy will find, so RLHF needs the KL penalty.
#
# There is a shortcut. One can prove that the best policy for a reward $R$, with a KL penalty, is the
# reference with each reply's probability multiplied by $e^{R / \beta}$, and then rescaled to add up to 1.
# Take logarithms, and solve for the reward:
#
# $$R(y) = \beta\,\big(\log \pi(y) - \log \pi_\text{ref}(y)\big) + \text{a constant for the prompt}$$
#
# So a policy *implies* a reward: it values the replies that it has made likelier. **Direct preference
# optimization (DPO)** trains that implied reward to agree with the pairs. Let the *margin* $z$ be the
# chosen reply's implied reward minus the rejected one's, in which the constant cancels. Take
# sigmoid($z$) as the probability that a person prefers the chosen one. The loss is the cross-entropy:
#
# $$L = -\log \text{sigmoid}(z) = \log(1 + e^{-z})$$

# %% [markdown]
# ![The chosen reply has the log-probability −1.0 under the policy and −1.5 under the reference, so it has risen by 0.5. The rejected reply has −2.0 and −0.5, so it has fallen by 1.5. The difference is 2. Times a beta of 0.5, that makes the margin 1, and the loss 0.313.](diagrams/pair.png)

# %% [markdown]
# At the start the policy is the reference, so $z = 0$ and the loss is log 2 = 0.693.
#
# Return the mean over the pairs. Each argument holds the log-probabilities of whole replies. Those
# of long replies can differ by hundreds, and then $e^{-z}$ overflows. `x.logaddexp(y)` computes
# $\log(e^x + e^y)$ safely, and `y` may be a plain number.


# %% nbgrader={"grade": false, "grade_id": "dpo_loss", "locked": false, "schema_version": 3, "solution": true}
#| export
def dpo_loss(
    chosen: Tensor, rejected: Tensor, ref_chosen: Tensor, ref_rejected: Tensor, beta: float = 0.1
) -> Tensor:
    """DPO's loss, from the log-probabilities (B,) of the replies under the policy and the reference."""
    feedback.require_shape(
        chosen.shape, rejected=rejected, ref_chosen=ref_chosen, ref_rejected=ref_rejected
    )
    ### BEGIN SOLUTION
    margins = beta * ((chosen - ref_chosen) - (rejected - ref_rejected))
    # 1 is e to the power 0, so this is log(1 + exp(-z)), with no overflow.
    return (-margins).logaddexp(0).mean()
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "dpo_loss-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
loss = dpo_loss(Tensor([-1]), Tensor([-2]), Tensor([-1.5]), Tensor([-0.5]), beta=0.5)
hint = "As in the diagram, z is 1. The loss is log(exp(0) + exp(-z)), and -x.f() means -(x.f())."
expect_close(loss, 0.313262, hint)
chosen, same = Tensor([-5, -3005], requires_grad=True), Tensor([-5, -5])
with no_warnings("The second pair's margin is -300. Use `logaddexp`."):
    loss = dpo_loss(chosen, same, same, same)
expect_close(loss, 150.34657, "The margins are 0 and -300. Take the mean of their losses.")
loss.backward()
expect_close(chosen.grad, [-0.025, -0.05], "The pair that is ranked wrongly gets the larger push.")

# %% [markdown]
# DPO draws no replies and calls no reward, so its trainer is short. The given `step(pairs)` makes
# one batch, with all the chosen replies in its first half, and the rejected ones, in the same order,
# in its second. Then it updates the model on your `loss`.
#
# Score the batch with `self.model`, and with `self.reference` inside `no_grad()`. Add up each reply's
# log-probabilities, as you did for the policy gradient, and use `self.beta`. `x.chunk(2)` cuts a
# tensor into its halves.


# %% nbgrader={"grade": false, "grade_id": "DPOTrainer", "locked": false, "schema_version": 3, "solution": true}
#| export
class DPOTrainer(feedback.DPOParts):
    """Trains a language model on (prompt, chosen reply, rejected reply), each a list of token ids.

    `step(pairs)` learns from one batch, and `fit(pairs, steps, batch_size)` from many.
    """

    def loss(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """The loss of B pairs, from texts (2B, T + 1) and their mask (2B, T), the chosen first."""
        ### BEGIN SOLUTION
        chosen, rejected = (token_log_probs(self.model, tokens) * mask).sum(1).chunk(2)
        with no_grad():  # the reference never learns, so it needs no graph
            references = (token_log_probs(self.reference, tokens) * mask).sum(1)
        ref_chosen, ref_rejected = references.chunk(2)
        return dpo_loss(chosen, rejected, ref_chosen, ref_rejected, self.beta)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "DPOTrainer-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
class BentCoin(Layer):
    """A model with two tokens, which gives token 0 the same probability after any input."""

    def __init__(self, chance: float) -> None:
        self.logits = Parameter(Tensor([chance, 1 - chance]).log())

    def forward(self, tokens: Tensor) -> Tensor:
        return self.logits.expand(*tokens.shape, 2)


bent = BentCoin(0.8)
judge = DPOTrainer(bent, SGD(bent.parameters(), lr=1), None, beta=1, reference=BentCoin(0.4))
loss = judge.loss(*reply_batch([[1, 1], [1, 1]], [[0, 0], [1]]))
hint = (
    "The chosen reply, (0, 0), is 4 times likelier than in the reference, and the rejected one, "
    "(1,), is 3 times less likely. `self.beta` is 1, so the margin is log 12. "
    "Sum each row where the mask is 1."
)
expect_close(loss, np.log(1 + 1 / 12), hint)
assert loss.requires_grad, "Only the reference belongs inside `no_grad()`."

# %% [markdown]
# Back to the sloppy model. For each sum, the chosen reply is the right one. The rejected one has the
# carry wrong: 2 in place of 12, or 17 in place of 7. We try two values of $\beta$, and follow the
# probability of the chosen reply: its mean over the 25 sums, and its lowest.

# %%
pairs = [
    (prompt, digits.encode(f"{a + b}."), digits.encode(f"{(a + b + 10) % 20}."))
    for prompt, (a, b) in zip(prompts, sums)
]
right_texts, right_mask = reply_batch(prompts, [pair[1] for pair in pairs])

figure, (left, right) = plt.subplots(1, 2, figsize=(7.5, 3.2), layout="constrained")
for strength in (0.1, 2):
    adder = copy.deepcopy(sloppy)
    dpo = DPOTrainer(adder, Adam(adder.parameters(), lr=1e-4), END, beta=strength)
    chances = []
    for _ in range(60):
        with no_grad():
            of_replies = (token_log_probs(adder, right_texts) * right_mask).sum(1)
        chances.append(of_replies.exp().tolist())
        dpo.step(pairs)
    print(f"beta = {strength:3}: {accuracy(adder):.0%} right")
    (line,) = left.plot(dpo.history["loss"], label=f"β = {strength}")
    right.plot(np.mean(chances, axis=1), color=line.get_color())
    right.plot(np.min(chances, axis=1), "--", color=line.get_color())
left.set(xlabel="step", ylabel="DPO's loss")
right.set(xlabel="step", ylabel="probability of the chosen reply")
left.legend()
right.legend(["mean", "lowest"])
plt.show()

# %% [markdown]
# Both losses fall. With the large $\beta$, a small change makes a large margin, so the loss is soon
# near 0, and the model stops changing. With the small one, it has to push the two replies much further
# apart. Look at its dashed line: after a while, some chosen replies become *less* likely than they
# were at the start. The loss sees only the difference between
# two replies. It is content if both fall, as long as the rejected one falls faster. The probability
# then goes to replies that are in no pair, and which DPO never looks at.
#
# (The usual $\beta$ is 0.1, for replies of hundreds of tokens. Ours have two or three.)

# %% [markdown]
# **Written question.** Train a fresh copy of `sloppy` with DPO as above, with `beta=2`, but only on
# the pairs whose sum is 10 or more. Print its likeliest reply to all 25 sums. Which sums does it now
# get wrong, and what do its wrong replies have in common? Explain why the loss did not prevent that,
# and why GRPO on all 25 prompts would.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-one-sided", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# It gets the sums of 10 or more right, but now fails on several below 10, which it knew before. The
# wrong replies are too large, such as 4+5=10 and 4+4=9. Every chosen reply in the data is the larger
# of its pair, and starts with 1. So leaning that way widens every margin, and no pair speaks against
# it. DPO's loss looks only at the replies in its pairs, so it cannot see the damage. GRPO draws fresh
# replies to every prompt, so 4+5=10 would appear in a group, and get a negative advantage.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports that sums below 10 go wrong, with replies that are too large, or start with 1.
# - 1 point: says that no pair speaks against that habit, whereas GRPO scores the model's own current
#   replies, and so would meet the mistake.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: writing costs more than reading
#
# A step of GRPO writes some replies, and then scores the same tokens. With a KV cache, both take
# about the same number of multiplications. Predict which is slower, and what happens to each when the
# group is 8 times as large.

# %%
from functools import partial

from tinytorch.utils.profiler import typical_time

for group_size in (2, 16):
    group = questions[:1] * group_size
    write = partial(sample_replies, chat_model, group, max_new_tokens=32)
    with no_grad():
        read = partial(token_log_probs, chat_model, reply_batch(group, write())[0])
        writing, reading = (1000 * typical_time(each, repeats=3) for each in (write, read))
    print(f"{group_size:2} replies of 32 tokens: write {writing:5.1f} ms, score {reading:5.1f} ms")

# %% [markdown]
# Writing is the slower. It calls the model 32 times, and each call must wait for the token before.
# Scoring knows all the tokens, so it needs one call, whose work grows with the group. In writing,
# the replies of a group share the 32 calls, so 8 times as many take less than 8 times as long.
#
# With replies of thousands of tokens, writing takes most of the time of RL. That is why large runs
# hand it to a separate program that is built for serving, and why it pays to take several `updates`
# on a batch. DPO writes nothing, which is much of its appeal.
#
# ## In PyTorch
#
# PyTorch has none of this built in. The usual library is Hugging Face's `trl`, which has a
# `GRPOTrainer` and a `DPOTrainer`. Your losses and their gradients are the same as its defaults:
# `loss_type="dapo"` for GRPO, and `"sigmoid"` for DPO. It calls a reply a *completion*, your
# `group_size` is its `num_generations`, and `updates` is `num_iterations`.
#
# The first GRPO paper took a mean within each reply, and then over the replies, and its KL penalty
# had no $\rho$. The clipped objective comes from an older method, *proximal policy optimization*
# (PPO), which trains a second network to predict the baseline. GRPO's groups save that network.
#
# ## What to remember
#
# - The policy gradient is imitation of the model's own replies, each weighted by its reward. The
#   reward needs no gradient, so any program can be the judge.
# - A baseline leaves the average gradient alone, and removes much of its noise. GRPO's baseline is
#   the mean reward of a group of replies to one prompt.
# - Clipping keeps the policy near the one that drew the batch. The KL penalty keeps it near the one
#   that it started as.
# - A model learns what you reward, and not what you meant. Read its replies.
# - DPO learns from fixed pairs, with no sampling. It controls only the margin within each pair.
#
# ## To think over
#
# **1.** A model gets a hard problem right once in 1,000 tries. With groups of 8, how often does that
# problem teach it anything? What about a problem that it always gets right?
#
# <details><summary>Answer</summary>
#
# Only a group with different rewards has advantages that are not 0. The chance of at least one right
# reply is $1 - 0.999^8$, or about 0.8%. A problem that it always gets right teaches nothing at all.
# The useful problems are those that it sometimes solves, so real runs choose their prompts with care.
#
# </details>
#
# **2.** Replies are too long, so you use minus the number of tokens as the reward. What will the
# model learn?
#
# <details><summary>Answer</summary>
#
# To say nothing: an end token at once earns the highest reward. Try it on the chat model, with
# `lambda prompt, reply: -len(reply)`. A reward must pay for a good answer first, and charge only a
# little for length.
#
# </details>
#
# **3.** You multiply every reward by 100. What changes in the plain policy gradient, and in GRPO?
#
# <details><summary>Answer</summary>
#
# The plain gradient becomes 100 times as large. In GRPO, the differences from the mean and their
# standard deviation both grow 100 times, so the advantages stay the same, but for the 0.0001. That
# has a cost: if a group's rewards differ only by a little noise, such as 0.50 and 0.51, the noise is
# scaled up until it counts as much as right against wrong.
#
# </details>
#
# To read: Shao and others, *DeepSeekMath* (2024), for GRPO; and Rafailov and others, *Direct
# Preference Optimization* (2023). The policy gradient is from Williams, *Simple Statistical
# Gradient-Following Algorithms for Connectionist Reinforcement Learning* (1992).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 32`.)

# %%
import tito

tito.test()
