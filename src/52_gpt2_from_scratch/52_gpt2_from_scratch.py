# %% [markdown]
# # 52 · Project: GPT-2 from scratch
#
# In lesson 13, GPT-2 ran on top of thirteen lessons of tensors, layers and modules. How much of that
# does it really need? Suppose that you had only NumPy, and the file of weights.
#
# This is a *project*. It gives you a specification, tests and some empty cells. The helper functions
# and the way that they fit together are yours to choose. The tests call only the functions that the
# specification names, and look only at what those do.
#
# By the end of this project you will be able to:
#
# - read a published model's file, byte by byte, from a description of its format;
# - work out a model's sizes from its weights;
# - write the whole of GPT-2's forward pass on one page;
# - generate the same text as Hugging Face's `transformers` library, token for token.
#
# There are four stages, each with points of its own, and one rule for all of them: use only NumPy
# and Python's standard library. The tests refuse an answer that runs `tinytorch` or the
# `safetensors` package. Put all your code, with any further imports, in cells that start with
# `#| export`. Try to work from this page, without looking back at your lessons.

# %%
#| export
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Weights = dict[str, Array]

# %%
import matplotlib.pyplot as plt

from tinytorch._support import gpt2
from tinytorch._support.checks import expect, expect_close
from tinytorch.text.tokenization import BPETokenizer

# %% [markdown]
# ## Stage 1: read the file
#
# Most models are published in the safetensors format. A file has three parts, with nothing between
# them:
#
# 1. Eight bytes, which hold the length of the header in bytes. They are **little-endian**, like all
#    the numbers in the file: the first byte counts ones, the second counts 256s, and so on. So the
#    bytes 1, 2, 0, … mean 1 + 2 × 256 = 513.
# 2. The header, which is JSON text. It maps each tensor's name to its `"dtype"`, its `"shape"` and its
#    `"data_offsets"`. It may also have a key `"__metadata__"`, which is not a tensor.
# 3. The data: each tensor's elements, in row-major order.
#
# `"data_offsets"` is a pair [start, end]. The tensor's bytes run from start up to, but not including,
# end. Both are counted from the beginning of the *data*, not of the file. The tensors need not be
# stored in the order in which the header lists them.

# %% [markdown]
# ![A safetensors file is 8 bytes that give the header's length, then the JSON header, then the data. The header's entry for w has dtype F32, shape 2 by 3 and offsets 8 to 32, which point to 24 bytes of the data, counted from the end of the header.](diagrams/file_layout.png)

# %% [markdown]
# In the picture, the first 8 bytes of the data belong to some other tensor.
#
# Here is the start of a real file. It holds the tiny GPT-2 from lesson 13. Python prints a byte as
# a character where it can, so the first two, 56 and 10, appear as `8` and `\n`. The header is
# therefore 56 + 10 × 256 = 2,616 bytes long.

# %%
print((gpt2.TINY_GPT2 / "model.safetensors").read_bytes()[:230])

# %% [markdown]
# Write `read_safetensors(path)`. `path` is a string or a `Path`. It returns a dict from each
# tensor's name to a NumPy array of the right shape. Shapes such as `()` and `(0, 3)` are allowed.
# `int.from_bytes`, `json.loads` and `np.frombuffer` turn bytes into an integer, a dict and a flat
# array.
#
# | `"dtype"` | Bytes for each element | Return it as |
# |---|---|---|
# | `F32` | 4 | float32 |
# | `F16` | 2 | float16 |
# | `BF16` | 2 | float32 |
# | `I64` | 8 | int64 |
# | `BOOL` | 1 | bool |
#
# NumPy has no **bfloat16**, the format that `BF16` stands for. A bfloat16 is simply the upper 16
# bits of a float32. For example, the float32 1.5 has the bits `0x3FC00000`, and the bfloat16 1.5
# has the bits `0x3FC0`. (After `0x`, each character stands for four bits.) `n << 16` moves an
# integer's bits up by 16 places, and `array.view(dtype)` reads an array's bits as another dtype.
#
# Raise a `ValueError` in two cases:
#
# - A tensor has any other dtype. Name that dtype in the message.
# - The file ends before the end of its header or of a tensor, as after a broken download. Use the
#   word "truncated" in the message.


