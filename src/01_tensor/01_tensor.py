# %% [markdown]
# # 01 · Tensors
#
# A colour photograph is a block of numbers with three dimensions: height, width, and colour (red,
# green or blue). But a computer's memory is one long row of numbers. How does the row hold the
# photograph? And how can *transposing* a matrix, which turns its rows into columns, take no longer
# for a million numbers than for four?
#
# A **tensor** is a block of numbers with any number of dimensions. Its **shape** lists its size
# along each of them. A vector of 5 numbers has the shape (5,), and a matrix of 3 rows and 4 columns
# has the shape (3, 4). A single number, or **scalar**, has the shape `()`. In deep learning,
# images, text and weights are all tensors.
#
# By the end of this lesson you will be able to:
#
# - find any element of a tensor in memory;
# - transpose a tensor, or repeat its rows, without copying it;
# - work out the shape and the type of a result before computing it;
# - write the main methods of a `Tensor` class, and use it to read handwritten digits.
#
# NumPy will do the arithmetic. You will write the rules for finding elements, and for working out
# shapes. This is a long lesson, and the heading "Ops and the dispatcher" is a good place for a
# break.

# %%
#| export
import math

from tinytorch._support.base.arrays import Array, DType, Shape, strides_of, view

# %%
from tinytorch._support.checks import expect, expect_error, expect_shape, forbid

# %% [markdown]
# ## Strides
#
# A matrix of shape (3, 4) is stored as twelve numbers in a line: first row 0, then row 1, then
# row 2. This is called **row-major** order. To move one column to the right, you step 1 place in
# memory. To move one row down, you step 4 places. The length of the step along a dimension is that
# dimension's **stride**. So this matrix has the strides (4, 1).

# %% [markdown]
# ![A matrix of 3 rows and 4 columns, and the same twelve elements in one line of memory, row after row. One column to the right is 1 place further on in memory. One row down is 4 places further on.](diagrams/strides.png)

# %% [markdown]
# A tensor that is stored in row-major order, with no gaps, is called **contiguous**. The same idea
# works for more dimensions. A tensor of shape (2, 3, 4) is two matrices of 3 × 4, one after the
# other. One step along its first dimension skips a whole matrix of 12 numbers, so its strides are
# (12, 4, 1).
#
# Dimensions are numbered from 0. Shapes and strides are always tuples of ints, which is what
# `Shape` means in the `def` line. A scalar has no dimensions, so its strides are `()`.


# %% nbgrader={"grade": false, "grade_id": "contiguous_strides", "locked": false, "schema_version": 3, "solution": true}
#| export
def contiguous_strides(shape: Shape) -> Shape:
    """The strides, in elements, of a contiguous tensor of this shape."""
    ### BEGIN SOLUTION
    # One step along a dimension skips a whole block of the dimensions that come after it.
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "contiguous_strides-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_shape(contiguous_strides((5, 2, 7)), (14, 7, 1))
expect_shape(contiguous_strides((6,)), (1,))
expect_shape(contiguous_strides(()), ())

# %% [markdown]
# An element's *offset* is how many places it lies after the first element. Its *index* is its
# position along each dimension, such as (row, column). To find the offset, multiply each number of
# the index by the stride of that dimension, and add up. With strides (12, 4, 1), the element at
# index (1, 2, 3) has the offset $1 \times 12 + 2 \times 4 + 3 \times 1 = 23$.
#
# The index may also hold NumPy arrays, to get many offsets at once. With strides (4, 1), the rows
# `[0, 2]` and the columns `[1, 3]` give the offsets `[1, 11]`. That needs no extra code, because
# `*`, `+` and Python's own `sum` work on arrays too. But write `total = total + ...`, and not
# `total += ...`. On an array, `+=` works in place, so it fails if the sum has a larger shape than
# `total`.

# %%
#| export
from collections.abc import Sequence
from typing import Any

import numpy as np


# %% nbgrader={"grade": false, "grade_id": "offset", "locked": false, "schema_version": 3, "solution": true}
#| export
def offset(index: Sequence[Any], strides: Shape) -> Any:
    """How many places the element at `index` lies from the first element."""
    ### BEGIN SOLUTION
    # Python's sum adds with +, so the positions may be numbers or whole arrays.
    return sum(position * stride for position, stride in zip(index, strides))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "offset-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(offset((3, 1, 2), (14, 7, 1)), 51)
expect(offset((2, 1), (1, 5)), 7, hint="Use the strides that you are given.")
expect(offset((np.array([0, 2]), np.array([1, 3])), (4, 1)), np.array([1, 11]))

# %% [markdown]
# ## Views
#
# The same memory can be read with a different shape and different strides. The result is called a
# **view**. It copies nothing, so it takes almost no time or memory to make. And if you change an
# element through a view, the original changes too.
#
# The given function `view(x, shape, strides)` makes a view of the NumPy array `x`. Below are three
# views of one line of memory. Each number is equal to its own offset, so you can pick any element
# and check it with your formula.

# %%
from tinytorch._support.notebook.pictures import draw_broadcast, draw_images, draw_views

line = np.arange(12)
draw_views(
    line,
    {
        "a matrix": view(line, (3, 4), (4, 1)),
        "its transpose": view(line, (4, 3), (1, 4)),
        "its even columns": view(line, (3, 2), (4, 2)),
    },
)

# %% [markdown]
# Look at the transpose. No number has moved. The shape (3, 4) became (4, 3), and the strides (4, 1)
# became (1, 4).
#
# Putting the dimensions in a new order is called *permuting* them. The argument `dims` lists the
# old dimensions in their new order. So the transpose of a matrix is `dims = (1, 0)`, and
# `dims = (2, 0, 1)` moves the last of three dimensions to the front.

# %% [markdown]
# ![Each dimension has a size and a stride, which move together. With dims 2, 0, 1, the shape 2, 3, 4 and the strides 12, 4, 1 become the shape 4, 2, 3 and the strides 1, 12, 4.](diagrams/permute.png)

# %% [markdown]
# Write a function that permutes any array `x`. (`Array` is our name for NumPy's array type.) Use
# `view`, and not NumPy's own transposes: `forbid`, in the check, looks for those. `x` may be a view
# already, so do not assume that it is contiguous. Get its strides from the given `strides_of(x)`.
# (NumPy's own `x.strides` counts bytes, and we count elements.)
#
# Leave the last line of the exercise's cell as it is. It hands your function to the library, in a
# way that the second half of this lesson explains.

# %%
#| export
from tinytorch._support import ops as given


