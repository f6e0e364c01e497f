# %% [markdown]
# # 20 · Capstone: TinyGPT
#
# You have built a tokenizer, a transformer, a trainer, two ways to shrink a model and a KV cache.
# In this lesson you join them into one program. It starts from a text file, and ends with a small
# language model that writes more text in the same style.
#
# There is no new algorithm here. The work lies in connecting the parts, which is where real systems
# usually go wrong: a target is off by one position, or a learning-rate schedule starts again after
# a crash, or two stages run in the wrong order. None of those mistakes raises an error. You just
# get a worse model.
#
# By the end of this lesson you will be able to:
#
# - work out a model's size, and the cost of training it, before you build it;
# - turn a text file into batches of inputs and targets, keeping part of it back for validation;
# - train a GPT in a way that survives a crash, and make it write;
# - score language models fairly, even when their tokenizers differ;
# - prune and quantize a model in the right order, and measure what you gained.

# %%
#| export
import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypedDict

import numpy as np

from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect, expect_close

# %% [markdown]
# ## A budget first
#
# Before you train anything, work out what it will cost. That starts with the number of parameters.
# Write $D$ for the embedding dimension, `embed_dim`. Your GPT from lesson 13 has these parts:
#
# - A token embedding with `vocab_size` rows, and a position embedding with `max_seq_len` rows. Each
#   row holds $D$ numbers.
# - `num_layers` blocks. Each block has four linear layers from $D$ to $D$ for attention, a
#   feed-forward network of two linear layers ($D$ to $4D$, then $4D$ to $D$), and two layer
#   normalizations.
# - One last layer normalization.
#
# A linear layer from 2 to 8 has $2 \times 8$ weights and 8 biases, which is 24 parameters. A layer
# normalization has $D$ weights and $D$ biases. The output layer, which gives the logits, adds
# nothing: it has no bias, and uses the token embedding as its weight (weight tying).
#
# Count the parameters without building the model. GPT-2 has 50,257 tokens, $D = 768$, 12 blocks and
# 1,024 positions, which gives 124,439,808.


# %% nbgrader={"grade": false, "grade_id": "parameter_count", "locked": false, "schema_version": 3, "solution": true}
#| export
def parameter_count(vocab_size: int, embed_dim: int, num_layers: int, max_seq_len: int) -> int:
    """How many parameters a TinyGPT of these sizes has, worked out without making one."""
    ### BEGIN SOLUTION
    D = embed_dim
    embeddings = (vocab_size + max_seq_len) * D  # the output layer reuses the token embedding
    attention = 4 * (D * D + D)
    feed_forward = (D * 4 * D + 4 * D) + (4 * D * D + D)
    norm = 2 * D
    return embeddings + num_layers * (attention + feed_forward + 2 * norm) + norm
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "parameter_count-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(
    parameter_count(10, 2, 0, 5),
    34,
    hint="With no blocks, there are only the two embeddings and the last layer normalization.",
)
expect(parameter_count(50257, 768, 12, 1024), 124_439_808)

# %% [markdown]
# In the forward pass, each parameter is used in about one multiplication and one addition for each
# token. That is 2 floating-point operations, or FLOPs. The backward pass costs twice as much. So
# training takes about 6 × parameters × tokens FLOPs, where a token counts again in each epoch.
#
# The `TinyGPT` below has 391,008 parameters with a vocabulary of 512. Training it on a million
# tokens takes about $2.3 \times 10^{12}$ FLOPs. Divide that by your machine's FLOPs per second,
# from lesson 14, and you have a rough idea of the wait.
#
# The number of FLOPs that you can afford is your **compute budget**. You can spend it on more
# parameters or on more tokens. Researchers have found that the loss falls in a regular way as
# either one grows, and the formulas that describe this are called **scaling laws**. The best-known
# result is that a budget is best spent on about 20 tokens for each parameter.

# %%
#| export
from tinytorch.data.loader import DataLoader, Dataset
from tinytorch.generation.kv_cache import enable_kv_cache
from tinytorch.models.transformer import GPT


class TinyGPT(GPT):
    """A GPT that trains in minutes, and generates with a KV cache."""

    def __init__(
        self,
        vocab_size: int,
        embed_dim: int = 96,
        num_layers: int = 3,
        num_heads: int = 4,
        max_seq_len: int = 64,
        **options: Any,
    ) -> None:
        super().__init__(vocab_size, embed_dim, num_layers, num_heads, max_seq_len, **options)
        enable_kv_cache(self)


# %% [markdown]
# ## From token ids to samples
#
# After tokenization, a text is one long row of token ids. The model can read only `context` tokens
# at a time (its context length), so we cut the row into pieces of that size, called *windows*.
#
# At each position the model must predict the *next* token. So a window's targets are the ids one
# position to the right of its inputs.

# %% [markdown]
# ![The ids 10 to 17, with a context of 3. Window 0 has the inputs 10, 11, 12 and the targets 11, 12, 13. Window 1 has the inputs 13, 14, 15 and the targets 14, 15, 16. The id 17 is left over.](diagrams/windows.png)

# %% [markdown]
# If you forget that shift, each target equals its input. The model then learns to copy, its loss
# falls to nearly zero, and it can write nothing useful.
#
# Write a dataset of windows. Do not store them: slice `self.ids` when one is asked for. Count a
# window only if all of its targets exist. So 6 ids make only one window of 3, and 7 ids make two. A
# text that is too short, or empty, has 0 windows.