# %% nbgrader={"grade": false, "grade_id": "read_safetensors", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def read_safetensors(path: str | os.PathLike[str]) -> Weights:
    """The tensors in a safetensors file, by name."""
    content = Path(path).read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    if data_start > len(content):
        raise ValueError(f"{path} is truncated, or is not a safetensors file")
    header = json.loads(content[8:data_start])
    header.pop("__metadata__", None)
    # Slicing a memoryview copies nothing, so the arrays share the file's one copy in memory.
    data = memoryview(content)[data_start:]
    tensors = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        if end > len(data):
            raise ValueError(f"{path} is truncated: it ends before {name} does")
        tensors[name] = _decode(data[start:end], entry["dtype"]).reshape(entry["shape"])
    return tensors


def _decode(raw: memoryview, dtype: str) -> Array:
    if dtype == "BF16":
        # Move each 16 bits into the upper half of 32, which makes the same number as a float32.
        return (np.frombuffer(raw, "<u2").astype(np.uint32) << 16).view(np.float32)
    codes = {"F32": "<f4", "F16": "<f2", "I64": "<i8", "BOOL": "?"}  # "<" is little-endian
    if dtype not in codes:
        raise ValueError(f"cannot read a tensor of dtype {dtype}")
    return np.frombuffer(raw, codes[dtype])


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "read_safetensors-check", "locked": true, "points": 5, "schema_version": 3, "solution": false}
found = read_safetensors(gpt2.TINY_GPT2 / "model.safetensors")
_, published = gpt2.read_checkpoint(gpt2.TINY_GPT2)  # read by the safetensors package
expect(sorted(found), sorted(f"transformer.{name}" for name in published), "These are the names.")
for name, array in published.items():
    expect(found[f"transformer.{name}"], array, hint=f"This is transformer.{name}.")

# %% [markdown]
# ## Stage 2: what model is this?
#
# These are GPT-2's weights. V is the size of the vocabulary, P is the context length, and D is the
# embedding dimension. The blocks are `h.0`, `h.1` and so on, and each has the same twelve tensors.
#
# | Name | Shape of `.weight` | Shape of `.bias` | What it is |
# |---|---|---|---|
# | `wte` | (V, D) | none | the token embeddings |
# | `wpe` | (P, D) | none | the position embeddings |
# | `h.0.ln_1` | (D,) | (D,) | the layer normalization before attention |
# | `h.0.attn.c_attn` | (D, 3D) | (3D,) | queries, keys and values, side by side in that order |
# | `h.0.attn.c_proj` | (D, D) | (D,) | attention's output layer |
# | `h.0.ln_2` | (D,) | (D,) | the layer normalization before the MLP |
# | `h.0.mlp.c_fc` | (D, 4D) | (4D,) | the MLP's first layer |
# | `h.0.mlp.c_proj` | (4D, D) | (D,) | the MLP's second layer |
# | `ln_f` | (D,) | (D,) | the final layer normalization |
#
# Published files differ in three ways. From here on, your functions must accept all of them, and must
# not change the dict that they are given, or its arrays.
#
# - In some files, the names start with `transformer.`, as in `transformer.wte.weight`.
# - Some files hold tensors that are not parameters, and that you should ignore. `h.0.attn.bias` and
#   `h.0.attn.masked_bias` (and the same for each block) are left over from the causal mask.
#   `lm_head.weight` is a second copy of `wte.weight`.
# - Some files are in float16, which is too coarse to compute in. Compute in float32 or float64.
#
# Write `describe(weights)`. It takes a dict such as `read_safetensors` returns, and returns a dict of
# five integers: `"vocab_size"`, `"context_length"`, `"embed_dim"`, `"num_layers"` (the number of
# blocks) and `"parameters"` (the number of elements in all the parameters).


# %% nbgrader={"grade": false, "grade_id": "describe", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def describe(weights: Weights) -> dict[str, int]:
    """The sizes of the GPT-2 that has these weights."""
    parameters = _parameters(weights)
    vocab_size, embed_dim = parameters["wte.weight"].shape
    return {
        "vocab_size": vocab_size,
        "context_length": len(parameters["wpe.weight"]),
        "embed_dim": embed_dim,
        "num_layers": sum(name.endswith(".ln_1.weight") for name in parameters),
        "parameters": sum(array.size for array in parameters.values()),
    }


