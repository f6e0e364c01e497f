"""PyTorch's `nn.utils.rnn`: batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.nn.packed import PackedSequence, reordered
from tinytorch._support.tensor.creation import tensor
from tinytorch._support.tensor.functions import cat, stack

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Fill each of B sequences (length, ...) out to the longest, and stack them as (T, B, ...).

    >>> nn.utils.rnn.pad_sequence([Tensor([1, 2]), Tensor([3])], batch_first=True).tolist()
    [[1.0, 2.0], [3.0, 0.0]]
    """
    if padding_side not in ("left", "right"):
        raise ValueError(f"padding_side is 'left' or 'right', not {padding_side!r}")
    if not (sequences := list(sequences)):
        raise ValueError("pad_sequence needs at least one sequence")
    longest, padded = max(map(len, sequences)), []
    for x in sequences:
        filling = x.new_full((longest - len(x), *x.shape[1:]), padding_value)
        padded.append(cat([x, filling] if padding_side == "right" else [filling, x]))
    return stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Any, batch_first: bool = False
) -> list[Tensor]:
    """The opposite of `pad_sequence`: a list of the sequences, each cut to its length."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [x[: int(length)] for x, length in zip(sequences, lengths, strict=True)]


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Leave the padding out of a batch (T, B, ...), so that a recurrent layer never reads it.

    The longest sequence must come first, and so on down, unless `enforce_sorted` is False.

    >>> packed = nn.utils.rnn.pack_padded_sequence(Tensor([[1, 3], [2, 0]]), lengths=[2, 1])
    >>> packed.data.tolist(), packed.batch_sizes.tolist()
    ([1.0, 3.0, 2.0], [2, 1])
    """
    x, lengths = input.transpose(0, 1) if batch_first else input, np.asarray(lengths, np.int64)
    if (
        x.ndim < 2
        or lengths.shape != x.shape[1:2]
        or not 0 < min(lengths) <= max(lengths) <= len(x)
    ):
        raise ValueError(
            f"a batch of shape {input.shape} with batch_first={batch_first} needs one length for "
            f"each sequence, from 1 to {len(x)}, not {lengths}"
        )
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise ValueError(f"the lengths {lengths} must descend, or pass enforce_sorted=False")
    order = np.argsort(-lengths, kind="stable")
    is_real = np.arange(lengths.max())[:, None] < lengths[order]
    steps, ranks = is_real.nonzero()
    indices = () if enforce_sorted else (order, np.argsort(order))
    counts = [tensor(each, dtype=np.int64) for each in (is_real.sum(axis=1), *indices)]
    return PackedSequence(x[steps, order[ranks]], *counts)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The opposite of `pack_padded_sequence`: the batch (T, B, ...) in its first order, and its
    lengths. T is the longest of them, or `total_length`."""
    data, sizes = sequence.data, sequence.batch_sizes.numpy()
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"total_length={total_length} is less than the longest, {len(sizes)}")
    is_real = (
        np.arange(sizes[0]) < np.pad(sizes, (0, (total_length or len(sizes)) - len(sizes)))[:, None]
    )
    rows = np.full(is_real.shape, len(data))  # where there is padding, one more row that holds it
    rows[is_real] = np.arange(len(data))
    if sequence.unsorted_indices is not None:
        rows = rows[:, sequence.unsorted_indices.numpy()]
    source = cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    lengths = reordered(tensor(is_real.sum(axis=0), dtype=np.int64), sequence.unsorted_indices, 0)
    return source[rows.T if batch_first else rows], lengths


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """A list of sequences (length, ...) as one input for a recurrent layer.

    >>> packed = nn.utils.rnn.pack_sequence([torch.ones(3, 2), torch.ones(1, 2)])
    >>> outputs, h = nn.GRU(2, 4)(packed)
    >>> [tuple(x.shape) for x in nn.utils.rnn.unpack_sequence(outputs)]
    [(3, 4), (1, 4)]
    """
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The opposite of `pack_sequence`: a list of the sequences."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