# %% nbgrader={"grade": false, "grade_id": "Windows", "locked": false, "schema_version": 3, "solution": true}
#| export
class Windows(Dataset):
    """Sample i is (inputs, targets), each an array of `context` ids."""

    def __init__(self, ids: Array, context: int) -> None:
        self.ids, self.context = ids, context

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        # The first id is never a target, so one fewer than the length can be predicted.
        return max(len(self.ids) - 1, 0) // self.context
        ### END SOLUTION

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        if not 0 <= index < len(self):
            raise IndexError(f"there are {len(self)} windows, so there is no window {index}")
        ### BEGIN SOLUTION
        start = index * self.context
        span = self.ids[start : start + self.context + 1]  # one extra id, for the last target
        return span[:-1], span[1:]
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Windows-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect(
    [len(Windows(np.arange(n), 3)) for n in (6, 7, 8)],
    [1, 2, 2],
    hint="These are the numbers of windows of 3 in 6, 7 and 8 ids.",
)
expect(np.array(Windows(np.arange(10, 18), 3)[1]), [[13, 14, 15], [14, 15, 16]])

# %% [markdown]
# Sometimes the data is many separate texts, such as questions with their answers. They have
# different lengths, but a batch must be a rectangle. So we add extra ids at the end of the shorter
# rows, which is called padding.
#
# Any id will do as a padding *input*, because the causal mask stops the real tokens from seeing
# anything to their right. Use 0. But the loss must not count the padding. So give those positions
# the *target* `IGNORED`, which cross-entropy leaves out.
#
# A row of $n$ ids gives $n - 1$ inputs and $n - 1$ targets, because nothing follows its last id.

# %% [markdown]
# ![The rows 5, 6, 7, 8 and 3, 4 become the inputs 5, 6, 7 and 3, 0, 0, and the targets 6, 7, 8 and 4, minus 100, minus 100. The zeros and the minus 100s are padding.](diagrams/padding.png)

# %%
#| export
IGNORED = -100