def _parameters(weights: Weights) -> Weights:
    """Every kind of file in one form, so that no other function needs to know the differences."""
    # The first dot matters: "c_attn.bias" is a parameter, and it ends with "attn.bias" too.
    extras = (".attn.bias", ".attn.masked_bias", "lm_head.weight")
    return {
        name.removeprefix("transformer."): np.asarray(array, np.float32)
        for name, array in weights.items()
        if not name.endswith(extras)
    }


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "describe-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
_, published = gpt2.read_checkpoint(gpt2.TINY_GPT2)
expect(
    describe(published),
    {
        "vocab_size": 512,
        "context_length": 64,
        "embed_dim": 48,
        "num_layers": 2,
        "parameters": 84288,
    },
    hint='If "parameters" is 288 too small: `attn.c_attn.bias` is a parameter, unlike `attn.bias`.',
)

# %% [markdown]
# ## Stage 3: the forward pass
#
# Write `gpt2_logits(weights, ids, num_heads)`. `ids` is a list of T token ids. The result is an array
# of shape (T, V), whose row $t$ holds the logits for the token that follows position $t$. The number
# of heads is the one size that the weights do not show, so it is an argument.

# %% [markdown]
# ![The rows of wte and wpe are added to start the residual stream, of shape T by D. In each block, ln_1 and attention add to the stream, and then ln_2 and the MLP add to it. After the last block come ln_f and a product with the transpose of wte, which gives logits of shape T by V.](diagrams/forward_pass.png)

# %% [markdown]
# The picture gives the order of the parts. These are the details that make the model GPT-2:
#
# - Positions count from 0.
# - A linear layer computes $xW + b$. Its weight is stored as (inputs, outputs), which is the transpose
#   of the layout in lesson 03.
# - Layer normalization takes each token's vector to $(x - \mu) / \sqrt{\sigma^2 + 10^{-5}}$, multiplies
#   by the weight and adds the bias. $\mu$ is the mean of its D elements, and $\sigma^2$ is their mean
#   squared distance from $\mu$.
# - With H heads, each has $d = D / H$ columns of the queries, of the keys and of the values. Head 0
#   has the first $d$ columns of each, head 1 has the next $d$, and so on. A head computes
#   $\mathrm{softmax}(QK^\top / \sqrt{d})\,V$, in which a position attends only to itself and to
#   earlier positions. (Here $Q$, $K$ and $V$ are that head's queries, keys and values. This $V$ is
#   not the vocabulary's size.) The heads' results are put side by side again before `attn.c_proj`.
#   The scores, $QK^\top / \sqrt{d}$, may be large enough to overflow `exp`.
# - The MLP's activation function is the tanh form of GELU:
#   $\tfrac{1}{2}x\,\bigl(1 + \tanh\bigl(\sqrt{2/\pi}\,(x + 0.044715\,x^3)\bigr)\bigr)$.
# - There is no dropout, since this is inference.
#
# Raise a `ValueError` if there are no ids, if there are more than P, or if any id is not from 0 to
# V − 1. For too many ids, give P in the message. For a bad id, give that id.
#
# A wrong forward pass gives wrong numbers and no error, so the tests help you to find the place. They
# first try a model whose blocks add nothing, then one with only MLPs, then one with only attention.


# %% nbgrader={"grade": false, "grade_id": "gpt2_logits", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def gpt2_logits(weights: Weights, ids: Sequence[int], num_heads: int) -> Array:
    """Token ids (T,) -> the logits (T, V) for the token after each."""
    w = _parameters(weights)
    sizes = describe(w)
    if not 1 <= len(ids) <= sizes["context_length"]:
        raise ValueError(f"the model takes 1 to {sizes['context_length']} tokens, not {len(ids)}")
    for token in ids:
        # NumPy would take a negative id as counting from the end, with no error.
        if not 0 <= token < sizes["vocab_size"]:
            raise ValueError(f"{token} is not an id in a vocabulary of {sizes['vocab_size']}")

    x = w["wte.weight"][list(ids)] + w["wpe.weight"][: len(ids)]  # (T, D)
    for n in range(sizes["num_layers"]):
        x = x + _attention(_layer_norm(x, w, f"h.{n}.ln_1"), w, f"h.{n}.attn", num_heads)
        x = x + _mlp(_layer_norm(x, w, f"h.{n}.ln_2"), w, f"h.{n}.mlp")
    return _layer_norm(x, w, "ln_f") @ w["wte.weight"].T


