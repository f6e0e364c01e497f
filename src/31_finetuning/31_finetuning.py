# %% [markdown]
# # 31 · Fine-tuning
#
# A shop gets its orders as sentences, and its program needs them as JSON. The chat model of lesson
# 24 can read English, but it answers an order with small talk. Training a new model would take
# months. Can a few minutes on a laptop teach this one?
#
# They can, because the model already knows nearly all that the task needs. We show it some prompts,
# each with the reply that we want, and train it a little further. That is
# **supervised fine-tuning (SFT)**. Here you will tune the course's tiny Llama, and in the milestone
# the same code tunes SmolLM2.
#
# By the end of this lesson you will be able to:
#
# - turn conversations into batches whose loss counts only the replies;
# - write LoRA, which trains a small fraction of the weights, and count the memory that it saves;
# - measure what a model has learned, and what it has forgotten;
# - save the result in forms that other programs can run.

# %%
#| export
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any

import numpy as np

from tinytorch._support.base.arguments import at_least
from tinytorch._support.tuning.conversations import Conversation, each_conversation, mark_replies
from tinytorch.core.tensor import Tensor
from tinytorch.models.llama import ChatFormat, Llama, stream_text

# %%
import tinytorch as torch
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.llama import TINY_LLAMA

# %% [markdown]
# ## Learning only the replies
#
# A training example is a conversation. The chat template writes it as one text, and the given
# `mark_replies` says which of its tokens the assistant wrote. Here they are in brackets:


# %%
def conversation(question: str, reply: str) -> Conversation:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


layout = ChatFormat(TINY_LLAMA)
for token, is_reply in zip(*mark_replies(layout, conversation("2 tea", '{"tea": 2}'))):
    text = layout.tokenizer.decode([token])
    print(f"[{text}]" if is_reply else text, end="")

# %% [markdown]
# In pretraining, the model learns to predict every token. If we did that here, much of its effort
# would go on guessing what customers order, which nobody can do and we do not need. So the model
# reads the whole text, but only its predictions of the reply count. The choice of positions that
# count is the **loss mask**. The end token is part of the reply: a model that is not trained on it
# never learns to stop.
#
# As in lesson 13, the label at each position is the *next* token, so the last token is never an
# input and the first is never a label. A position that should not count gets the label `IGNORE`.

# %% [markdown]
# ![Six tokens, of which the last three are the reply. The inputs are the first five. Each label is the next token, but the first two labels are IGNORE. The first label that counts is under the prompt's last token.](diagrams/labels.png)

# %% [markdown]
# Look at the first label that counts. Its input is the last token of the *prompt*, because that is
# where the reply's first token is predicted. A conversation may have several replies, and all of
# them count.

# %%
#| export
IGNORE = -100  # the label that cross_entropy passes over
PAD = 0
Example = tuple[list[int], list[int]]  # the inputs, and a label for each


# %% nbgrader={"grade": false, "grade_id": "shift_labels", "locked": false, "schema_version": 3, "solution": true}
#| export
def shift_labels(ids: list[int], is_reply: list[bool]) -> Example:
    """The inputs and labels for predicting a text's replies. Each is one shorter than `ids`."""
    ### BEGIN SOLUTION
    # A label counts if the token that is predicted is in a reply, whatever the input is.
    labels = [token if counts else IGNORE for token, counts in zip(ids[1:], is_reply[1:])]
    return ids[:-1], labels
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "shift_labels-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
inputs, labels = shift_labels([5, 8, 3, 7, 9, 1], [False, False, False, True, True, True])
expect(inputs, [5, 8, 3, 7, 9], hint="These are the inputs. They include the prompt.")
expect(labels, [-100, -100, 7, 9, 1], hint="A label counts if the NEXT token is in a reply.")

# %% [markdown]
# Examples differ in length, and a batch has to be a rectangle. So we pad the shorter ones at their
# ends: the inputs with `PAD`, and the labels with `IGNORE`. With the inputs `[5, 8, 3]` and `[6]`,
# the second row becomes `[6, 0, 0]`.
#
# We need no padding mask for attention. The causal mask already keeps each real token from seeing
# what comes after it, and whatever the model predicts from the padding is ignored. So it does not
# matter that 0 is also a real token's id. Leave the examples as they are, since they are used again.
#
# `Tensor(rows)` makes floats, even from integers. Ids need `Tensor(rows, dtype=np.int64)`.


