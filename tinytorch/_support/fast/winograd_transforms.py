"""The transforms of Winograd's F(4x4, 3x3), from Lavin and Gray's "Fast Algorithms for CNNs".

For a 3x3 filter g and a 6x6 tile d, the 4x4 outputs are A.T @ ((G @ g @ G.T) * (B.T @ d @ B)) @ A.
That `*` is 36 multiplications, where the plain sums take 144. G and A evaluate a polynomial at six
points, and B finds one from its values there.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.polynomial.polynomial import polyfromroots, polyval

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.runs import SIDE, open_place
from tinytorch._support.kernels.numba_internals import cgutils
from tinytorch._support.kernels.simd import VECTOR_BYTES

LANES = min(VECTOR_BYTES // 4, 32)  # channels that are transformed together
# The sixth is infinity. With the paper's 1 and 2, the largest rounding errors are five times these.
POINTS = np.array([0, 5 / 8, -5 / 8, 3 / 2, -3 / 2])
_OTHERS = [polyfromroots(np.delete(POINTS, n)) for n in range(5)]
_SCALES = np.array([[polyval(point, others)] for point, others in zip(POINTS, _OTHERS)])
A = np.vstack([np.vander(POINTS, 4, increasing=True), [0, 0, 0, 1]])
G = np.vstack([np.vander(POINTS, 3, increasing=True) / _SCALES, [0, 0, 1]])
B = np.vstack([np.pad(_OTHERS, [(0, 0), (0, 1)]), polyfromroots(POINTS)]).T
# The rows for p and -p are the sum and the difference of two that are half zeros.
PAIRS = np.eye(6)
PAIRS[1:3, 1:3] = PAIRS[3:5, 3:5] = [[1, 1], [1, -1]]
_FLOATS = ir.VectorType(ir.FloatType(), SIDE)


def _times(builder: Any, factors: list[Array], vectors: list[Any]) -> list[Any]:
    """Emit the products with each matrix in turn, with no instruction for a weight of 0."""
    for matrix in factors:
        sums = []
        for row in matrix:
            total = None
            for n in sorted(np.flatnonzero(row), key=lambda n: row[n] != 1):
                term = builder.fmul(vectors[n], _FLOATS([row[n]] * SIDE), flags=["contract"])
                total = term if total is None else builder.fadd(total, term, flags=["contract"])
            sums.append(total)
        vectors = sums
    return vectors


def _transform(matrix: Array, back: bool = False) -> Any:
    """matrix @ square @ matrix.T or, with `back`, matrix.T @ square @ matrix."""
    sparse = np.round(np.linalg.solve(PAIRS, matrix), 12)
    factors = [PAIRS.T, sparse.T] if back else [sparse, PAIRS]

    @intrinsic
    def transform(typing: Any, points: Any, pixels: Any, rows: Any) -> Any:
        """Between a small square of pixels and its 36 points, for LANES channels at once.

        `points` is the place of the first, in an array whose third axis from the end counts them.
        The pixels are the listed `rows` of a matrix that is LANES wide, from a place in it on.
        """

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            (spread, first), (_, corner), (_, listed) = (
                open_place(context, builder, *each) for each in zip(signature.args, args)
            )
            word = ir.IntType(64)
            step = builder.ashr(cgutils.unpack_tuple(builder, spread.strides)[-3], word(2))
            with cgutils.for_range_slice(builder, word(0), word(LANES), word(SIDE)) as (lane, _):

                def address(n: int, is_point: bool) -> Any:
                    if is_point:
                        offset = builder.mul(step, word(n))
                    else:
                        row = builder.load(builder.gep(listed, [word(n)]))
                        offset = builder.mul(row, word(LANES))
                    place = builder.gep(first if is_point else corner, [builder.add(offset, lane)])
                    return builder.bitcast(place, _FLOATS.as_pointer())

                side, columns = factors[0].shape[1], []
                for j in range(side):
                    column = [
                        builder.load(address(i * side + j, back), align=1) for i in range(side)
                    ]
                    columns.append(_times(builder, factors, column))
                for i, row in enumerate(zip(*columns)):
                    for j, value in enumerate(results := _times(builder, factors, list(row))):
                        builder.store(value, address(i * len(results) + j, not back), align=1)
            return context.get_dummy_value()

        return types.none(points, pixels, rows), emit

    return transform


from_inputs, from_filters, from_outputs = _transform(B.T), _transform(G), _transform(A)
to_filters, to_outputs = _transform(G, back=True), _transform(A, back=True)