def _linear(x: Array, w: Weights, name: str) -> Array:
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def _layer_norm(x: Array, w: Weights, name: str) -> Array:
    mean, variance = x.mean(axis=1, keepdims=True), x.var(axis=1, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]


def _mlp(x: Array, w: Weights, name: str) -> Array:
    h = _linear(x, w, f"{name}.c_fc")  # (T, 4D)
    gate = (1 + np.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h * h * h))) / 2
    return _linear(h * gate, w, f"{name}.c_proj")


def _attention(x: Array, w: Weights, name: str, num_heads: int) -> Array:
    # (T, 3D) -> three of (T, D) -> each of those as (H, T, d)
    q, k, v = (
        np.stack(np.split(part, num_heads, axis=1))
        for part in np.split(_linear(x, w, f"{name}.c_attn"), 3, axis=1)
    )
    scores = q @ k.mT / math.sqrt(q.shape[-1])  # (H, T, T)
    # np.tri is true on and below the diagonal. The other scores get an attention weight of 0.
    scores = np.where(np.tri(len(x), dtype=bool), scores, -np.inf)
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    heads = exponentials / exponentials.sum(axis=-1, keepdims=True) @ v  # (H, T, d)
    return _linear(np.concatenate(heads, axis=1), w, f"{name}.c_proj")


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "gpt2_logits-check", "locked": true, "points": 10, "schema_version": 3, "solution": false}
# Your numbers are checked by the tests, part by part: run `%tito test gpt2_logits`.
_, published = gpt2.read_checkpoint(gpt2.TINY_GPT2)
logits = gpt2_logits(published, [40, 69, 262], 4)
expect(np.shape(logits), (3, 512), hint="This is the shape: a row of logits for each token.")
expect_close(
    gpt2_logits(published, [40, 69], 4),
    logits[:2],
    hint="A later token must not change the logits at earlier positions.",
    atol=1e-3,
)

# %% [markdown]
# ## Stage 4: generate
#
# Write `generate(weights, prompt, num_heads, count)`. `prompt` is a list of at least one token id. It
# returns a list of the next `count` ids, without the prompt, and leaves `prompt` as it was. `count` may
# be 0.
#
# Use greedy decoding: each new token is the one with the largest logit. When the text is longer than
# the context length P, the model is shown only its last P tokens.


# %% nbgrader={"grade": false, "grade_id": "generate", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def generate(weights: Weights, prompt: Sequence[int], num_heads: int, count: int) -> list[int]:
    """The `count` tokens that follow the prompt, by greedy decoding."""
    w, text = _parameters(weights), list(prompt)  # so that float16 is converted only once
    context_length = describe(w)["context_length"]
    for _ in range(count):
        logits = gpt2_logits(w, text[-context_length:], num_heads)
        # The other rows predict tokens that we already have.
        text.append(int(logits[-1].argmax()))
    return text[len(prompt) :]


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "generate-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
(_, published), recorded = gpt2.read_checkpoint(gpt2.TINY_GPT2), gpt2.tiny_expected()
expect(
    generate(published, recorded["prompt_ids"], 4, 40),
    recorded["greedy_ids"],
    hint="The expected ids are those that transformers generates.",
)

# %% [markdown]
# ## Use it: from the file to the text
#
# Here are all four stages together. Only the tokenizer, which turns text into ids and back, comes from
# your library.

# %%
folder, num_heads = gpt2.TINY_GPT2, 4
weights = read_safetensors(folder / "model.safetensors")
tokenizer = BPETokenizer.from_pretrained(folder)
print(describe(weights))

prompt = tokenizer.encode("If the object is not")
print(tokenizer.decode(prompt + generate(weights, prompt, num_heads, 30)))