# %% nbgrader={"grade": false, "grade_id": "pad_batch", "locked": false, "schema_version": 3, "solution": true}
#| export
def pad_batch(examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
    """The inputs and the labels as int64 Tensors (B, T), where T is the longest example's length."""
    ### BEGIN SOLUTION
    length = max(len(inputs) for inputs, _ in examples)
    # + makes new lists, where += would change the examples.
    inputs = [row + [PAD] * (length - len(row)) for row, _ in examples]
    labels = [row + [IGNORE] * (length - len(row)) for _, row in examples]
    return Tensor(inputs, dtype=np.int64), Tensor(labels, dtype=np.int64)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "pad_batch-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
examples = [([6], [1]), ([5, 8, 3], [-100, 3, 1])]
padded, wanted = pad_batch(examples)
expect(padded, [[6, 0, 0], [5, 8, 3]], hint="Pad the inputs at their ends, with PAD.")
expect(wanted, [[1, -100, -100], [-100, 3, 1]], hint="Pad the labels with IGNORE.")
dtypes = [padded.numpy().dtype.name, wanted.numpy().dtype.name]
expect(dtypes, ["int64", "int64"], hint="Give Tensor the argument dtype=np.int64.")
expect(examples[0], ([6], [1]), hint="Do not change the examples. On a list, += does.")

# %% [markdown]
# The loss is the mean cross-entropy over all the labels in the batch that count. Passing every
# position's logits to `cross_entropy` would give that, since it skips the label −100. But logits are
# large. SmolLM2 has 49,152 for each position, against 576 numbers in the vector that they are
# computed from, and its head does a fifth of the model's arithmetic. Most of that would be thrown
# away.
#
# So choose the positions first. The given `hidden_states` runs all of the model but its head. Apply
# `model.head` only to the vectors whose labels count. Remember that indexing with a mask keeps the
# places where it is true: if `x` is (B, T, D), and `mask` is (B, T) with N true values, then
# `x[mask]` is (N, D).

# %%
#| export
from tinytorch._support.tuning.layers import hidden_states
from tinytorch.core.losses import cross_entropy


# %% nbgrader={"grade": false, "grade_id": "reply_loss", "locked": false, "schema_version": 3, "solution": true}
#| export
def reply_loss(model: Llama, inputs: Tensor, labels: Tensor) -> Tensor:
    """The mean cross-entropy over the labels (B, T) that are not `IGNORE`."""
    hidden = hidden_states(model, inputs)  # (B, T, embed_dim)
    ### BEGIN SOLUTION
    # One mask chooses both, so row n of the logits still belongs to label n.
    counts = labels != IGNORE
    return cross_entropy(model.head(hidden[counts]), labels[counts])
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "reply_loss-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
tiny, shapes = Llama.from_pretrained(TINY_LLAMA), list[tuple[int, ...]]()
tokens = torch.tensor([[6, 0, 0], [5, 8, 3]])
answers = torch.tensor([[0, -100, -100], [-100, 3, 1]])
plain = cross_entropy(tiny(tokens).reshape(6, -1), answers.reshape(6))
tiny.head.register_forward_hook(lambda layer, given, logits: shapes.append(tuple(logits.shape)))
expect_close(reply_loss(tiny, tokens, answers), plain, hint="Three labels count, and one is 0.")
expect(shapes, [(3, 512)], hint="Call model.head once, on only the positions that count.")

# %% [markdown]
# ## A small change to a large matrix
#
# We could now train every weight, which is called *full fine-tuning*. Each weight then needs a
# gradient and Adam's two moments, so training takes four times the model's memory. And each task
# ends with its own copy of the whole model.
#
# Yet a new task needs only a small change. **Low-rank adaptation (LoRA)** keeps a weight $W$ frozen,
# and learns a change to it as the product of two thin matrices, like the low-rank factors of lesson
# 16. If $W$ is (out, in), then $A$ is ($r$, in) and $B$ is (out, $r$), for a small *rank* $r$:
#
# $$y = W x + \frac{\alpha}{r} \, B \, (A x)$$
#
# For a 576 × 576 weight and $r = 8$, that trains 9,216 numbers instead of 331,776. All the $A$s and
# $B$s together are an **adapter**, and the model that they are added to is the **base model**. The
# setting $\alpha$ (`alpha`) says how strongly the adapter acts, and we call $\alpha / r$ its *scale*.

# %% [markdown]
# ![The input goes along two paths whose results are added. One is the large frozen weight W. The other is the thin matrix A, which starts random and gives r numbers, then the scale, and then the thin matrix B, which starts at zero.](diagrams/lora.png)

# %% [markdown]
# Take $x = (1, 2)$, $A = (3, 1)$ as one row, $B = (1, -1)$ as one column, and a scale of 2. Then
# $Ax = 5$, and the adapter adds $(10, -10)$ to the layer's output.
#
# - $B$ starts at zero, so that training starts from exactly the base model. $A$ starts random, like
#   a linear layer's weight: use your `initial_weights(shape, fan_in)` from lesson 03. If both were
#   zero, each would make the other's gradient zero, and nothing would ever be learned.
# - Follow the brackets in the formula. Computing $BA$ first would make a matrix as large as $W$, and
#   then a gradient of that size too. Your `linear(x, weight)` applies a matrix to a batch.
# - Keep $\alpha / r$ as `self.scale`. Multiply $Ax$ by it, as in the picture: that is the smallest
#   result, so it costs the least time and memory.
# - `base` has `in_features` and `out_features`. Call it, and do not read its weight: it may have a
#   bias, or be an int8 layer.

# %%
#| export
from tinytorch._support.tensor.creation import zeros
from tinytorch._support.tuning.layers import adapted_layers, target_names
from tinytorch.core.layers import Layer, Linear, Parameter, initial_weights, linear


# %% nbgrader={"grade": false, "grade_id": "LoRALinear", "locked": false, "schema_version": 3, "solution": true}
#| export
class LoRALinear(Layer):
    """A linear layer, `base`, plus a low-rank change: (..., in_features) -> (..., out_features)."""

    A: Parameter
    B: Parameter
    scale: float

    def __init__(self, base: Linear, rank: int, alpha: float) -> None:
        self.base = base
        ### BEGIN SOLUTION
        self.A = initial_weights((rank, base.in_features), fan_in=base.in_features)
        self.B = Parameter(zeros(base.out_features, rank))
        self.scale = alpha / rank
        ### END SOLUTION
        if isinstance(base, Linear):  # beside an int8 layer, the adapter stays in float32
            self.to(base.weight.dtype)

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        # The scale goes where there are fewest numbers to multiply.
        return self.base(x) + linear(linear(x, self.A) * self.scale, self.B)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "LoRALinear-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
layer, x = LoRALinear(Linear(2, 3), rank=4, alpha=8), Tensor([[1, 2]])
sizes = {name: weight.shape for name, weight in layer.named_parameters() if "base" not in name}
expect(sizes, {"A": (4, 2), "B": (3, 4)}, hint="Both must be Parameters.")
expect_close(layer(x), layer.base(x), hint="At first, the adapter should change nothing.")
assert layer.A.abs().min() > 0, "A should start random."
layer.A.data[0], layer.B.data[:, 0] = Tensor([3, 1]), Tensor([1, -1, 0])
expect_close(layer(x) - layer.base(x), [[10, -10, 0]], "The scale is alpha / rank.", atol=1e-5)

# %% [markdown]
# Now put such layers into a model. The given line finds the names of the layers to adapt, such as
# `"blocks.0.attention.q_proj"`. By default they are attention's four linear layers, in every block.
# Wrap each in a `LoRALinear`, and leave the model so that only the adapter is trained.
#
# Three methods of every module will help. `get_submodule(name)` returns the layer that has such a
# name, `set_submodule(name, layer)` replaces it, and `requires_grad_(False)` freezes all the
# parameters that the module has at that moment.


# %% nbgrader={"grade": false, "grade_id": "add_lora", "locked": false, "schema_version": 3, "solution": true}
#| export
def add_lora(
    model: Any, rank: int = 8, alpha: float = 16, targets: str | Iterable[str] | None = None
) -> Any:
    """Give the model an adapter, freeze the rest of it, and return it.

    `targets` are the ends of linear layers' names, such as `["q_proj", "up"]`, or `"all-linear"`
    for all but the head. By default they are attention's four.
    """
    names, rank = target_names(model, targets), at_least(1, rank, "rank")
    if not math.isfinite(alpha):
        raise ValueError(f"alpha must be a finite number, not {alpha}")
    ### BEGIN SOLUTION
    model.requires_grad_(False)  # first, so that the new parameters are not frozen
    for name in names:
        model.set_submodule(name, LoRALinear(model.get_submodule(name), rank, alpha))
    ### END SOLUTION
    return model


# %% nbgrader={"grade": true, "grade_id": "add_lora-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
tiny = add_lora(Llama.from_pretrained(TINY_LLAMA), rank=2, alpha=6, targets=["v_proj"])
trained = sorted(name for name, weight in tiny.named_parameters() if weight.requires_grad)
adapter = [f"blocks.{n}.attention.v_proj.{matrix}" for n in (0, 1) for matrix in "AB"]
expect(trained, adapter, hint="Only these may train. Freeze the model before you add them.")
expect(tiny.blocks[1].attention.v_proj.scale, 3, hint="Pass on rank and alpha.")

# %% [markdown]
# ## Counting the memory
#
# What has that saved? Every parameter has to be stored, frozen or not. One that is trained also has
# a gradient, and Adam keeps two moments for it, all of its own size. So 100 frozen float32 numbers
# and 10 trained ones take 440 bytes for the weights, 40 for gradients and 80 for the optimizer.
#
# Work this out from the parameters alone, before any training. A tensor's `numel()` is its number of
# elements, and `element_size()` is the bytes in each.


# %% nbgrader={"grade": false, "grade_id": "training_bytes", "locked": false, "schema_version": 3, "solution": true}
#| export
def training_bytes(model: Layer) -> dict[str, int]:
    """The bytes of "weights", "gradients" and "optimizer" state when a float model trains with Adam."""
    ### BEGIN SOLUTION
    weights = sum(p.numel() * p.element_size() for p in model.parameters())
    trained = sum(p.numel() * p.element_size() for p in model.parameters() if p.requires_grad)
    return {"weights": weights, "gradients": trained, "optimizer": 2 * trained}
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "training_bytes-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
dense = Linear(10, 10)
dense.weight.requires_grad_(False)
expect(training_bytes(dense), {"weights": 440, "gradients": 40, "optimizer": 80})
expect(training_bytes(dense.double()), {"weights": 880, "gradients": 80, "optimizer": 160})

# %% [markdown]
# ## Merging
#
# An adapted layer does three matrix products where the base did one. Once training is over, we can
# have that time back, because both paths are linear in $x$:
#
# $$W x + \frac{\alpha}{r} B (A x) = \Big(W + \frac{\alpha}{r} B A\Big) x$$
#
# **Merging an adapter** replaces each weight with the matrix in brackets. In the example above, it
# adds the rows $(6, 2)$ and $(-6, -2)$ to $W$. Return a new tensor, and leave the layer as it is:
# another layer may share its weight, as the head and the embedding do.


# %% nbgrader={"grade": false, "grade_id": "merged_weight", "locked": false, "schema_version": 3, "solution": true}
#| export
def merged_weight(layer: LoRALinear) -> Tensor:
    """The weight (out, in) with which `layer.base` alone would compute what `layer` does."""
    ### BEGIN SOLUTION
    # (out, rank) @ (rank, in) has the weight's shape.
    return layer.base.weight + layer.scale * (layer.B @ layer.A)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "merged_weight-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
layer = LoRALinear(Linear(2, 2).requires_grad_(False), rank=1, alpha=2)
layer.base.weight.data[:], layer.A.data[:], layer.B.data[:] = 1, Tensor([3, 1]), Tensor([[1], [-1]])
expect_close(merged_weight(layer), [[7, 3], [-5, -1]])
expect(layer.base.weight, [[1, 1], [1, 1]], hint="Leave the base's weight as it is.")
layer = LoRALinear(layer.base, rank=2, alpha=2)
layer.A.data[:], layer.B.data[:] = Tensor([[1, 2], [3, 4]]), Tensor([[0, 1], [1, 0]])
expect_close(merged_weight(layer), [[4, 5], [2, 3]], "B times A is a matrix product: use @.")

# %% [markdown]
# The next cell is given. `merge_lora` does that for a whole model. The other two functions store an
# adapter by itself, so that many tasks can share one copy of the base model.

# %%
#| export
from tinytorch._support.base.grad_mode import no_grad
from tinytorch._support.tuning import adapters
from tinytorch._support.tuning.conversations import read_conversations as read_conversations
from tinytorch._support.tuning.gguf_file import export_gguf as export_gguf

_all_ = ["export_gguf", "read_conversations"]


# %%
#| export
def merge_lora(model: Any) -> Any:
    """Add the model's adapter into its weights, and return it, with nothing left frozen."""
    layers = adapted_layers(model)
    if not layers:
        raise ValueError("this model has no adapter to merge")
    if not all(isinstance(layer.base, Linear) for layer in layers.values()):
        raise ValueError("quantized weights cannot take an adapter in: merge first, then quantize")
    for name, layer in layers.items():
        with no_grad():
            layer.base.weight = Parameter(merged_weight(layer))
        model.set_submodule(name, layer.base)
    return model.requires_grad_(True)


def save_adapter(model: Llama, folder: str | os.PathLike[str]) -> None:
    """Write the model's adapter alone, in the format of Hugging Face's peft library."""
    adapters.write_adapter(model, folder)


def load_adapter(model: Llama, folder: str | os.PathLike[str]) -> Llama:
    """Add an adapter that we or peft saved, and return the model. On an error it is unchanged."""
    rank, alpha, matrices = adapters.read_adapter(model, folder)
    add_lora(model, rank, alpha, list(matrices))
    for name, (a, b) in matrices.items():
        layer = model.get_submodule(name)
        layer.A.data[:], layer.B.data[:] = Tensor(a), Tensor(b)
    return model


# %% [markdown]
# ## Is the reply right?
#
# A low loss does not mean that the shop's program will work. A reply with 19 right tokens and one
# wrong digit has a low loss, and is a wrong order. So we let the model write its reply, with greedy
# decoding, and compare the whole text with the one that we wanted. The fraction of cases in which
# they are equal is the **exact match**. As always, the cases must be held out from training.
#
# The reply arrives in pieces, from your `stream_text`, and each piece costs a run of the model. An
# untuned model may go on for hundreds of tokens. So stop taking pieces as soon as the wanted text
# does not start with the text so far. If we want `"2 tea"`, then after `"2"` and `" t"` there is
# still hope, but after `"2"` and `" c"` there is none. A reply that stops early, or says more, is
# wrong.


# %% nbgrader={"grade": false, "grade_id": "is_exact", "locked": false, "schema_version": 3, "solution": true}
#| export
def is_exact(pieces: Iterable[str], wanted: str) -> bool:
    """Whether the pieces, joined, are `wanted`. It takes no more of them than it needs to tell."""
    ### BEGIN SOLUTION
    text = ""
    for piece in pieces:
        text += piece
        if not wanted.startswith(text):
            return False
    return text == wanted  # it may have stopped too soon
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "is_exact-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect(is_exact(iter(["2", " t", "", "ea"]), "2 tea"), True)
expect(is_exact(iter(["2", " t"]), "2 tea"), False, hint="This reply stops too soon.")
expect(is_exact(iter(["2", " tea", "!"]), "2 tea"), False, hint="This reply says more.")
coming = iter(["2", " c", "ake"])
expect(is_exact(coming, "2 tea"), False)
expect(list(coming), ["ake"], hint="Stop at the first wrong piece. This one should be left.")

# %% [markdown]
# The last given cell joins your functions into two measurements and a training loop. The loop is
# that of lesson 07, with Adam, clipping and a cosine schedule.

# %%
#| export
from tinytorch.core.optimizers import Adam
from tinytorch.core.training import CosineSchedule, clip_grad_norm, set_rate


# %%
#| export
def as_example(layout: ChatFormat, messages: Conversation) -> Example:
    """A conversation's inputs and labels."""
    return shift_labels(*mark_replies(layout, messages))


def greedy_reply(
    model: Llama, layout: ChatFormat, messages: Conversation, max_new_tokens: int = 200
) -> Iterator[str]:
    """The model's likeliest tokens after these messages, as pieces of text."""
    tokens = model.stream([layout.encode(messages)], max_new_tokens, temperature=0)
    spare = [b""] * (model.vocab_size - layout.tokenizer.vocab_size)  # ids that have no text
    return stream_text(map(int, tokens), layout.tokenizer.vocab + spare, layout.end_ids)


def exact_match(model: Llama, layout: ChatFormat, conversations: Iterable[Conversation]) -> float:
    """The fraction of the conversations whose last reply the model writes exactly."""
    right: list[bool] = []
    for *before, last in each_conversation(conversations):
        pieces = greedy_reply(model, layout, before, len(last["content"].encode()) + 1)
        right.append(is_exact(pieces, last["content"]))
    return sum(right) / len(right)


def mean_loss(model: Llama, layout: ChatFormat, conversations: Iterable[Conversation]) -> float:
    """The mean loss for a token of these conversations' replies."""
    batches = [pad_batch([as_example(layout, each)]) for each in each_conversation(conversations)]
    with no_grad():
        losses = [reply_loss(model, *batch).item() for batch in batches]
    return float(np.average(losses, weights=[int((y != IGNORE).sum()) for _, y in batches]))


def fine_tune(
    model: Llama,
    layout: ChatFormat,
    conversations: Sequence[Conversation],
    steps: int,
    lr: float = 1e-3,
    batch_size: int = 4,
    *,
    seed: int = 0,
    optimizer: Adam | None = None,
    start: int = 0,
) -> Iterator[float]:
    """Train what is not frozen. It yields each step's loss, so it runs only as you loop over it.

    To resume, pass the `optimizer` as it was, and the number of steps that are done as `start`.
    """
    optimizer = optimizer or Adam([p for p in model.parameters() if p.requires_grad], lr)
    schedule = CosineSchedule(lr, lr / 20, at_least(1, steps, "steps"), warmup=steps // 20)
    conversations, rng = list(each_conversation(conversations)), np.random.default_rng(seed)
    shuffled = (n for _ in count() for n in rng.permutation(len(conversations)))
    order = islice(shuffled, start * at_least(1, batch_size, "batch_size"), None)
    for step in range(start, steps):
        batch = [as_example(layout, conversations[n]) for n in islice(order, batch_size)]
        set_rate(optimizer, schedule.get_lr(step))
        optimizer.zero_grad()
        (loss := reply_loss(model, *pad_batch(batch))).backward()
        clip_grad_norm(optimizer.params, 1.0)
        optimizer.step()
        yield loss.item()


# %% [markdown]
# ## Use it: orders into JSON
#
# The tiny model knows only a few sentences about Python, so its task is small: six foods, and the
# numbers up to six. We hold out every fifth order. The model will meet each of their words in
# training, but never in that combination.

# %%
import json

import matplotlib.pyplot as plt

# %%
orders = [
    conversation(f"{number} {food}, please", json.dumps({food: n}))
    for food in ("tea", "rice", "milk", "salt", "corn", "fish")
    for n, number in enumerate(("one", "two", "three", "four", "five", "six"), 1)
]
held_out = orders[::5]
training = [order for order in orders if order not in held_out]


def show(model: Llama, question: str) -> None:
    pieces = greedy_reply(model, layout, [{"role": "user", "content": question}], 40)
    print(f"> {question}\n{''.join(pieces)}")


base = Llama.from_pretrained(TINY_LLAMA)
show(base, held_out[2][0]["content"])
print(f"exact match: {exact_match(base, layout, held_out):.0%}")

# %% [markdown]
# For a published model, adapting attention is enough. This one has never written a brace or most
# digits, so its head can hardly tell them apart. We adapt that too, and two more layers in each block.
#
# We will also watch something that we do not train on: six questions that the base model answers
# well. Their loss says how likely the model still finds its old answers.

# %%
old_task = []
for topic in ("assert", "del", "for", "lambda", "while", "yield"):
    asked: Conversation = [{"role": "user", "content": f"What is {topic}?"}]
    old_task.append(conversation(asked[0]["content"], "".join(greedy_reply(base, layout, asked))))


def tuned_on(data: list[Conversation]) -> tuple[Llama, list[tuple[int, float, float]]]:
    torch.manual_seed(0)
    targets = ["q_proj", "k_proj", "v_proj", "out_proj", "up", "down", "head"]
    model = add_lora(Llama.from_pretrained(TINY_LLAMA), rank=16, alpha=32, targets=targets)

    def losses(step: int) -> tuple[int, float, float]:
        return step, mean_loss(model, layout, held_out), mean_loss(model, layout, old_task)

    curve = [losses(0)]
    for step, _ in enumerate(fine_tune(model, layout, data, 180, lr=0.005, batch_size=6), 1):
        if step % 20 == 0:
            curve.append(losses(step))
    return model, curve


model, curve = tuned_on(training)
show(model, held_out[2][0]["content"])
print(f"exact match: {exact_match(model, layout, held_out):.0%}")
show(model, "What is assert?")

# %% [markdown]
# ## What it forgot
#
# The model now writes JSON, and gets orders right that it never saw, though perhaps not all. But
# look at its last answer. Nothing in the loss asked it to keep what it knew, so it did not. This
# is **catastrophic forgetting**. Freezing the base is no protection: its weights are intact, but the
# adapter acts on every input. It happens to published models too, as the milestone will show, and
# you will notice it only if you test the old tasks.
#
# The simplest cure is **rehearsal**: mix examples of the old task into the new data. You do not need
# the original training set, since the base model can write the replies, as ours did. We rehearse
# only the first three questions. What do you expect for the other three?

# %%
rehearsed, rehearsed_curve = tuned_on(training + old_task[:3])
figure, panels = plt.subplots(1, 2, figsize=(7, 2.8), sharey=True, layout="constrained")
for axes, points, title in zip(panels, (curve, rehearsed_curve), ("orders only", "with rehearsal")):
    steps, new, old = zip(*points)
    axes.plot(steps, new, ".-", label="held-out orders")
    axes.plot(steps, old, ".-", label="the six old answers")
    axes.set(title=title, xlabel="step")
panels[0].set(ylabel="loss")
panels[1].legend()
plt.show()

tasks = {"orders": held_out, "rehearsed": old_task[:3], "not rehearsed": old_task[3:]}
print(f"{'exact match':16}", *(f"{name:>14}" for name in tasks))
for name, each in (("base", base), ("orders only", model), ("with rehearsal", rehearsed)):
    print(f"{name:16}", *(f"{exact_match(each, layout, task):14.0%}" for task in tasks.values()))

# %% [markdown]
# Rehearsal keeps what is rehearsed. The tiny model learned its answers by heart, one at a time, so
# keeping three lowers the loss on the rest, but does not bring back their exact words. For a real
# model, the rehearsed examples have to cover the kinds of thing that you want it to keep.
#
# The score on orders may differ between the two runs. With so few held-out orders, each one is worth
# many points, so this table cannot tell a real cost from luck.

# %% [markdown]
# **Written question.** Every `LoRALinear` in `model` has a `scale` of 2. Set them all to 1, and then
# to 0, and each time measure `mean_loss` on `held_out` and on `old_task`. Report the numbers. Explain
# those for 0 from LoRA's formula, and say whether full fine-tuning would allow the same thing.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-turning-the-adapter-down", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# As the scale falls from 2 to 1 to 0, the loss on the orders rises from near 0 to about 10, and the
# loss on the old answers falls to near 0. At a scale of 1, both losses lie between their
# values at the two ends. At 0 the term $BAx$ is gone, and $W$ was frozen, so the model is
# exactly the base model again, with the base model's losses. Full fine-tuning overwrites $W$ itself,
# so it can be undone only from a second copy of all the weights.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports losses for both scales, in which the orders' rises and the old answers' falls.
# - 1 point: says that a scale of 0 gives exactly the base model because its weights were frozen,
#   and that full fine-tuning changes those weights.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Taking it with you
#
# There are three ways to keep the result.
#
# | Call | Writes | Which is read by |
# |---|---|---|
# | `save_adapter(model, folder)` | the adapter alone | `load_adapter`, and Hugging Face's peft |
# | `model.save_pretrained(folder)` | the whole model, once it is merged | `Llama.from_pretrained`, and transformers |
# | `export_gguf(model, layout, path)` | that too, quantized, with its tokenizer and chat template | llama.cpp |
#
# The last is in **GGUF**, llama.cpp's format, and needs the `gguf` package. Here we save the adapter,
# load it into a fresh base model, and merge it.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

# %%
with TemporaryDirectory() as folder:
    save_adapter(rehearsed, folder)
    print(*sorted(path.name for path in Path(folder).iterdir()))
    merged = merge_lora(load_adapter(Llama.from_pretrained(TINY_LLAMA), folder))
prompt = [layout.encode(held_out[2][:1])]
print(f"the logits differ by {(merged(prompt) - rehearsed(prompt)).abs().max().item():.0e}")

# %% [markdown]
# ## Optimise: what LoRA saves, and what it does not
#
# Take a larger Llama, in which LoRA trains under 2% of the numbers. What fraction of full
# fine-tuning's memory will a step need, and what fraction of its arithmetic? Predict both. The cell
# uses your `training_bytes`, and your profiler from lesson 14.

# %%
from tinytorch.profiling.profiler import FlopCounter, arrays_behind, bytes_held

# %%
larger, tokens = Llama(2048, 256, 4, 4), torch.randint(2048, (2, 64))
columns = ["weights", "gradients", "optimizer", "activations"]
print(f"{'MB':6}", *(f"{name:>11}" for name in [*columns, "GFLOPs"]))
for name in ("full", "LoRA"):
    if name == "LoRA":
        add_lora(larger)
    held = training_bytes(larger)
    with FlopCounter() as flops:
        loss = reply_loss(larger, tokens, tokens)
        weights = [p.detach().numpy() for p in larger.parameters()]
        held["activations"] = bytes_held(weights + arrays_behind(loss)) - bytes_held(weights)
        loss.backward()
    print(f"{name:6}", *(f"{held[x] / 2**20:11.1f}" for x in columns), f"{flops.total / 1e9:11.2f}")

# %% [markdown]
# The gradients and Adam's state almost vanish. But the activations grow, since each adapter adds
# results of its own, and the arithmetic falls by only about a third. The first block has an adapter too, so the gradient still has to travel back
# through every layer. In full fine-tuning, a linear layer does three products of the same size: the
# forward one, one for its input's gradient, and one for its weight's. Freezing saves only the last.
#
# Now tune a real model. The milestone gives SmolLM2 orders with thousands of different words, and
# tests it on words that were in none of them. It takes some minutes. Add `--fast` if you have done
# lesson 21, and `--data FILE.jsonl` to use conversations of your own.
#
# ```sh
# tito milestone run finetune
# ```
#
# ## In PyTorch
#
# Hugging Face's peft library has LoRA: `get_peft_model(model, LoraConfig(r=8, lora_alpha=16))` is
# your `add_lora`, and `merge_and_unload()` is `merge_lora`. The trl library's `SFTTrainer` runs the
# loop, and its `assistant_only_loss=True` is your loss mask. A transformers model shifts the labels
# itself, so there you pass labels that line up with the inputs.
#
# Since the base is frozen, it can also be quantized while the adapter stays in floats. With a 4-bit
# base that is called *QLoRA*. Your code can do the same: `add_lora(to_int8(model))`.
#
# ## What to remember
#
# - Supervised fine-tuning is next-token prediction on conversations, with a loss that counts only
#   the replies and their end tokens.
# - LoRA freezes $W$ and learns $BA$, which starts at zero. Merged, it costs nothing to run.
# - It saves nearly all the memory of gradients and optimizer state, but no activations, and only
#   about a third of the arithmetic.
# - Judge a tuned model by what it writes for held-out cases. Measure the old tasks too.

# %% [markdown]
# ## To think over
#
# **1.** On the very first step, which of $A$ and $B$ gets a gradient that is not zero?
#
# <details><summary>Answer</summary>
#
# Only $B$. Its gradient is made from $Ax$, which is not zero, but the gradient that reaches $A$ has
# been multiplied by $B$, which is. Once $B$ has moved, $A$ learns too.
#
# </details>
#
# **2.** A tuned model gets 99% of its reply tokens right, and a reply has 30 tokens. What exact
# match do you expect?
#
# <details><summary>Answer</summary>
#
# If its mistakes are independent, $0.99^{30} \approx 74\%$. Most of the tokens, such as the braces
# and the keys, are the same in every reply and are learned at once. So a figure for each token looks
# good long before the model is useful.
#
# </details>
#
# **3.** A company has tuned one base model for each of 1,000 customers. Should it merge the adapters?
#
# <details><summary>Answer</summary>
#
# No. For SmolLM2 in float32, 1,000 merged models would take 540 GB. One base and 1,000 adapters, of
# 3.7 MB each, take about 4 GB. The price is the two thin products in each adapted layer.
#
# </details>
#
# To read: Hu and others, *LoRA: Low-Rank Adaptation of Large Language Models* (2021); and Biderman
# and others, *LoRA Learns Less and Forgets Less* (2024).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 31`.)

# %%
import tito

tito.test()