# %% nbgrader={"grade": false, "grade_id": "permute", "locked": false, "schema_version": 3, "solution": true}
#| export
def permute_forward(x: Array, dims: Shape) -> Array:
    """A view of `x` whose dimension i is dimension `dims[i]` of `x`."""
    ### BEGIN SOLUTION
    # Each dimension takes its size and its stride with it to its new place.
    strides = strides_of(x)
    new_shape = [x.shape[dim] for dim in dims]
    new_strides = [strides[dim] for dim in dims]
    return view(x, new_shape, new_strides)
    ### END SOLUTION


PERMUTE = given.PERMUTE.with_kernel(permute_forward)

# %% nbgrader={"grade": true, "grade_id": "permute-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
block = np.arange(60).reshape(2, 3, 10)[:, :, ::2]  # a view, and not contiguous
moved = permute_forward(block, (1, 2, 0))
expect(moved, block.transpose(1, 2, 0))
assert np.shares_memory(moved, block), "Return a view of x, not a copy."
forbid(permute_forward, "transpose", "permute_dims", "moveaxis", "swapaxes", "einsum", "T")

# %% [markdown]
# *Reshaping* reads the same elements, in the same order, with a new shape: 24 elements can be
# (24,), (6, 4) or (2, 3, 4). For a contiguous tensor the result is a view. Other tensors may have
# to be copied.
#
# The number of elements, which PyTorch calls `numel`, cannot change. So the caller may write -1 for
# one size, and leave it to be worked out. With 24 elements, (2, -1, 4) means (2, 3, 4). Write a
# function that returns the shape with its -1 filled in. If there is no -1 and the shape fits, it
# returns the shape as it is.
#
# Raise a `ValueError` in two cases:
#
# - The elements do not fit. 24 elements cannot have the shape (5, 5), or (5, -1).
# - The -1 cannot be worked out. With 0 elements, (0, -1) could mean (0, 1), (0, 2) and so on.
#
# Put `shape` and `numel` in the message, for example with an f-string. You will read these messages
# yourself in later lessons, and the numbers will tell you what went wrong. In the check,
# `expect_error` makes sure that a call raises the error, and that the message shows the values
# listed after the call.