last = gpt2_logits(weights, prompt, num_heads)[-1]
likeliest = np.argsort(last)[-8:]
plt.figure(figsize=(6, 2.6), layout="constrained")
labels = [repr(tokenizer.decode([token])) for token in likeliest]
plt.barh(labels, np.exp(last - np.logaddexp.reduce(last))[likeliest])
plt.xlabel("probability of being the token after the prompt")
plt.show()

# %% [markdown]
# **Written question.** Here is a test that needs no other library. Compute `gpt2_logits` for
# `prompt`, and for `prompt[:3]`. Report the largest difference between the shorter result and the
# first three rows of the longer one. Why should it be so small? Name one mistake in a forward pass
# that this test would catch, and one that it would miss.
#
# *Optional, unless an instructor assigned this project. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-a-test-with-no-reference", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The difference is 0, or a rounding error below 0.0001. Only attention moves information between
# positions, and the causal mask lets a position attend only to itself and to earlier ones. So later
# tokens cannot change the first three rows. The test would catch a missing mask, or a layer
# normalization that averaged over the positions. It would miss any mistake that does not let later
# tokens in, such as a missing division by $\sqrt{d}$ or the wrong activation function, because both
# runs would be wrong in the same way.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports a difference of about 0, and explains it by the causal mask.
# - 1 point: names one mistake that lets later tokens affect earlier ones (caught), and one that
#   does not (missed).
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Your code runs the real GPT-2 too, with no change. That is optional, because it is a download of
# about 550 MB. To try it, install the `models` extra (`tito doctor` gives the command), and replace
# the first line of the cell above with these:
#
# ```python
# from huggingface_hub import snapshot_download
#
# files = ["model.safetensors", "config.json", "tokenizer.json"]
# folder, num_heads = Path(snapshot_download("openai-community/gpt2", allow_patterns=files)), 12
# ```
#
# `describe` should count 124,439,808 parameters. `"distilbert/distilgpt2"` has half as many blocks, and
# the same number of heads.
#
# ## In PyTorch
#
# `safetensors.torch.load_file` reads the file, and `transformers.GPT2LMHeadModel` is the model. Most of
# that class's code is for things that you could leave out: batches with padding, training, and other
# devices. It takes the number of heads from `config.json`, beside the weights.
#
# ## What to remember
#
# - A published model is a dict of named arrays. A safetensors file stores it as a JSON header and raw
#   bytes, so reading it runs no code from the file.
# - The weights do not say what to compute. The order of the parts, the activation function and the
#   number of heads have to come from somewhere else.
# - Inference needs only array operations. A framework is for gradients, for training and for speed.
# - To find a fault in a forward pass, switch parts off until the numbers agree with a reference.

# %% [markdown]
# ## To think over
#
# **1.** What happens if you run the real GPT-2 with 8 heads, and not 12?
#
# <details><summary>Answer</summary>
#
# There is no error, because 768 divides by 8 and every weight keeps its shape. But each head now takes
# its scores from 96 columns that were not trained to work together, so the predictions get worse. Only
# a comparison with a reference, or a measurement of the loss, can show such a mistake.
#
# </details>
#
# **2.** With a prompt of 10 tokens, how many token vectors go through each block while `generate`
# writes 100 more? How many are really needed?
#
# <details><summary>Answer</summary>
#
# The 100 calls have 10, 11, …, 109 tokens, which makes 5,950. Only 109 are needed, because a later
# token never changes an earlier one's vector. Lesson 17 keeps the earlier keys and values for that
# reason.
#
# </details>
#
# **3.** float16 and bfloat16 both take two bytes. Why do newer models mostly use bfloat16?
#
# <details><summary>Answer</summary>
#
# bfloat16 keeps all 8 of float32's exponent bits, so it has the same range, up to about
# $3 \times 10^{38}$. float16 has 5, and overflows above 65,504. The price is precision: between two and
# three decimal digits, against between three and four. Training suffers more from overflow and
# underflow than from rounding.
#
# </details>
#
# To read: Phuong and Hutter, *Formal Algorithms for Transformers* (2022).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole project. Save the notebook too. (In a terminal: save, then
# `tito test 52`.)

# %%
import tito

tito.test()
