"""A small GPT learns two-digit addition from sloppy examples, and then gets it right by reward.

Most of the examples that need a carry forget it, and the model copies that habit. Your GRPO then
tells it only which of its own answers are right. The held-out sums appear in neither phase.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from helpers.common import backend, finish, options, replayed
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import Tensor, nn, optim
from tinytorch.core.training import set_rate
from tinytorch.models.transformer import GPT
from tinytorch.text.tokenization import CharTokenizer
from tinytorch.tuning.alignment import GRPOTrainer, sample_replies

Sum = tuple[int, int]
TOKENIZER = CharTokenizer("0123456789+=")
PROMPT, DIGITS = len("47+38="), len("085")
SLOPPY = 0.7  # the share of the examples that forget to carry
TARGET, LEAST_GAIN = 0.95, 0.2
MAX_IMITATION_STEPS, SETTLING_STEPS, MAX_REWARD_STEPS = 4000, 1800, 1000
IMITATION_RATE, REWARD_RATE = 2e-3, 1e-4


def right(a: int, b: int) -> int:
    return a + b


def sloppy(a: int, b: int) -> int:
    """It forgets the carry from the ones: 47 + 38 = 75."""
    return a + b - 10 * (a % 10 + b % 10 >= 10)


def written(a: int, b: int, answer: Callable[[int, int], int] = right) -> list[int]:
    """The answer starts with its ones, as you work it out on paper: 47+38=580, for 085."""
    return TOKENIZER.encode(f"{a}+{b}=" + f"{answer(a, b):0{DIGITS}}"[::-1])


def checker(prompt: list[int], reply: list[int]) -> bool:
    a, b = map(int, TOKENIZER.decode(prompt[:-1]).split("+"))
    return prompt + reply == written(a, b)


def shuffled(sums: list[Sum]) -> list[Sum]:
    return [sums[n] for n in torch.randperm(len(sums)).tolist()]


def split(numbers: Sequence[int]) -> tuple[list[Sum], list[Sum]]:
    """A tenth is held out. b + a goes where a + b does, so that it cannot give the answer away."""
    pairs = [(a, b) for a in numbers for b in numbers if a <= b]
    held = set(shuffled(pairs)[: len(pairs) // 10])
    held |= {(b, a) for a, b in held}
    rest = [(a, b) for a in numbers for b in numbers if (a, b) not in held]
    return shuffled(rest), shuffled(sorted(held))


def score(model: GPT, sums: list[Sum], *answers: Callable[[int, int], int]) -> float:
    """The share of the sums for which the likeliest reply is one of the `answers`."""
    prompts = [written(*each)[:PROMPT] for each in sums]
    replies = sample_replies(model, prompts, DIGITS, temperature=0)
    allowed = ([written(*each, answer)[PROMPT:] for answer in answers] for each in sums)
    return float(np.mean([reply in some for reply, some in zip(replies, allowed)]))


def imitate(model: GPT, sums: list[Sum], check: Callable[[int], None]) -> None:
    """Until it answers as the examples do. How long that takes depends much on the seed."""
    texts = torch.tensor([[written(*each, way) for way in (right, sloppy)] for each in sums])
    optimizer = optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0.1)

    def step(rows: Tensor) -> Tensor:
        optimizer.zero_grad()
        logits = model(rows[:, :-1])[:, PROMPT - 1 :]
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, PROMPT:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        return loss

    def rates() -> Iterator[float]:
        yield from np.linspace(0, IMITATION_RATE, 100).tolist()
        for _ in range(MAX_IMITATION_STEPS // 100):
            if score(model, sums[:200], right, sloppy) >= 0.95:
                break
            yield from [IMITATION_RATE] * 100
        # Most examples hide which sums carry, and rewards work slowly until it has noticed.
        yield from np.linspace(IMITATION_RATE, 0, SETTLING_STEPS).tolist()

    take = replayed(step) or step
    for done, rate in enumerate(rates(), 1):
        set_rate(optimizer, rate)
        take(texts[torch.randint(len(sums), (64,)), (torch.rand(64) < SLOPPY).long()])
        if done % 100 == 0:
            check(done)


def reinforce(model: GPT, sums: list[Sum], check: Callable[[int], None]) -> list[float]:
    """Until it gets nearly all of its training sums right. Returns each step's mean reward."""
    optimizer = optim.Adam(model.parameters())
    trainer = GRPOTrainer(model, optimizer, checker, end_token=None, max_new_tokens=DIGITS)
    prompts = [written(*each)[:PROMPT] for each in sums]
    for done, rate in enumerate(np.linspace(REWARD_RATE, 0, MAX_REWARD_STEPS).tolist(), 1):
        set_rate(optimizer, rate)
        trainer.step([prompts[n] for n in torch.randint(len(prompts), (16,)).tolist()])
        if done % 25 == 0:
            check(done)
            # A few sums are quick to try, but could pass by luck.
            if all(score(model, sums[:count], right) >= 0.975 for count in (300, 3000)):
                break
    return trainer.history["reward"]


def run(seed: int, numbers: Sequence[int] = range(10, 100), width: int = 64) -> tuple[bool, Figure]:
    torch.manual_seed(seed)
    training, held_out = split(numbers)
    model = GPT(TOKENIZER.vocab_size, width, 2, 4, PROMPT + DIGITS)
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    first, second = figure.subplots(1, 2, sharey=True)
    shown = next(each for each in held_out if right(*each) != sloppy(*each))
    curve: dict[int, float] = {}

    def check(done: int) -> None:
        curve[done] = score(model, held_out, right)
        prompt = written(*shown)[:PROMPT]
        (reply,) = sample_replies(model, [prompt], DIGITS, temperature=0)
        said = TOKENIZER.decode(prompt + reply[::-1])
        print(f"  step {done:5,}: {curve[done]:6.1%} of the held-out sums   {said}", flush=True)

    print(f"Imitating {len(training):,} sums, where {SLOPPY:.0%} of the examples forget to carry")
    imitate(model, training, check)
    first.plot(list(curve), list(curve.values()), "o-")
    before = curve[max(curve)]
    curve = {0: before}
    print("Learning from rewards: 8 tries at each of 16 sums in a step")
    rewards = reinforce(model, training, check)
    after = curve[max(curve)]
    print(f"Right on {len(held_out):,} held-out sums: {before:.1%} before, and {after:.1%} after")

    second.plot(range(1, len(rewards) + 1), rewards, "C1", alpha=0.4, label="mean reward")
    second.plot(list(curve), list(curve.values()), "o-", label="held out")
    second.axhline(TARGET, color="gray", linestyle=":", label="target")
    first.set(title="imitation", xlabel="step", ylabel="share of sums right", ylim=(0, 1.03))
    second.set(title="GRPO", xlabel="step")
    second.legend(loc="lower right")
    return after >= TARGET and after - before >= LEAST_GAIN, figure


if __name__ == "__main__":
    chosen = options("reason", __doc__).parse_args()
    with backend(chosen):
        met, figure = run(chosen.seed)
    target = f"{TARGET:.0%} of the held-out sums, with {LEAST_GAIN * 100:.0f} points from rewards"
    finish(figure, chosen.plot, met, target)