# %% nbgrader={"grade": false, "grade_id": "infer_shape", "locked": false, "schema_version": 3, "solution": true}
#| export
def infer_shape(shape: Shape, numel: int) -> Shape:
    """`shape` with its -1, if it has one, replaced so that it holds `numel` elements."""
    if shape.count(-1) > 1 or min(shape, default=0) < -1:
        raise ValueError(f"shape {shape} may have one -1, and no other negative size")
    ### BEGIN SOLUTION
    known = math.prod(size for size in shape if size != -1)
    if -1 not in shape and known == numel:
        return shape
    # The missing size is numel / known, which must exist and be a whole number.
    if -1 in shape and known > 0 and numel % known == 0:
        return tuple(numel // known if size == -1 else size for size in shape)
    raise ValueError(f"cannot arrange {numel} elements in shape {shape}")
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "infer_shape-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_shape(infer_shape((3, -1, 2), 30), (3, 5, 2))
expect_shape(infer_shape((5, 6), 30), (5, 6))
expect_error(ValueError, lambda: infer_shape((4, -1), 30), (4, -1), 30)
expect_error(ValueError, lambda: infer_shape((3, 5), 30), (3, 5), 30)
expect_error(ValueError, lambda: infer_shape((0, -1), 0), (0, -1))

# %% [markdown]
# ## Broadcasting
#
# A model usually works on many examples at once, stacked into one tensor that is called a
# **batch**. A batch of 1,000 images of 8 × 8 pixels has the shape (1000, 8, 8). Suppose that you
# want to subtract one image, of shape (8, 8), from all of them. You should not have to make 1,000
# copies of it first.
#
# **Broadcasting** is the rule that lets tensors of different shapes be combined:
#
# 1. Write one shape under the other, lined up at the right. Fill any gaps on the left with 1s.
# 2. Compare each pair of sizes. If they are equal, the result has that size. If one of them is 1,
#    that dimension is stretched, by repeating its elements, and the result has the other size.
# 3. Any other pair is an error.

# %% [markdown]
# ![The shapes 5, 1, 4 and 3, 1 are lined up at the right, and a 1 is added on the left of the shorter. Each 1 is stretched, which gives the shape 5, 3, 4. The shapes 3, 4 and 3 do not broadcast, because 4 is paired with 3.](diagrams/broadcasting.png)

# %% [markdown]
# A size may be 0, as in a batch with no examples. The rule is the same: 1 paired with 0 gives 0.
#
# When the shapes do not fit, raise a `ValueError`. Its message should show both shapes as the
# caller gave them, without the 1s that you added.


# %% nbgrader={"grade": false, "grade_id": "broadcast_shape", "locked": false, "schema_version": 3, "solution": true}
#| export
def broadcast_shape(a: Shape, b: Shape) -> Shape:
    """The shape of the result when tensors of shapes `a` and `b` are broadcast together."""
    ### BEGIN SOLUTION
    ndim = max(len(a), len(b))
    padded_a = (1,) * (ndim - len(a)) + a
    padded_b = (1,) * (ndim - len(b)) + b
    result = []
    for m, n in zip(padded_a, padded_b):
        if m != n and 1 not in (m, n):
            raise ValueError(f"shapes {a} and {b} do not broadcast: size {m} faces size {n}")
        result.append(n if m == 1 else m)  # not max(m, n), since 1 with 0 gives 0
    return tuple(result)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "broadcast_shape-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
expect_shape(broadcast_shape((2, 1, 7), (6, 1)), (2, 6, 7))
expect_shape(broadcast_shape((), (4, 2)), (4, 2))
expect_shape(broadcast_shape((1, 3), (0, 1)), (0, 3), hint="1 paired with 0 gives 0.")
expect_error(ValueError, lambda: broadcast_shape((2, 5), (2,)), (2, 5), (2,))
forbid(broadcast_shape, "broadcast_shapes", "broadcast", "broadcast_arrays", "broadcast_to")

# %% [markdown]
# How do you stretch a dimension without copying? Give it a stride of 0. A step along that dimension
# then stays in the same place in memory, and reads the same numbers again. PyTorch calls this
# *expanding*.
#
# For example, take a column of shape (3, 1) with strides (1, 1), and expand it to the shape (2, 3,
# 4). The first dimension is new and the last is stretched, so the strides are (0, 1, 0). The view
# seems to have 24 elements, but there are still only three numbers in memory.
#
# You may assume that `x` can be stretched to `shape`, so you need not raise any error. As before,
# `x` may be a view already.


# %% nbgrader={"grade": false, "grade_id": "expand", "locked": false, "schema_version": 3, "solution": true}
#| export
def expand_forward(x: Array, shape: Shape) -> Array:
    """A view of `x` stretched to `shape`."""
    ### BEGIN SOLUTION
    # A stride of 0 repeats the data. New dimensions need that, and so do those of size 1.
    new_strides = [0] * (len(shape) - x.ndim)
    old_strides = [0 if size == 1 else stride for size, stride in zip(x.shape, strides_of(x))]
    return view(x, shape, new_strides + old_strides)
    ### END SOLUTION


EXPAND = given.EXPAND.with_kernel(expand_forward)

# %% nbgrader={"grade": true, "grade_id": "expand-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
column = np.arange(8).reshape(4, 2)[:, :1]  # 0, 2, 4, 6
stretched = expand_forward(column, (2, 4, 3))
expect(stretched, column + np.zeros((2, 4, 3), int))
expect(strides_of(stretched), (0, 2, 0), hint="Return a view of x, not a copy.")
forbid(expand_forward, "broadcast_to", "broadcast_arrays")

# %% [markdown]
# Here is a column added to a row, using your two functions. The faint squares are the repeats,
# which take no memory. NumPy uses strides of 0 in the same way inside every `a + b`.

# %%
tens, units = np.array([[10], [20], [30]]), np.array([1, 2, 3, 4])
both = broadcast_shape(tens.shape, units.shape)
draw_broadcast(expand_forward(tens, both), expand_forward(units, both))

# %% [markdown]
# ## Dtypes
#
# All the elements of a tensor have one type, its **dtype** (short for data type). The number in a
# dtype's name is how many bits an element takes. So float32 takes 4 bytes, int64 takes 8, and uint8
# (an integer with no sign, from 0 to 255) takes 1.
#
# Deep learning mostly uses float32. It keeps about seven digits, which is enough, and it takes half
# the memory of float64. Predict the dtype of a float32 array times an int64 array.

# %%
(np.ones(3, np.float32) * np.ones(3, np.int64)).dtype

# %% [markdown]
# NumPy chose float64, because float32 cannot hold every large integer exactly. Everything computed
# from that result is float64 too, so one such product can double the memory that a model needs.
#
# Choosing the result's dtype is called **type promotion**. We follow PyTorch's rule:
#
# - If exactly one of the two dtypes is a float, the result has that dtype.
# - Otherwise, it has the smallest dtype that can hold the values of both. `np.promote_types(a, b)`
#   finds that one.
#
# | a | b | result |
# |---|---|---|
# | float16 | int64 | float16 |
# | float32 | float64 | float64 |
# | uint8 | int8 | int16 |
#
# A dtype `a` is a float if `a.kind == "f"`.


# %% nbgrader={"grade": false, "grade_id": "promote", "locked": false, "schema_version": 3, "solution": true}
#| export
def promote(a: DType, b: DType) -> DType:
    """The dtype of the result when tensors of dtypes `a` and `b` are combined."""
    ### BEGIN SOLUTION
    # We differ from NumPy only when exactly one of the two is a float.
    if (a.kind == "f") != (b.kind == "f"):
        return a if a.kind == "f" else b
    return np.promote_types(a, b)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "promote-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(promote(np.dtype("float32"), np.dtype("int64")), np.dtype("float32"))
expect(promote(np.dtype("int32"), np.dtype("float16")), np.dtype("float16"))
expect(promote(np.dtype("float16"), np.dtype("float64")), np.dtype("float64"))
expect(promote(np.dtype("bool"), np.dtype("int8")), np.dtype("int8"))

# %% [markdown]
# ## Reductions
#
# A **reduction**, such as a sum or a maximum, combines all the elements along some dimensions into
# one. Those dimensions then disappear from the shape. Summing a tensor of shape (2, 3, 4) over
# `dims = (0, 2)` leaves the shape (3,). With `keepdim=True` they stay, with size 1, and the shape
# is (1, 3, 1). (NumPy says `axis` and `keepdims` where PyTorch says `dim` and `keepdim`.)
#
# Why would you keep them? Here are two attempts to divide each row by its sum, so that it adds up
# to 1. Neither raises an error, but one is wrong. Which?

# %%
counts = np.array([[1.0, 1.0], [2.0, 6.0]])
print(counts / counts.sum(axis=1))
print(counts / counts.sum(axis=1, keepdims=True))

# %% [markdown]
# The first is wrong. Its row sums have the shape (2,), which broadcasts as a row. So column 0 is
# divided by the first sum, and column 1 by the second. With `keepdims`, the sums have the shape (2,
# 1), and each stays beside its own row.

# %% [markdown]
# ![The rows 1, 1 and 2, 6 have the sums 2 and 8. Without keepdim the sums are stretched downwards, so each column is divided by one of them, which is wrong. With keepdim they are stretched sideways, so each row is divided by its own sum.](diagrams/keepdim.png)

# %% [markdown]
# Work out the shape of a reduction's result. The numbers in `dims` are never negative.


# %% nbgrader={"grade": false, "grade_id": "reduced_shape", "locked": false, "schema_version": 3, "solution": true}
#| export
def reduced_shape(shape: Shape, dims: Shape, keepdim: bool) -> Shape:
    """The shape that is left after reducing over `dims`."""
    ### BEGIN SOLUTION
    # `dims` holds positions in the shape, so test each dimension's number and not its size.
    if keepdim:
        return tuple(1 if dim in dims else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(shape) if dim not in dims)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "reduced_shape-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_shape(reduced_shape((5, 2, 7), (1,), keepdim=True), (5, 1, 7))
expect_shape(
    reduced_shape((5, 1, 7), (2,), keepdim=False),
    (5, 1),
    hint="Remove only the dimensions in `dims`.",
)
expect_shape(reduced_shape((4, 4), (0, 1), keepdim=False), ())

# %% [markdown]
# ## Indexing
#
# A slice such as `x[:, ::2]` takes steps of equal length, so it can be a view. But elements that
# you pick by a list of positions may lie anywhere, so they have to be copied.
#
# The kind of picking that we will need is called *gather*. Lesson 04 uses it to pick one score from
# each row of a matrix. It takes an array of positions, `index`, with as many dimensions as `x`, and
# one dimension, `dim`, to pick along. The result has the shape of `index`. For a matrix:
#
# - with `dim = 1`, `index` chooses the column: `result[i, j] = x[i, index[i, j]]`;
# - with `dim = 0`, `index` chooses the row: `result[i, j] = x[index[i, j], j]`.
#
# The picture has `dim = 1`. With more dimensions it is the same: `index` chooses the position along
# `dim`, and the other positions stay as they are. With three dimensions and `dim = 1`,
# `result[i, j, k] = x[i, index[i, j, k], k]`.

# %% [markdown]
# ![x has the rows 10, 11, 12 and 20, 21, 22. The index says column 2 for row 0, and column 0 for row 1. With strides 3, 1 those are the offsets 2 and 3, where the flat array holds 12 and 20.](diagrams/gather.png)

# %% [markdown]
# You can do this without a loop over the elements, by computing all the offsets at once with the
# functions that you have written. Two facts about NumPy will help:
#
# - `np.indices(shape)` gives the coordinates of every position in that shape, as one array for each
#   dimension. In the picture, `index` has the shape (2, 1). Its two positions have the row numbers
#   `[[0], [1]]` and the column numbers `[[0], [0]]`. We want those row numbers, but the column
#   numbers `[[2], [0]]`.
# - If `flat` has one dimension and `offsets` is an array of ints, then `flat[offsets]` picks those
#   elements, and has the same shape as `offsets`.


# %% nbgrader={"grade": false, "grade_id": "gather", "locked": false, "schema_version": 3, "solution": true}
#| export
def gather_forward(x: Array, index: Array, dim: int) -> Array:
    """The elements of `x` that `index` picks along `dim`."""
    flat = x.reshape(-1)  # all the elements in row-major order, whatever x's strides are
    ### BEGIN SOLUTION
    # Keep every coordinate except the one along `dim`, which `index` chooses.
    # sparse=True is optional. It saves memory, by leaving the repeats to broadcasting.
    coordinates: list[Array] = list(np.indices(index.shape, sparse=True))
    coordinates[dim] = index
    offsets = offset(coordinates, contiguous_strides(x.shape))
    return flat[offsets]
    ### END SOLUTION


GATHER = given.GATHER.with_kernel(gather_forward)

# %% nbgrader={"grade": true, "grade_id": "gather-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
table = np.array([[10, 11, 12], [20, 21, 22]])
expect(gather_forward(table, np.array([[1, 1], [2, 0]]), dim=1), [[11, 11], [22, 20]])
expect(gather_forward(table, np.array([[1, 0, 1]]), dim=0), [[20, 11, 22]])
expect(
    gather_forward(table.T, np.array([[1], [0], [1]]), dim=1),
    [[20], [11], [22]],
    hint="`flat` is in row-major order even when x is not, so use contiguous_strides.",
)
forbid(gather_forward, "take_along_axis")

# %% [markdown]
# ## Matrix multiplication
#
# A neural network spends most of its time on the matrix product, which Python writes as `A @ B`.
# Each element of the result is the *dot product* of a row of `A` and a column of `B`: multiply them
# element by element, and add up. So the row and the column must have the same length.

# %% [markdown]
# ![A matrix of shape 2, 3 times a matrix of shape 3, 4 gives a matrix of shape 2, 4. One row of the first, 1, 2, 3, and one column of the second, 4, 0, 1, give one element of the result, 7.](diagrams/matmul.png)

# %% [markdown]
# In shapes, (m, k) times (k, n) gives (m, n). The two k's are the *inner sizes*, and they must be
# equal: a 1 is not stretched here. There are two more rules, for tensors that are not matrices.
#
# - With more than two dimensions, a tensor is a batch of matrices. Its last two dimensions are the
#   matrix. The dimensions in front of those broadcast with the other tensor's.
# - A vector of shape (k,) on the left of `@` acts as one row, and the result has no m. On the right
#   it acts as one column, and the result has no n.
#
# | a | b | a @ b | because |
# |---|---|---|---|
# | (7, 1, 2, 3) | (5, 3, 4) | (7, 5, 2, 4) | (7, 1) and (5,) broadcast to (7, 5) |
# | (5, 2, 3) | (3,) | (5, 2) | b is a vector, so there is no n |
# | (3,) | (5, 3, 4) | (5, 4) | a is a vector, so there is no m |
# | (3,) | (3,) | () | both are vectors |
#
# Your function takes the two shapes, and returns the shape of the product. If the inner sizes
# differ, raise a `ValueError` that shows both shapes. If the batch dimensions do not broadcast, the
# error that your `broadcast_shape` raises is enough.


# %% nbgrader={"grade": false, "grade_id": "matmul_shape", "locked": false, "schema_version": 3, "solution": true}
#| export
def matmul_shape(a: Shape, b: Shape) -> Shape:
    """The shape of the matrix product of tensors of shapes `a` and `b`."""
    if not a or not b:
        raise ValueError(f"@ cannot multiply shapes {a} and {b}: for a single number, use *")
    ### BEGIN SOLUTION
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise ValueError(
            f"cannot multiply shapes {a} and {b}: inner sizes {a[-1]} and {inner} differ"
        )
    # Each part is a tuple, which is empty if a vector has no such dimension.
    batch = broadcast_shape(a[:-2], b[:-2])
    rows = a[-2:-1]
    columns = b[-1:] if len(b) > 1 else ()
    return batch + rows + columns
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "matmul_shape-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
expect_shape(matmul_shape((2, 6), (6, 5)), (2, 5))
expect_shape(matmul_shape((4, 1, 2, 6), (3, 6, 5)), (4, 3, 2, 5))
expect_shape(matmul_shape((6,), (3, 6, 5)), (3, 5))
expect_shape(matmul_shape((3, 1, 6), (6,)), (3, 1))
expect_error(ValueError, lambda: matmul_shape((2, 6), (1, 5)), (2, 6), (1, 5))
forbid(matmul_shape, "@", "matmul", "dot")

# %% [markdown]
# ## Ops and the dispatcher
#
# You have written all the rules. The rest of the lesson builds the `Tensor` class from them.
#
# Your `permute_forward`, `expand_forward` and `gather_forward` take NumPy arrays and return one. A
# function like that, which does the actual computing, is called a **kernel**. (It has nothing to do
# with Jupyter's kernel.)
#
# A `Tensor` is an object that holds an array, and some notes about it. So something must take the
# arrays out of the tensors, call the kernel, and put its result in a new tensor. The function that
# does this is the **dispatcher**. A named operation that goes through the dispatcher, such as "add"
# or "permute", is an **op**.

# %% [markdown]
# ![The op ADD is called on two tensors. The dispatcher takes out their arrays and gives them to the kernel, np.add. It puts the array that comes back in a new tensor, with a note of which op made it.](diagrams/dispatcher.png)

# %% [markdown]
# Here is a small working version of that idea. Read it, then run it. In a `def` line, one star
# collects the unnamed arguments in a tuple, and two stars collect the named ones in a dict. In a
# call, the stars unpack them again.


# %%
class TinyTensor:
    def __init__(self, array: Array, made_by: str = "you") -> None:
        self.array, self.made_by = array, made_by


def tiny_op(name: str, kernel: Any) -> Any:
    def dispatch(*inputs: TinyTensor, **settings: Any) -> TinyTensor:
        arrays = [x.array for x in inputs]
        print(f"{name} on shapes {[array.shape for array in arrays]}")
        return TinyTensor(kernel(*arrays, **settings), made_by=name)

    return dispatch


# %%
tiny_permute, tiny_add = tiny_op("permute", permute_forward), tiny_op("add", np.add)
square = TinyTensor(np.array([[1, 2], [3, 4]]))
symmetric = tiny_add(square, tiny_permute(square, dims=(1, 0)))
print("made by", symmetric.made_by)
print(symmetric.array)

# %% [markdown]
# `dispatch` is the dispatcher, `tiny_add` is an op, and `np.add` is its kernel. Neither kernel
# prints anything, but we saw both run, because of one `print` in the dispatcher. Whatever you add
# to the dispatcher applies to every op. Later lessons use this to time your whole library, and to
# speed it up.
#
# In the library, ops have names in capitals, such as `ADD`. You call one with tensors first, and
# any other settings by name: `ADD(x, y)`, or `PERMUTE(x, dims=(1, 0))`. The line
# `PERMUTE = given.PERMUTE.with_kernel(permute_forward)` made your function the kernel of that op.
# The ops that are imported below have NumPy's functions as their kernels.
#
# Where our small version sets `made_by`, the real dispatcher can attach a *node* to the result: a
# note of which op made it, and from which tensors. The node is kept in the result's attribute
# `grad_fn`, and we say that the op was *recorded*. That happens when an input asks for it, with
# `requires_grad=True`.
#
# Lesson 05 follows these notes backwards, to work out the slopes that training needs. That is why
# your methods must compute with ops, and never directly with NumPy.

# %%
#| export
from tinytorch._support.base.arguments import (
    Dims,
    as_dim,
    as_dims,
    as_sizes,
    numpy_spellings,
    takes_dtype,
)
from tinytorch._support.base.op import Op
from tinytorch._support.tensor import TensorMethods
from tinytorch._support.tensor.elementwise import ADD, DIV, MATMUL, MUL, SUB, operands_for
from tinytorch._support.tensor.movement import RESHAPE
from tinytorch._support.tensor.operands import operands
from tinytorch._support.tensor.reduce import SUM

# %% [markdown]
# ## Tensor's arithmetic
#
# `+`, `-`, `*` and `/` are **elementwise** operations: each element of the result comes from the
# two elements at the same position, after broadcasting. All four need the same preparation, so they
# share one function, `elementwise`.
#
# Its argument `op` is an op such as `ADD`. Its given lines turn `a` and `b`, which may be plain
# numbers, into two tensors `x` and `y` of one dtype, using your `promote`. The rest is yours:
#
# - Call `broadcast_shape` on their shapes. You do not need its result, because the kernel
#   broadcasts by itself. You call it so that shapes which do not fit raise your clear error.
# - Skip that call when it cannot fail: when the shapes are equal, or either of them is `()`. This
#   function runs for every `+` in your library, and those are the most common cases.
# - Return the result of the op on `x` and `y`.
#
# A tensor's shape is `x.shape`. Inside the library, prefer `x._shape`, which holds the same numbers
# but runs faster. In the given lines, `.half()` converts a tensor to float16. `.float()` converts
# one to float32.
#
# The checks need tensors, and `Tensor` is not finished yet. So they use `tensor_with()`, which
# makes a temporary tensor class. You can use it for your own experiments too. Unlike a NumPy array,
# a tensor made from `[1, 2, 3]` holds float32 numbers, unless you ask for another `dtype`.

# %%
from tinytorch._support.notebook.unfinished import tensor_with


# %% nbgrader={"grade": false, "grade_id": "elementwise", "locked": false, "schema_version": 3, "solution": true}
#| export
def elementwise(op: Op, a: Any, b: Any, floating: bool = False) -> "Tensor":
    """Apply an op to two tensors or numbers. With `floating`, integers become floats first."""
    x, y, narrow = operands_for(op, a, b, floating)
    if narrow:  # float16 is too small for some products, so they are done in float32
        return elementwise(op, x, y).to(narrow)
    ### BEGIN SOLUTION
    # Equal shapes always fit, and so does a scalar, whose empty shape counts as False.
    if x._shape != y._shape and x._shape and y._shape:
        broadcast_shape(x._shape, y._shape)  # which raises if they do not fit
    return op(x, y)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "elementwise-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
Trial = tensor_with()
left, right = Trial([[10], [20]], requires_grad=True), Trial([1, 2, 3])
expect(elementwise(SUB, left, right), [[9, 8, 7], [19, 18, 17]])
expect(elementwise(MUL, right, 2), [2, 4, 6], hint="Give the op x and y, not a and b.")
assert elementwise(ADD, left, right).grad_fn, "Call the op itself, so that it is recorded."
expect_error(ValueError, lambda: elementwise(ADD, right, Trial([1, 2])), (3,), (2,))

# %% [markdown]
# When Python meets `x + y`, it calls the method `x.__add__(y)`. In the same way, `-` calls
# `__sub__`, `*` calls `__mul__` and `/` calls `__truediv__`. So those four methods give a class its
# arithmetic. The ops for them are `ADD`, `SUB`, `MUL` and `DIV`. An op takes only tensors, and
# `other` may be a plain number, as in `x * 2`. So call the ops through your `elementwise`.
#
# Division is different in one way. 1 / 2 is 0.5, so the result is a float even when both tensors
# hold integers. Ask `elementwise` for that with `floating=True`. The other three keep integers as
# integers.
#
# `x @ y` calls the method `matmul`, whose op is `MATMUL`. It is not elementwise, so it has its own
# rule for shapes. Shapes that do not fit should raise the error from your `matmul_shape`.
#
# You will write `Tensor`'s methods in three small classes, and `Tensor` will inherit from all
# three. So in each method, `self` is a tensor. In a docstring, a line that starts with `>>>` is an
# example, and the line under it is the result.


# %% nbgrader={"grade": false, "grade_id": "Arithmetic", "locked": false, "schema_version": 3, "solution": true}
#| export
class Arithmetic:
    """Tensor's `+`, `-`, `*`, `/` and matrix product."""

    def __add__(self: "Tensor", other: Any) -> "Tensor":
        ### BEGIN SOLUTION
        return elementwise(ADD, self, other)
        ### END SOLUTION

    def __sub__(self: "Tensor", other: Any) -> "Tensor":
        ### BEGIN SOLUTION
        return elementwise(SUB, self, other)
        ### END SOLUTION

    def __mul__(self: "Tensor", other: Any) -> "Tensor":
        ### BEGIN SOLUTION
        return elementwise(MUL, self, other)
        ### END SOLUTION

    def __truediv__(self: "Tensor", other: Any) -> "Tensor":
        ### BEGIN SOLUTION
        # 1 / 2 is 0.5, so even integers give a float.
        return elementwise(DIV, self, other, floating=True)
        ### END SOLUTION

    def matmul(self: "Tensor", other: Any) -> "Tensor":
        """The matrix product `self @ other`: (m, k), (k, n) -> (m, n), or a batch of those.

        >>> Tensor([[1, 2]]).matmul(Tensor([[10], [100]]))
        Tensor([[210.]])
        """
        a, b = (self, other) if hasattr(other, "_array") else operands(self, other)
        # Now `a` and `b` are both tensors. First check their shapes.
        ### BEGIN SOLUTION
        matmul_shape(a._shape, b._shape)  # which raises if they do not fit
        ### END SOLUTION
        if a.dtype != b.dtype:
            raise TypeError(f"@ needs one dtype, not {a.dtype} and {b.dtype}: convert with .to()")
        # Then multiply them.
        ### BEGIN SOLUTION
        return MATMUL(a, b)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Arithmetic-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
Trial = tensor_with(Arithmetic)
left, right = Trial([6, 1]), Trial([2, 4])
expect(left + right, [8, 5])
expect(left - right, [4, -3])
expect(left * 3, [18, 3])
expect(left / right, [3, 0.25])
expect(left @ Trial([[1, 0, 2], [0, 1, 3]]), [6, 1, 15])
expect_error(ValueError, lambda: left @ Trial([[1], [2], [3]]), (2,), (3, 1))

# %% [markdown]
# ## Tensor's views and reductions
#
# Most methods have the same three parts: tidy up the arguments, work out a shape, and call an op.
# Given functions do the tidying:
#
# - A caller may write either `x.reshape(2, -1)` or `x.reshape((2, -1))`. In both cases,
#   `as_sizes(shape)` gives you the tuple (2, -1).
# - A negative dimension counts from the end, as in a Python list. If a tensor has 3 dimensions (its
#   `ndim` is 3), then -1 means 2. `as_dim` does that conversion, and the given lines of `permute`
#   call it already.
#
# These are the ops for the next exercise:
#
# - `RESHAPE(x, shape=...)` needs the full shape, as a tuple with no -1 left in it. `x.numel()`
#   gives the number of elements in `x`.
# - `PERMUTE(x, dims=...)` needs a tuple of dimensions with no negative number in it.


# %% nbgrader={"grade": false, "grade_id": "Reshaping", "locked": false, "schema_version": 3, "solution": true}
#| export
class Reshaping:
    """Tensor's methods that arrange the same elements in another way."""

    def reshape(self: "Tensor", *shape: int | Sequence[int]) -> "Tensor":
        """The same elements in another shape: a view if possible, or else a copy.

        One size may be -1, which stands for whatever is left.

        >>> Tensor([1, 2, 3, 4]).reshape(2, -1).tolist()
        [[1.0, 2.0], [3.0, 4.0]]
        """
        ### BEGIN SOLUTION
        # infer_shape fills in the -1, and raises if the elements do not fit.
        full_shape = infer_shape(as_sizes(shape), self.numel())
        return RESHAPE(self, shape=full_shape)
        ### END SOLUTION

    def permute(self: "Tensor", *dims: int | Sequence[int]) -> "Tensor":
        """A view with the dimensions in a new order: its dimension i is `dims[i]` of this one.

        >>> print(Tensor(np.zeros((2, 3, 4))).permute(2, 0, 1).shape)
        (4, 2, 3)
        """
        order = tuple(as_dim(dim, self.ndim) for dim in as_sizes(dims))  # with none negative
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"dims {as_sizes(dims)} must name each dimension of {self.shape} once")
        ### BEGIN SOLUTION
        # The op runs permute_forward, and can also record that it did.
        return PERMUTE(self, dims=order)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Reshaping-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