# %% nbgrader={"grade": false, "grade_id": "padded_batch", "locked": false, "schema_version": 3, "solution": true}
#| export
def padded_batch(rows: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Inputs and targets, both int64 of shape (rows, longest - 1). Each row has two ids or more."""
    ### BEGIN SOLUTION
    # Start with nothing but padding, and write each row's real tokens over it.
    longest = max(len(row) for row in rows)
    inputs = np.zeros((len(rows), longest - 1), np.int64)
    targets = np.full_like(inputs, IGNORED)
    for number, row in enumerate(rows):
        inputs[number, : len(row) - 1] = row[:-1]
        targets[number, : len(row) - 1] = row[1:]
    return inputs, targets
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "padded_batch-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
inputs, targets = padded_batch([[3, 4], [5, 6, 7, 8]])
expect(
    inputs,
    [[3, 0, 0], [5, 6, 7]],
    hint="Nothing follows a row's last token, so that token is not an input.",
)
expect(targets, [[4, IGNORED, IGNORED], [6, 7, 8]])

# %% [markdown]
# ## Stage 1: from a text file to a data loader
#
# A program that takes data through a fixed series of stages is called a **pipeline**. Yours has
# four: prepare the data, train, write and score. Each stage is a class that inherits from the one
# before and adds one method. (So if you go back and change a stage, run the cells of the later
# stages again.)
#
# The given base class holds what the stages share. Read its `__init__` to see what you have to work
# with. The other methods are explained where you need them.

# %%
#| export
import zlib

from tinytorch._support.apps.corpus import read_corpus
from tinytorch._support.base.arguments import at_least
from tinytorch._support.measure.evaluation import seeded
from tinytorch._support.pretrained.vocabularies import as_texts
from tinytorch.optimization.quantization import Quantized
from tinytorch.text.tokenization import BPETokenizer, Tokenizer


class PipelineBase:
    """The settings and the state that a pipeline's stages share."""

    def __init__(
        self,
        vocab_size: int = 512,
        embed_dim: int = 96,
        num_layers: int = 3,
        num_heads: int = 4,
        max_seq_len: int = 64,
        *,
        learning_rate: float = 3e-3,
        seed: int = 0,
    ) -> None:
        self.tokenizer = BPETokenizer(vocab_size)  # not trained yet
        self.sizes = embed_dim, num_layers, num_heads
        self.context = at_least(1, max_seq_len, "max_seq_len")
        self.learning_rate, self.seed = learning_rate, seed
        self.model: Any = None
        self.trainer: Any = None
        self.loader: DataLoader | None = None
        self.held_out = np.zeros(0, np.int64)

    def require_enough(self, text: str, ids: Array, held_out: Array) -> None:
        """Raise unless `text` gave enough training ids and held-out ids."""
        if len(ids) <= 2 * self.context or len(held_out) < 2:
            raise ValueError(
                f"this corpus is too short: its {len(text):,} characters give {len(ids):,} tokens to train "
                f"on, and two windows need {2 * self.context + 1}. Give more text, or a smaller max_seq_len"
                + (
                    ". A file's name must be a Path"
                    if len(text) < 260 and os.path.isfile(text)
                    else ""
                )
            )

    def loader_seed(self, ids: Array, batch_size: int) -> int:
        """A seed that changes whenever the training ids or the settings change."""
        settings = repr((self.sizes, self.context, batch_size, self.seed)).encode()
        return zlib.crc32(np.asarray(ids, np.int64).tobytes(), zlib.crc32(settings))

    def float_model(self) -> Any:
        """The model, for training or shrinking. It raises if there is none, or it is quantized."""
        if self.model is None or self.loader is None:
            raise RuntimeError("there is no text yet: call prepare_training_data(corpus) first")
        if any(isinstance(module, Quantized) for module in self.model.modules()):
            raise RuntimeError(
                "this model is quantized, so it cannot be trained or shrunk any further"
            )
        return self.model


# %% [markdown]
# To judge the model we need text that it has never seen. So we keep back the last tenth as a
# validation set, which is also called **held-out data**. Nothing may learn from it, and that
# includes the tokenizer. Learning the vocabulary from the held-out text would be data leakage
# (lesson 08), and would make the score look better than it is.

# %% [markdown]
# ![The text is split into its first nine tenths and its last tenth. The tokenizer learns from the first part only, and then encodes both. The first part's ids become windows, then shuffled batches, which train the model. The last part's ids only score the model.](diagrams/data_flow.png)

# %% [markdown]
# Write `prepare_training_data`. The given line has read the corpus into the string `text`. Your
# code returns a `DataLoader` of shuffled windows, and follows these rules:
#
# - The training part is the first nine tenths of the *characters*, rounded down: 94 of 105. Encode
#   each of the two parts by itself, into an int64 array.
# - The first call, when `self.model` is `None`, trains the tokenizer, with
#   `self.tokenizer.train(some_text)`, and makes `self.model`. A later call keeps both, so that a
#   trained model can go on to learn from a second text.
# - The model is a `TinyGPT` with the pipeline's `sizes` and `context`. Take its vocabulary size
#   from the *trained* tokenizer, since a short text may give fewer tokens than were asked for. Make
#   it inside `with seeded(self.seed):`, so that the same seed always gives the same initial
#   weights.
# - `self.require_enough(text, ids, held_out)` raises an error if the text is too short. Call it
#   before you make the model or store any result, so that the error leaves the old model and loader
#   in place.
# - `DataLoader` takes `(dataset, batch_size, shuffle=..., seed=...)`, as in lesson 08. Its `seed`
#   is `self.loader_seed(ids, batch_size)`, where `ids` are the training ids. A checkpoint records
#   this seed, which is how the trainer can later refuse a checkpoint from a different text.
# - Store the loader in `self.loader` and the held-out ids in `self.held_out`. Set `self.trainer` to
#   `None`, because a new text starts a new training run.


# %% nbgrader={"grade": false, "grade_id": "prepare_training_data", "locked": false, "schema_version": 3, "solution": true}
#| export
class DataStage(PipelineBase):
    """The stage that turns a text into a tokenizer, an untrained model and a data loader."""

    def prepare_training_data(
        self, corpus: str | Iterable[str] | os.PathLike[str], batch_size: int = 16
    ) -> DataLoader:
        """Make a loader from a text, some texts or a Path, of which the last tenth is held out.

        The first call also trains the tokenizer and makes the model. Later ones keep both.
        """
        text = (
            read_corpus(corpus) if isinstance(corpus, os.PathLike) else "\n".join(as_texts(corpus))
        )
        ### BEGIN SOLUTION
        # Split first, so that the tokenizer never sees the held-out text.
        cut = len(text) * 9 // 10
        training_text, held_out_text = text[:cut], text[cut:]
        if self.model is None:
            self.tokenizer.train(training_text)
        ids = np.array(self.tokenizer.encode(training_text), np.int64)
        held_out = np.array(self.tokenizer.encode(held_out_text), np.int64)
        self.require_enough(text, ids, held_out)

        windows = Windows(ids, self.context)
        seed = self.loader_seed(ids, batch_size)
        self.loader = DataLoader(windows, batch_size, shuffle=True, seed=seed)
        self.held_out, self.trainer = held_out, None
        if self.model is None:
            with seeded(self.seed):
                self.model = TinyGPT(self.tokenizer.vocab_size, *self.sizes, self.context)
        return self.loader
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "prepare_training_data-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
stage = DataStage(vocab_size=300, embed_dim=8, num_layers=1, num_heads=2, max_seq_len=4)
loader = stage.prepare_training_data("ab " * 30 + "zz zz zz z", batch_size=3)
assert loader is not None and stage.loader is loader, "Store the loader, and also return it."
expect(stage.tokenizer.decode(stage.held_out), "zz zz zz z", hint="This is the held-out text.")
expect(
    len(stage.tokenizer.encode("zz")),
    2,
    hint='This is the number of tokens in "zz". Train the tokenizer on the training part only.',
)
expect(stage.model.vocab_size, 258, hint="This text has only two merges to learn: 256 + 2 tokens.")
expect(next(iter(loader))[0].shape, (3, 4), hint="This is the shape of one batch of inputs.")

# %% [markdown]
# ## Stage 2: training
#
# ### The recipe
#
# Nearly every language model is trained in the same way. Your `TinyGPTTrainer` will be lesson 07's
# `Trainer`, set up as follows.
#
# *The loss* is cross-entropy at every position. The model gives logits of shape (B, T, V), for B
# windows, T positions and V tokens in the vocabulary, and the targets are (B, T).
# `CrossEntropyLoss` expects one row of logits for each prediction, so treat the batch as B × T
# separate predictions. Write `NextTokenLoss.forward` to do that, and then to call its parent's
# `forward`. The trainer's loss is `NextTokenLoss(ignore_index=IGNORED)`.
#
# *The optimizer* is `AdamW`, with the given learning rate and `betas=(0.9, 0.99)`.
#
# *Weight decay* applies only to the matrices, which are the parameters with more than one
# dimension. The one-dimensional parameters are biases and the weights of layer normalization. They
# are too few to cause overfitting, and pulling a normalization's weight towards 0 would only weaken
# that layer's output. So use two parameter groups, matrices first. As in lesson 06, a group is a
# dict such as `{"params": [...], "weight_decay": 0}`.
#
# *Gradient clipping*, to a norm of 1, stops one unusual batch from wrecking the model.
#
# Pass all of these to `super().__init__(model, optimizer, loss_fn, grad_clip_norm=...)`. That
# parent class, `TextTrainer`, is given in the next cell. It adds a few conveniences to `Trainer`,
# and you need not read it.

# %%
#| export
from tinytorch._support.training import checkpoint_owner
from tinytorch._support.training.steps import Step
from tinytorch.core.losses import CrossEntropyLoss
from tinytorch.core.optimizers import AdamW
from tinytorch.core.training import CosineSchedule, Trainer, set_rate


class TextTrainer(Trainer):
    """A Trainer that can also make a batch from separate texts, and take a single step on it."""

    tokenizer: Tokenizer
    context: int

    def resume(
        self, path: str | os.PathLike[str], loader: Any, accumulation_steps: int = 1
    ) -> None:
        """Go on from the checkpoint at `path`, if it exists. That of another run is refused."""
        try:
            super().resume(path, loader, accumulation_steps)
        except checkpoint_owner.AnotherRun as error:
            raise ValueError(
                f"{path} is from another text, model, batch size, seed or run, since {error.reason}. "
                "Nothing was changed: name another file"
            ) from None

    def prepare_batch(
        self, texts: str | Iterable[str], max_length: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Inputs and targets. A text that is longer than `max_length`, or the context, is cut short."""
        length = min(
            self.context,
            at_least(1, self.context if max_length is None else max_length, "max_length"),
        )
        rows = [self.tokenizer.encode(text)[: length + 1] for text in as_texts(texts)]
        if min(map(len, rows), default=0) < 2:
            raise ValueError(
                "a batch needs texts of two tokens or more: one to read, and one to predict"
            )
        inputs, targets = padded_batch(rows)
        return Tensor(inputs, dtype=np.int64), Tensor(targets, dtype=np.int64)

    def train_step(self, inputs: Tensor, targets: Tensor) -> float:
        """Update the model once, and return the loss."""
        step = Step([(inputs, targets)], self.model.train(), self.loss_fn)
        loss = step.run(self._step, self.step + 1)
        self.position.step += 1
        return loss


# %% nbgrader={"grade": false, "grade_id": "TinyGPTTrainer", "locked": false, "schema_version": 3, "solution": true}
#| export
class NextTokenLoss(CrossEntropyLoss):
    """Cross-entropy for a language model, as a mean over every position of every text."""

    def forward(self, input: Tensor, target: Any) -> Tensor:
        """For logits (B, T, V) and targets (B, T)."""
        ### BEGIN SOLUTION
        # (B, T, V) -> (B * T, V): every position is a classification of its own.
        return super().forward(input.flatten(0, 1), target.flatten())
        ### END SOLUTION


class TinyGPTTrainer(TextTrainer):
    """A Trainer for a language model, with AdamW, clipping and the next-token loss."""

    def __init__(
        self,
        model: GPT,
        tokenizer: Tokenizer,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.1,
    ) -> None:
        ### BEGIN SOLUTION
        # Biases and normalization weights are the one-dimensional parameters. They do not decay.
        matrices = [p for p in model.parameters() if p.ndim > 1]
        vectors = [p for p in model.parameters() if p.ndim == 1]
        groups = [
            {"params": matrices, "weight_decay": weight_decay},
            {"params": vectors, "weight_decay": 0},
        ]
        optimizer = AdamW(groups, learning_rate, betas=(0.9, 0.99))
        super().__init__(model, optimizer, NextTokenLoss(ignore_index=IGNORED), grad_clip_norm=1.0)
        ### END SOLUTION
        self.tokenizer, self.context = tokenizer, model.max_seq_len


# %%
from tinytorch.text.tokenization import CharTokenizer

# %% nbgrader={"grade": true, "grade_id": "TinyGPTTrainer-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
trainer = TinyGPTTrainer(TinyGPT(5, 4, 1, 1, 3), CharTokenizer(), weight_decay=0.25)
expect(
    [({p.ndim for p in g["params"]}, g["weight_decay"]) for g in trainer.optimizer.param_groups],
    [({2}, 0.25), ({1}, 0)],
    hint="For each group, these are its parameters' numbers of dimensions, and its weight decay.",
)
logits = Tensor([[[0.5, 0.5], [0.125, 0.875], [0.9, 0.1]]]).log()
expect_close(
    trainer.loss_fn(logits, Tensor([[1, 0, IGNORED]], dtype=np.int64)),
    (math.log(2) + math.log(8)) / 2,
    hint="The two real targets have probabilities of 1/2 and 1/8. The third is padding.",
)

# %% [markdown]
# ### Surviving a crash
#
# In lesson 07 the learning rate changed once in each epoch, and checkpoints were saved between
# epochs. But a large language model may see its text only once. So its learning rate must change at
# every *step*, and it must be able to save in the middle of an epoch.
#
# A run that resumes from a checkpoint has to carry on along the same schedule. If it counted its
# steps from 0 again, it would repeat the warm-up and end with different weights.

# %% [markdown]
# ![The learning rate rises for 5 steps and then falls along a cosine curve until step 20. Checkpoints are saved at steps 4, 8, 12, 16 and 20. After a crash, the run resumes from the checkpoint at step 8. With the trainer's step count it follows the same curve. With a new counter it repeats the warm-up.](diagrams/resume.png)

# %% [markdown]
# You can build this from three things that you already have:
#
# | Name | What it does |
# |---|---|
# | `trainer.step` | Counts the steps done so far. Loading a checkpoint restores it. |
# | `trainer.train_epoch(loader, max_steps=n, after_step=f)` | Trains until the epoch ends or `trainer.step` reaches `n`, whichever comes first. After each step it adds 1 to `trainer.step`, and then calls `f(loss)`. The next call continues from where this one stopped. |
# | `set_rate(trainer.optimizer, rate)` | Sets the learning rate, as in lesson 07. |
#
# Write `train_until`, which trains until `trainer.step` equals `stop`. That may take several
# epochs, or no steps at all.
#
# - A step that starts when `trainer.step` is `s` must use the learning rate `schedule.get_lr(s)`.
# - After each step, call `show(loss)`.
# - Call `save()` when `trainer.step` reaches a multiple of `every`, or reaches `stop`, but never
#   twice for the same step. Call it only after `train_epoch` has returned. While `after_step` is
#   running, the trainer may not yet have recorded that an epoch is over.


# %% nbgrader={"grade": false, "grade_id": "train_until", "locked": false, "schema_version": 3, "solution": true}
#| export
def train_until(
    trainer: Trainer,
    loader: Iterable[Any],
    schedule: CosineSchedule,
    stop: int,
    every: int,
    save: Callable[[], object],
    show: Callable[[float], object],
) -> None:
    """Train up to step `stop`. From step 3 to 14, with `every=4`, it saves at 4, 8, 12 and 14."""

    ### BEGIN SOLUTION
    def after_step(loss: float) -> None:
        # trainer.step has just gone up, so this is the learning rate of the next step.
        set_rate(trainer.optimizer, schedule.get_lr(trainer.step))
        show(loss)

    set_rate(trainer.optimizer, schedule.get_lr(trainer.step))
    while trainer.step < stop:
        next_save = min((trainer.step // every + 1) * every, stop)
        trainer.train_epoch(loader, max_steps=next_save, after_step=after_step)
        if trainer.step == next_save:  # otherwise it returned because an epoch ended
            save()
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "train_until-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
trainer = TinyGPTTrainer(TinyGPT(31, 4, 1, 1, 3), CharTokenizer())
loader, schedule = DataLoader(Windows(np.arange(31), 3)), CosineSchedule(0.1, 0, 20, warmup=5)
trainer.train_epoch(loader, max_steps=3)
saves: list[int] = []
rates: list[float] = []
update = trainer.optimizer.step


def noting_the_rate() -> None:
    rates.append(trainer.optimizer.param_groups[0]["lr"])
    update()


vars(trainer.optimizer)["step"] = noting_the_rate
train_until(trainer, loader, schedule, 14, 4, lambda: saves.append(trainer.step), lambda loss: None)
expect(
    saves,
    [4, 8, 12, 14],
    hint="You saved at these steps. An epoch ends at 10, which is no reason to save.",
)
expect_close(
    rates,
    [schedule.get_lr(step) for step in range(3, 14)],
    hint="These are the learning rates that steps 3 to 13 used.",
)

# %% [markdown]
# ### The whole run
#
# Now plan a whole run, and hand it to `train_until`. The caller says how many `epochs` the run has
# in all, and may ask to pause early, at `max_steps`. The given lines check the arguments, fetch the
# `model`, and work out the length of the whole run, `steps`.
#
# Take 5 epochs of 60 batches, with `max_steps=150`. The run is 300 steps long, so the schedule is
# for 300 steps, even though this call stops at step 150. A later call without `max_steps` does the
# other 150. If `max_steps` is beyond the end of the run, stop at the end.
#
# - *The trainer.* Keep using `self.trainer` if there is one, because it holds the step count and
#   AdamW's moving averages. Otherwise make one, with `self.learning_rate`, and store it there.
# - *The schedule* is `CosineSchedule(max_lr, min_lr, total, warmup)`, with the last two counted in
#   steps. It peaks at `self.learning_rate` and ends at a tenth of that. Its warm-up is a tenth of
#   the run, rounded down, but at most 100 steps.
# - *The checkpoint* is a file's path, or `None` for no saving. If there is a path, first call
#   `trainer.resume(checkpoint, loader)`, which loads the file if it exists. Then save to it every
#   `save_every` steps, with `trainer.save_checkpoint(checkpoint)`. With no path, `train_until`
#   still needs a `save` function, which does nothing.
# - *The progress bar* is given. Train inside
#   `with showing_progress(trainer, stop, epochs) as show:`, where `stop` is the step at which this
#   call stops.
#
# Return the mean loss of each finished epoch, as a list. The trainer keeps those in
# `trainer.history["train_loss"]`.

# %%
#| export
from contextlib import contextmanager
from functools import partial

from tinytorch._support.training.reporting import progress_bar

Checkpoint = str | os.PathLike[str] | None


@contextmanager
def showing_progress(trainer: Trainer, stop: int, epochs: int) -> Iterator[Callable[[float], None]]:
    """Open a progress bar that ends at step `stop`, and give a function to call with each loss."""
    with progress_bar(stop, trainer.step, wanted=True) as bar:

        def show(loss: float) -> None:
            words = f"epoch {trainer.epoch + 1}/{epochs}, loss {loss:.3f}"
            bar.set_description(words, refresh=False)
            bar.update()

        yield show


# %% nbgrader={"grade": false, "grade_id": "train", "locked": false, "schema_version": 3, "solution": true}
#| export
class TrainingStage(DataStage):
    """The stage that trains the model."""

    def train(
        self,
        loader: DataLoader,
        epochs: int = 8,
        *,
        checkpoint: Checkpoint = None,
        save_every: int = 200,
        max_steps: int | None = None,
    ) -> list[float]:
        """Train until `epochs` are done in all, or pause at `max_steps`. Returns each epoch's mean loss.

        It resumes from `checkpoint` if that file exists, and saves to it as it goes. It refuses
        the file of another run.
        """
        save_every = at_least(1, save_every, "save_every")
        model, steps = self.float_model(), at_least(1, epochs, "epochs") * len(loader)
        ### BEGIN SOLUTION
        trainer = self.trainer or TinyGPTTrainer(model, self.tokenizer, self.learning_rate)
        if checkpoint is not None:
            trainer.resume(checkpoint, loader)
        self.trainer = trainer

        # The schedule covers the whole run, so a pause does not change any step's learning rate.
        warmup = min(100, steps // 10)
        schedule = CosineSchedule(self.learning_rate, self.learning_rate / 10, steps, warmup)
        stop = steps if max_steps is None else min(max_steps, steps)

        def save() -> None:
            if checkpoint is not None:
                trainer.save_checkpoint(checkpoint)

        with showing_progress(trainer, stop, epochs) as show:
            train_until(trainer, loader, schedule, stop, save_every, save, show)
        return list(trainer.history["train_loss"])
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "train-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
paused, unbroken = (TrainingStage(256, 8, 1, 2, 4, learning_rate=0.02) for _ in range(2))
loader = unbroken.prepare_training_data("abc" * 30, batch_size=4)  # 5 batches
losses = unbroken.train(loader, epochs=3)
expect(len(losses), 3, hint="Return one loss for each epoch.")
assert losses[2] < losses[0], "The loss did not fall. Is the trainer training self.model?"

loader = paused.prepare_training_data("abc" * 30, batch_size=4)
paused.train(loader, epochs=3, max_steps=7)
assert paused.trainer is not None, "Store the trainer in self.trainer."
expect(paused.trainer.step, 7, hint="This is the step at which it paused, with max_steps=7.")
expect_close(
    paused.train(loader, epochs=3),
    losses,
    hint="A pause must not change the losses. Keep the trainer, and schedule the whole run.",
)

# %% [markdown]
# ## Stage 3: writing
#
# The model works on token ids, and its user works with text. Write the method that goes from one to
# the other and back.
#
# `self.model.generate(ids, max_tokens, temperature, top_k, top_p)` is from lesson 13. It takes a
# *batch* of prompts, which may be a list of lists of ids, and returns each prompt followed by its
# new tokens. For example, `[[5, 7]]` with `max_tokens=3` gives a tensor of shape (1, 5).
#
# Return the prompt followed by the new text. The model needs at least one token to start from. So
# if the prompt is empty, give the model `"\n"`, as if a new line were beginning, but leave that
# newline out of what you return.


# %% nbgrader={"grade": false, "grade_id": "generate_text", "locked": false, "schema_version": 3, "solution": true}
#| export
class WritingStage(TrainingStage):
    """The stage that continues a prompt."""

    def generate_text(
        self,
        prompt: str,
        max_tokens: int = 50,
        temperature: float = 0.8,
        top_k: int | None = None,
        top_p: float | None = None,
    ) -> str:
        """The prompt, and what the model adds. An empty prompt starts a new line."""
        if self.model is None:
            raise RuntimeError(
                "there is no model yet: call prepare_training_data(corpus) and train"
            )
        ### BEGIN SOLUTION
        ids = self.tokenizer.encode(prompt or "\n")
        written = self.model.generate([ids], max_tokens, temperature, top_k, top_p)
        # Decode only the new ids, so that a newline which stood in for the prompt is left out.
        return prompt + self.tokenizer.decode(written[0, len(ids) :])
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "generate_text-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
writer = WritingStage(256, 16, 1, 2, 4, learning_rate=0.03)
writer.train(writer.prepare_training_data("abc\n" * 40 + "a", batch_size=6), epochs=5)
expect(writer.generate_text("a", 2, temperature=0), "abc", hint="The prompt, then 2 new tokens.")
expect(
    len(writer.generate_text("", 3, temperature=0)),
    3,
    hint="This is the length of the text for an empty prompt. Here each token is one character.",
)

# %% [markdown]
# ## Stage 4: a score that can be compared
#
# In lesson 15 you measured perplexity. A perplexity of 32 means that the model is as unsure of each
# next token as if it were choosing among 32 equally likely ones. But that depends on the tokenizer.
# Longer tokens are harder to guess, so they give a higher perplexity even when the model is just as
# good.
#
# To compare any two models, count how many *bits* each needs for the same text. Choosing among 32
# things takes 5 bits, since $2^5 = 32$. In general, a perplexity of $P$ is $\log_2 P$ bits for each
# token. So 100 tokens at a perplexity of 32 take 500 bits. If those tokens spell 250 characters,
# the score is 2 **bits per character**. Lower is better.
#
# This is a real size: a compression program that used the model could store the text in that many
# bits. For comparison, the compression program `zip` needs about 3 bits per character for English.


# %% nbgrader={"grade": false, "grade_id": "bits_per_character", "locked": false, "schema_version": 3, "solution": true}
#| export
def bits_per_character(token_perplexity: float, tokens: int, characters: int) -> float:
    """A perplexity as bits per character, which can be compared between tokenizers."""
    ### BEGIN SOLUTION
    # log2 of the perplexity is the bits per token, and times `tokens` it is the whole text's bits.
    return math.log2(token_perplexity) * tokens / characters
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "bits_per_character-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_close([bits_per_character(32, 100, 250), bits_per_character(2, 7, 7)], [2, 1])
expect_close(bits_per_character(32.0, 100_000, 250_000), 2)  # 32 to that power would overflow

# %% [markdown]
# Now score a model on `self.held_out`. Lesson 15's `perplexity(model, ids)` gives its perplexity.
#
# Take care with the bits per character. Nothing comes before the first held-out token, so the model
# never predicts it. Leave it out when you count the tokens, and when you count the characters. If
# the tokens are `"the"`, `" cat"` and `" sat"`, the model predicts 2 tokens, which spell 8
# characters.
#
# Return a dict with the keys `"perplexity"` and `"bits_per_character"`. (A `TypedDict` such as
# `Quality` only describes the keys of an ordinary dict.)

# %%
#| export
from tinytorch.optimization.quantization import perplexity


class Quality(TypedDict):
    """The dict that the pipeline's `evaluate` returns. For both figures, lower is better."""

    perplexity: float  # on the held-out text
    bits_per_character: float


# %% nbgrader={"grade": false, "grade_id": "evaluate", "locked": false, "schema_version": 3, "solution": true}
#| export
class ScoringStage(WritingStage):
    """The stage that measures a model on the held-out text."""

    def evaluate(self, model: Any = None) -> Quality:
        """The perplexity and bits per character of `model`, or by default of the pipeline's own."""
        model = self.model if model is None else model
        if not len(self.held_out):
            raise RuntimeError(
                "there is no held-out text: call prepare_training_data(corpus) first"
            )
        ### BEGIN SOLUTION
        token_perplexity = perplexity(model, self.held_out)
        predicted = self.held_out[1:]  # the first token is only ever an input
        characters = len(self.tokenizer.decode(predicted))
        bits = bits_per_character(token_perplexity, len(predicted), characters)
        return {"perplexity": token_perplexity, "bits_per_character": bits}
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "evaluate-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
scorer = ScoringStage(300, 8, 1, 2, 4)
scorer.prepare_training_data("the cat sat " * 20)
scorer.held_out = np.array(scorer.tokenizer.encode(" the cat sat"))
scorer.model.head.weight.data[:] = 0  # now every token is equally likely
choices, quality = scorer.tokenizer.vocab_size, scorer.evaluate()
expect_close(quality["perplexity"], choices)
expect_close(
    quality["bits_per_character"],
    math.log2(choices) * 2 / 8,
    hint='The model predicts " cat" and " sat", which are 2 tokens and 8 characters.',
)

# %% [markdown]
# ## Shrinking, in the right order
#
# You have three tools for making the trained model smaller:
#
# - `magnitude_prune(model, sparsity)`, from lesson 16, sets the smallest weights to zero. It
#   changes `model` itself, and those weights stay zero in any later training.
# - `recover(model)`, which is passed to your function, fine-tunes a model for a few steps to repair
#   the damage done by pruning. It also changes `model` itself.
# - `quantize_model(model)`, from lesson 15, returns an int8 copy. A quantized model can be neither
#   trained nor pruned.
#
# Work out the order, and put them together. Quantize only if `quantize` is true. If `sparsity` is
# 0, neither prune nor recover. Always return a new model and leave the original unchanged, because
# the caller will want to compare the two. `copy.deepcopy(model)` makes an independent copy.

# %%
#| export
from tinytorch.core.layers import Layer
from tinytorch.optimization.compression import magnitude_prune, measure_sparsity
from tinytorch.optimization.quantization import quantize_model
from tinytorch.profiling.profiler import model_bytes


# %% nbgrader={"grade": false, "grade_id": "shrunk", "locked": false, "schema_version": 3, "solution": true}
#| export
def shrunk(
    model: Layer, sparsity: float, quantize: bool, recover: Callable[[Any], object]
) -> Layer:
    """A pruned and quantized copy of `model`, as far as each is asked for."""
    ### BEGIN SOLUTION
    smaller = copy.deepcopy(model)
    if sparsity:
        magnitude_prune(smaller, sparsity)
        recover(smaller)
    # Quantization comes last, because nothing can be trained after it.
    return quantize_model(smaller) if quantize else smaller
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "shrunk-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
original = TinyGPT(20, 8, 1, 1, 4)
seen: list[float] = []
small = shrunk(original, 0.5, True, lambda model: seen.append(measure_sparsity(model)))
expect_close(seen, [0.5], hint="This is the sparsity of what `recover` was given.")
expect(
    measure_sparsity(original),
    0,
    hint="This is the original's sparsity. Work on a copy.deepcopy of it.",
)
assert model_bytes(small) < model_bytes(original), "Return the quantized model."

# %% [markdown]
# The last class is given. To your four stages it adds `optimize_model`, which calls your `shrunk`
# and measures the model before and after. It also adds `save` and `load`, which keep the model and
# its tokenizer in one file, since neither is of any use without the other.

# %%
#| export
from itertools import chain, islice, repeat

from tinytorch._support.apps import bundles
from tinytorch.benchmarking.benchmark import interleaved
from tinytorch.optimization.compression import require_fraction


class Scorecard(Quality):
    """A model's quality, with its size and its speed."""

    size_mb: float
    sparsity: float
    tokens_per_second: float


class Optimization(TypedDict):
    """The dict that the pipeline's `optimize_model` returns."""

    before: Scorecard
    after: Scorecard


class CompleteTinyGPTPipeline(ScoringStage):
    """From a text to a small model that writes. `vocab_size` is at least 256, a token for each byte."""

    def recover(self, model: GPT, steps: int) -> None:
        """Train a pruned model for some steps at a lower rate, to win back quality."""
        assert self.loader is not None
        trainer = TinyGPTTrainer(model, self.tokenizer, self.learning_rate / 3)
        for batch in islice(chain.from_iterable(repeat(copy.copy(self.loader))), steps):
            trainer.train_step(*batch)

    def optimize_model(
        self, quantize: bool = True, prune_sparsity: float = 0.0, recovery_steps: int = 100
    ) -> Optimization:
        """Replace the model by a smaller one, and measure both."""
        require_fraction(prune_sparsity, "prune_sparsity", whole=False)
        recover = partial(self.recover, steps=at_least(0, recovery_steps, "recovery_steps"))
        models: list[Any] = [
            self.float_model(),
            shrunk(self.model, prune_sparsity, quantize, recover),
        ]
        count = min(32, self.context)
        writing = [partial(model.generate, self.held_out[None, :1], count, 0) for model in models]
        seconds = np.median(interleaved(writing, 7, 1, np.random.default_rng()), axis=1)
        before, after = (
            Scorecard(
                **self.evaluate(model),
                size_mb=model_bytes(model) / 2**20,
                sparsity=measure_sparsity(model),
                tokens_per_second=count / float(time),
            )
            for model, time in zip(models, seconds)
        )
        self.model, self.trainer = models[1], None
        return {"before": before, "after": after}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the model and its tokenizer in one file."""
        if self.model is None:
            raise RuntimeError(
                "there is no model to save: call prepare_training_data(corpus) and train"
            )
        bundles.write_bundle(self.model, self.tokenizer, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A pipeline with the model and the tokenizer that `save` stored, ready to write."""
        model, tokenizer = bundles.read_bundle(TinyGPT, path)
        pipeline = cls(*(getattr(model, name) for name in bundles.SIZES))
        pipeline.model, pipeline.tokenizer = model, tokenizer
        return pipeline


# %% [markdown]
# ## Use it
#
# The training text is Python's own help pages. To use a text of your own, pass
# `Path("my-file.txt")` in place of `load_text()`. The model here is smaller than the default, so
# that you do not wait long.
#
# To imitate a crash, we stop after 150 steps and throw the pipeline away. A new pipeline then
# resumes from the checkpoint.

# %%
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

from tinytorch._support.datasets import load_text


def new_pipeline() -> tuple[CompleteTinyGPTPipeline, DataLoader]:
    pipeline = CompleteTinyGPTPipeline(embed_dim=64, num_layers=2, learning_rate=8e-3)
    return pipeline, pipeline.prepare_training_data(load_text())


with tempfile.TemporaryDirectory() as folder:
    pipeline, loader = new_pipeline()
    print(f"{parameter_count(512, 64, 2, 64):,} parameters. Untrained: {pipeline.evaluate()}")
    pipeline.train(loader, 5, checkpoint=Path(folder, "run.safetensors"), max_steps=150)
    pipeline, loader = new_pipeline()
    losses = pipeline.train(loader, 5, checkpoint=Path(folder, "run.safetensors"))

held_out_text = pipeline.tokenizer.decode(pipeline.held_out)
print(f"Trained: {pipeline.evaluate()}")
print(
    f"zip needs {8 * len(zlib.compress(held_out_text.encode(), 9)) / len(held_out_text):.2f} bits per character"
)
print(pipeline.generate_text("The return value is", 60))

# %% [markdown]
# The output looks like the help pages, though it makes little sense. That is what to expect from so
# small a model, trained so briefly.
#
# Its score should be close to `zip`'s, and is usually a little better. `zip` does well on this
# repetitive text because it can copy a phrase from thousands of characters earlier, while the model
# sees only the last 64 tokens.

# %% [markdown]
# **Written question.** Report the perplexity and the bits per character of your *untrained* model.
# Both could have been predicted without running it. Explain the perplexity. Then find how many
# characters a held-out token has on average, from `held_out_text` and `pipeline.held_out`, and use
# that to account for the bits per character.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-untrained-score", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The perplexity is about 515, and the score about 4.3 bits per character. The initial weights are
# small, so all the logits are close to 0, and each of the 512 tokens gets about the same
# probability. Choosing evenly among 512 tokens is a perplexity of 512, which is 9 bits for each
# token. A held-out token has about 2.1 characters, and 9 / 2.1 = 4.3.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports a perplexity near 512, and explains that the model gives about the same
#   probability to every token of the vocabulary.
# - 1 point: gets about 4.3 from $\log_2 512 = 9$ bits, divided by about 2.1 characters for each
#   token.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise
#
# The next cell shrinks the model in three ways. For each, predict what happens to the bits per
# character, the size and the speed. In the plot, 1 means no change.

# %%
recipes = {"int8": (True, 0), "50% pruned": (False, 0.5), "80% pruned, int8": (True, 0.8)}
reports: list[Any] = [
    copy.deepcopy(pipeline).optimize_model(*each, 50) for each in recipes.values()
]

figure, panels = plt.subplots(1, 3, figsize=(9, 2.3), sharey=True, layout="constrained")
titles = {"bits_per_character": "bits", "size_mb": "size", "tokens_per_second": "speed"}
for axes, (field, title) in zip(panels, titles.items()):
    bars = axes.barh(
        list(recipes), [each["after"][field] / each["before"][field] for each in reports]
    )
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set(title=f"{title}, after / before", xlim=(0, 1.5), ylim=(2.6, -0.6))
plt.show()

# %% [markdown]
# Int8 hardly changes the quality, and makes the model about a third of its size. Pruning costs
# quality and saves *nothing* here, because a zero takes as many bytes, and as many multiplications,
# as any other number.
#
# Neither one should make the model faster. Int8 is usually slower, because NumPy has to turn the
# integers back into floats before it multiplies. (If a speed surprises you, run the cell again: a
# busy machine disturbs timings.) To gain speed from either method you need kernels that are written
# for it, which are the subject of lessons 18 and 21.
#
# ## In PyTorch
#
# Andrej Karpathy's nanoGPT is this pipeline in PyTorch, and you can now read it. It uses
# `torch.optim.AdamW` with the same two parameter groups, `torch.nn.utils.clip_grad_norm_`, and a
# cosine schedule with warm-up. It takes its windows from random positions in a file of ids, which
# it never loads whole.
#
# The largest models are trained by the same stages. Checkpoints matter even more there: among
# thousands of machines, one fails every few hours.
#
# ## What to remember
#
# - Training costs about 6 FLOPs for each parameter and each token.
# - A language model's targets are its inputs, shifted by one position.
# - Split off the held-out text before anything learns from the data, including the tokenizer.
# - Plan the learning-rate schedule for the whole run, and look it up by the trainer's step count.
#   Then a resumed run ends with the same weights as an unbroken one.
# - Perplexity depends on the tokenizer. Bits per character can be compared between tokenizers.
# - Prune, then fine-tune, then quantize. Measure the result, because smaller does not mean faster.

# %% [markdown]
# ## To think over
#
# **1.** Our windows start at the same positions in every epoch. What does the model lose by that?
# How could you vary the positions, and still resume a run exactly?
#
# <details><summary>Answer</summary>
#
# A token at the start of a window is always read with no context before it, so the model never
# learns from what really came before that token. You could skip a different number of ids, from 0
# to `context - 1`, at the start of each epoch. Compute that number from the seed and the epoch's
# number, as the loader does for its order. Both are in the checkpoint, so a resumed run gets the
# same windows.
#
# </details>
#
# **2.** Why do we hold out the *last* tenth of the text, and not a random tenth of the windows?
#
# <details><summary>Answer</summary>
#
# Neighbouring windows share a topic, names and often whole phrases. With a random tenth, nearly
# every held-out window would have its neighbours in the training set, so the score would be better
# than the model deserves on new text. A continuous piece at the end is more like text that is
# really new.
#
# </details>
#
# **3.** Your compute budget doubles. Should you double the parameters or the epochs? Design an
# experiment to find out.
#
# <details><summary>Answer</summary>
#
# Train several models at the same cost in FLOPs: one with twice the parameters, one with twice the
# steps, and one with about 1.4 times each. Give each a schedule for its own length, and compare
# their held-out bits per character, over a few seeds. With unlimited fresh text, scaling laws
# favour growing both equally. With one short text, more epochs repeat the same tokens, so either
# choice soon leads to overfitting, and more text would help most.
#
# </details>
#
# To read: Hoffmann and others, *Training Compute-Optimal Large Language Models* (2022).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 20`.)
#
# Then `tito milestone run tinygpt` trains the full-sized model. Add `--data FILE` to train it on a
# text of your own.

# %%
import tito

tito.test()