grid = tensor_with(Reshaping)([[1, 2, 3], [4, 5, 6]], requires_grad=True)
expect(grid.reshape(-1, 2), [[1, 2], [3, 4], [5, 6]])
expect(grid.permute(-1, 0), [[1, 4], [2, 5], [3, 6]])
expect_error(ValueError, lambda: grid.reshape(4, -1), (4, -1), 6, hint="Use your infer_shape.")
assert grid.reshape(6).grad_fn and grid.permute(1, 0).grad_fn, "Use the ops, which are recorded."

# %% [markdown]
# The op `SUM(x, dims=..., shape=...)` adds up along the tuple of dimensions `dims`. You must also
# tell it the `shape` of its result, which depends on `keepdim`. The caller's `dim` may be one
# number, several numbers, or `None` for all the dimensions. The given `as_dims(dim, self.ndim)`
# turns any of those into the tuple that you need.
#
# There is no op for the mean, and it does not need one. A mean is a sum divided by the number of
# elements that went into it. For the shape (2, 3, 4) and `dims = (0, 2)`, each of the three sums
# adds up 2 × 4 = 8 elements. So build `mean` from your own `sum` and `/`. Both are recorded, so the
# mean is too. Most of the library is built like this, from a few ops.
#
# The mean of no elements is 0 / 0, for which a tensor's `/` gives the special value `nan`, "not a
# number". Your `mean` should give that too, and not raise an error.


# %% nbgrader={"grade": false, "grade_id": "Reductions", "locked": false, "schema_version": 3, "solution": true}
#| export
class Reductions:
    """Tensor's sum and mean."""

    @takes_dtype
    @numpy_spellings  # so that `axis` and `keepdims` work too
    def sum(self: "Tensor", dim: Dims = None, keepdim: bool = False) -> "Tensor":
        """Add up along `dim`, or all elements. `keepdim` leaves `dim` in the shape, with size 1.

        >>> Tensor([[1, 2], [3, 4]]).sum(dim=0)
        Tensor([4., 6.])
        """
        dims = as_dims(dim, self.ndim)  # a tuple with none negative. None has become all of them.
        ### BEGIN SOLUTION
        # The op does not know about keepdim: it is told the shape that we want.
        result_shape = reduced_shape(self._shape, dims, keepdim)
        return SUM(self, dims=dims, shape=result_shape)
        ### END SOLUTION

    @takes_dtype
    @numpy_spellings
    def mean(self: "Tensor", dim: Dims = None, keepdim: bool = False) -> "Tensor":
        """The average along `dim`, or of all elements. `keepdim` is as for `sum`. It needs floats.

        >>> Tensor([[1, 2], [3, 4]]).mean(dim=1)
        Tensor([1.5, 3.5])
        """
        if not self.is_floating_point():
            raise TypeError(f"a mean needs floats, not {self.dtype}: call .float() first")
        if self.dtype.itemsize == 2:  # float16 ends at 65,504, which is too small for many sums
            return self.float().mean(dim, keepdim).to(self.dtype)
        ### BEGIN SOLUTION
        # Each sum has one term for every position in the dimensions that are reduced.
        dims = as_dims(dim, self.ndim)
        count = math.prod(self._shape[d] for d in dims)
        return self.sum(dim, keepdim) / count
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Reductions-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
grid = tensor_with(Arithmetic, Reductions)([[1, 2, 3], [5, 6, 7]])
expect(grid.sum(dim=0), [6, 8, 10])
expect(grid.sum(dim=-1, keepdim=True), [[6], [18]])
expect(grid.mean(dim=1, keepdim=True), [[2], [6]], hint="Each sum here has 3 terms.")
expect(grid.mean(), 4, hint="This sum has all 6 elements in it.")

# %% [markdown]
# ## The Tensor
#
# That was the last exercise. The next cell puts your three classes together as `Tensor`. It adds
# the methods that store the array, and two more that call your kernels. From the given
# `TensorMethods` it inherits PyTorch's other everyday methods, such as `max` and `transpose`, many
# of which call yours.
#
# If you change one of your three classes later, run this cell again, so that `Tensor` gets the
# change.

# %%
#| export
from numpy.typing import DTypeLike

from tinytorch._support.base import type_info
from tinytorch._support.base.arguments import new_array
from tinytorch._support.base.size import Size
from tinytorch._support.tensor.constructors import also_from_sizes


class Tensor(Arithmetic, Reshaping, Reductions, TensorMethods):
    """A block of numbers with any number of dimensions. It holds a copy of `data`.

    The dtype is float32 unless you give one. `.numpy()` is its NumPy array.

    >>> Tensor([1, 2, 3]) * 2 + 1
    Tensor([3., 5., 7.])
    """

    @also_from_sizes  # as in PyTorch, Tensor(2, 3) and Tensor(x.shape) have those shapes
    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: DTypeLike | None = None
    ) -> None:
        self._array = new_array(data, type_info.default if dtype is None else dtype)
        self.requires_grad_(requires_grad)

    @staticmethod
    def wrap(array: Array) -> "Tensor":
        """A tensor that holds this array itself, with no copy and no checks."""
        tensor = object.__new__(Tensor)
        tensor._array = array
        return tensor

    @property
    def shape(self) -> Size:
        """The size of each dimension, as a tuple. A single number has the shape ().

        >>> print(Tensor([[1, 2, 3], [4, 5, 6]]).shape)
        (2, 3)
        """
        return Size(self._array.shape)  # a kind of tuple. `_shape` is the plain tuple.

    @property
    def dtype(self) -> DType:
        """The type of the elements, such as float32, int64 or bool. NumPy takes it for its own."""
        return type_info.OURS[self._array.dtype]

    def expand(self, *sizes: int | Sequence[int]) -> "Tensor":
        """A view in which dimensions of size 1 are stretched. A size of -1 leaves one as it is.

        >>> Tensor([[1], [2]]).expand(-1, 3).tolist()
        [[1.0, 1.0, 1.0], [2.0, 2.0, 2.0]]
        """
        asked = as_sizes(sizes)
        old = ((-1,) * len(asked) + self.shape)[self.ndim :]
        shape = tuple(kept if size == -1 else size for size, kept in zip(asked, old))
        if any(size < 0 for size in shape) or broadcast_shape(self.shape, shape) != shape:
            raise ValueError(f"cannot expand shape {self.shape} to {asked}")
        return EXPAND(self, shape=shape)

    def gather(self, dim: int, index: "Tensor") -> "Tensor":
        """A copy of the elements that `index` picks along `dim`. It has the shape of `index`.

        >>> Tensor([[1, 2], [3, 4]]).gather(1, Tensor([[1], [0]], dtype=int)).tolist()
        [[2.0], [3.0]]
        """
        if not index.numel() or self.ndim + index.ndim < 2:  # there are no dimensions to line up
            return self.take(index)
        dim, index = self._gather_arguments(dim, index)
        return GATHER(self, index, dim=dim)


# %% [markdown]
# One more given cell finishes the module. It makes the random number generator that the whole
# library uses. After `manual_seed(0)`, or any other fixed number, a program draws the same random
# numbers every time that it runs.

# %%
#| export
from tinytorch._support.base import empty_init
from tinytorch._support.base.grad_mode import no_grad as no_grad

_all_ = ["Array", "DType", "Op", "Shape", "no_grad"]  # other lessons import these from here
__getattr__ = given.primitive  # and the ops too, such as `ADD`

generator = empty_init.Draws(np.random.PCG64(np.random.default_rng().integers(2**63).item()))


def manual_seed(seed: int) -> None:
    """Make every random draw from here on repeatable.

    >>> torch.manual_seed(0)
    >>> first = torch.rand(3)
    >>> torch.manual_seed(0)
    >>> torch.equal(torch.rand(3), first)
    True
    """
    generator.restart(seed)


# %% [markdown]
# Try your tensor. `x.T` is the transpose, and `.item()` turns a tensor of one element into a plain
# Python number. (`.numpy()` gives the whole NumPy array.) The error at the end comes from your
# `broadcast_shape`.

# %%
x = Tensor([[1, 2, 3], [4, 5, 6]])
print(2 * x - x.mean(dim=0))
print(x.T.shape, x.T.stride(), x.sum().item())
try:
    x + Tensor([1, 2])
except ValueError as error:
    print("ValueError:", error)

# %% [markdown]
# Now look at some nodes. Recording takes memory, which is why an op is recorded only if one of its
# inputs has `requires_grad=True`. Otherwise the result's `grad_fn` is `None`. Inside a
# `with no_grad():` block, nothing is recorded at all.

# %%
w = Tensor([1, 2, 3], requires_grad=True)
print("x * 2:", (x * 2).grad_fn)
print("x * w:", (x * w).grad_fn)
with no_grad():
    print("x * w, inside no_grad:", (x * w).grad_fn)

# %% [markdown]
# ## Use it: reading digits
#
# Lesson 00's 1,797 handwritten digits were collected by E. Alpaydin and C. Kaynak. Each image comes
# with its right answer, which is called its **label**. We learn from four fifths of the images, the
# **training set**. The other fifth is the **test set**. We keep it aside, to measure how well we do
# on images that we have never seen.
#
# A very simple way to learn is to average all the 0s, all the 1s, and so on. The cell does that
# with no loop over the images. N is the number of training images. Row 3 of `is_digit` holds 1 for
# each image of a 3, and 0 for the others. So multiplying that row by the images adds up all the 3s.
# Follow the shapes in the comments.

# %%
from tinytorch._support.datasets import split_digits

(train_images, train_labels), (test_images, test_labels) = split_digits()
images, labels = Tensor(train_images).reshape(-1, 64), Tensor(train_labels)

is_digit = (Tensor(np.arange(10)).reshape(10, 1) == labels).float()  # (10, 1) with (N,) -> (10, N)
averages = is_digit @ images / is_digit.sum(dim=1, keepdim=True)  # (10, N) @ (N, 64) -> (10, 64)
draw_images(train_images[:10], train_labels[:10].tolist(), "ten of the images")
draw_images(averages.reshape(10, 8, 8), range(10), "the average of each digit")

# %% [markdown]
# To read a new image, find the average that is closest to it. As the distance between two images,
# we use the sum of the squared differences of their pixels.
#
# `unsqueeze(1)` inserts a dimension of size 1 at position 1. Broadcasting then compares every test
# image with every average, in one subtraction. `argmin` gives the position of the smallest
# distance.


# %%
def distances(a: Any, b: Any) -> Any:
    difference = a.unsqueeze(1) - b  # (len(a), 1, 64) with (len(b), 64) -> (len(a), len(b), 64)
    return (difference * difference).sum(dim=2)


unseen = Tensor(test_images).reshape(-1, 64)
guesses = distances(unseen, averages).argmin(dim=1)
print(f"{(guesses == test_labels).float().mean():.1%} right")

# %% [markdown]
# ## Optimise: which operations copy?
#
# This part uses your profiler from lesson 00. The matrix below takes 16 MB. Predict the peak memory
# of each of the four operations before you run them.

# %%
from tinytorch.utils.profiler import profile_function

big = Tensor(np.ones((2048, 2048)))
for name, work in {
    "reshape": lambda: big.reshape(-1),
    "transpose": lambda: big.T,
    "expand 1,000 times": lambda: big.expand(1000, -1, -1),
    "transpose, then reshape": lambda: big.T.reshape(-1),
}.items():
    profile_function(work, name=name)

# %% [markdown]
# The first three are views. They make only a new shape and strides, and would cost the same for a
# matrix of any size. The last has to copy. Reading a transposed matrix row by row jumps back and
# forth in memory, with steps of different lengths. The result has one dimension, and its one stride
# cannot describe that.

# %% [markdown]
# **Written question.** `big[::2]` is every second row of `big`, and `big[:, ::2]` is every second
# column. In a new cell, print the `.stride()` of each, and measure the peak memory of calling
# `.reshape(-1)` on each. Report what you found. Use the offsets of the elements to explain why one
# of the two reshapes has to copy, and why the other does not.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-which-slice-copies", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The rows have the strides (4096, 1), and reshaping them copies 8 MB. The columns have the strides
# (2048, 2), and reshaping them takes almost no memory. A view with one dimension has one stride, so
# its elements must be equally far apart. Every second column gives the offsets 0, 2, ..., 2046, and
# the next row begins at 2048, so the step is always 2. Every second row gives 0, 1, ..., 2047 and
# then jumps to 4096, which no single stride can do.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports that the rows are copied (8 MB) and the columns are not.
# - 1 point: explains that the columns' elements are all 2 apart, even from one row to the next,
#   while the rows' have steps of 1 and then a jump.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Broadcasting copies neither input, but its *result* needs real memory. Let us compare each of the
# 359 test images with all 1,438 training images, and guess the label of the nearest. `distances`
# then makes two tensors of shape (359, 1438, 64). Work out their megabytes before you run the cell.
#
# There is another way. Write $\|a\|^2$ for the sum of the squares of the elements of $a$, and
# $a \cdot b$ for the dot product. Just as $(a - b)^2 = a^2 - 2ab + b^2$ for numbers, the distance
# between two images $a$ and $b$ is
#
# $$\|a - b\|^2 = \|a\|^2 - 2\,a \cdot b + \|b\|^2$$
#
# One matrix product gives all the dot products. It adds up as it goes, so it never stores the 64
# separate terms.


# %%
def distances_by_matmul(a: Any, b: Any) -> Any:
    return (a * a).sum(dim=1, keepdim=True) - 2 * (a @ b.T) + (b * b).sum(dim=1)


for version in (distances, distances_by_matmul):
    nearest = profile_function(version, unseen, images)["result"].argmin(dim=1)
    print(f"  {(labels[nearest] == test_labels).float().mean():.1%} right")

# %% [markdown]
# Each of the two large tensors takes 126 MB. The matrix product gives the same answers with a small
# fraction of the memory, and usually of the time. Turning a computation into a matrix product is
# the most useful trick in this course, and you will use it again in lessons 09 and 12.
#
# The accuracy has gone up too. But this method, called *nearest neighbour*, must keep every
# training image and look at all of them for each guess. The next lessons build a neural network,
# which keeps only its weights.
#
# ## In PyTorch
#
# A `torch.Tensor` has the same parts as yours: memory, a dtype, a shape and strides, and also the
# offset of its first element. `x.stride()` and `x.is_contiguous()` work in both libraries. So does
# `x.view(...)`, a reshape that raises an error where `reshape` would have to copy.
#
# PyTorch's memory may be on a graphics card. So an op there has many kernels, and the dispatcher
# picks one according to where the tensors are and what their dtype is.
#
# ## What to remember
#
# - A tensor is one line of memory, with a dtype, a shape and strides that say how to read it.
# - A view shares its memory with another tensor. Permuting, slicing and expanding make views, and
#   so does reshaping a contiguous tensor.
# - Broadcasting lines shapes up at the right, and stretches sizes of 1 by giving them a stride of
#   0.
# - Use `keepdim=True` when a reduction's result must broadcast against the original.
# - A kernel computes on arrays. An op calls it through the dispatcher, which can record what was
#   done.

# %% [markdown]
# ## To think over
#
# **1.** What stride would reverse a vector without a copy? What else about the view must change?
#
# <details><summary>Answer</summary>
#
# A stride of -1. The view must also start at the vector's last element, so that it has room to step
# backwards. NumPy's `x[::-1]` does exactly that. PyTorch does not allow negative strides, so its
# `flip` makes a copy.
#
# </details>
#
# **2.** What would go wrong if you wrote to one element of an expanded tensor?
#
# <details><summary>Answer</summary>
#
# Along a dimension with a stride of 0, all the elements are the same place in memory. So they would
# all change together, and so would the original tensor. To prevent that, `view` makes such an array
# read-only. If you need to write to it, make a real copy with `.clone()` first.
#
# </details>
#
# **3.** You subtract 100 right answers, of shape (100,), from 100 predictions, of shape (100, 1).
# There is no error. What comes out?
#
# <details><summary>Answer</summary>
#
# A tensor of shape (100, 100), which holds every prediction minus every answer. Only the 100
# elements on its diagonal are the ones that you wanted. If you then take the mean, you get a single
# number that looks reasonable and is wrong. Lesson 04 guards against this mistake.
#
# </details>
#
# To read: Harris and others, *Array programming with NumPy* (2020).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 01`.)

# %%
import tito

tito.test()
