"""The two matrix products of a network's layer, in blocks whose sums stay in vector registers.

numba's own loops store every partial sum. A BLAS would repack these small matrices at every call, and
bring threads of its own. So the innermost loops are written with LLVM's vector type, which it maps to
any processor. Matrices lie in flat float32 arrays, and all positions and sizes are unsigned.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pacexp.backends.cpu.jit import inner, merged

#: The numbers in a vector. A block keeps as many vectors of sums, which fill half of the registers.
LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
#: `multiply` is fastest on columns in multiples of this, and `add_inner_products` needs multiples of `GROUP`.
COLUMNS, GROUP = 2 * LANES, LANES // 4
_PRODUCT_ROWS, _INNER_ROWS = LANES // 2, 4

Array = np.ndarray
Index = np.uint64


class _Emitter:
    """Writes LLVM's instructions for vectors of float32."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        #: The arguments, with each array replaced by the address of its first number.
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def advance(self, address: Any, stride: Any, count: Any = 1) -> Any:
        stride, count = (ir.IntType(64)(each) if isinstance(each, int) else each for each in (stride, count))
        return self.builder.gep(address, [self.builder.mul(stride, count)])

    def _as_vector(self, address: Any, lanes: int) -> Any:
        return self.builder.bitcast(address, ir.VectorType(ir.FloatType(), lanes).as_pointer())

    def load(self, address: Any, lanes: int = LANES) -> Any:
        return self.builder.load(self._as_vector(address, lanes), align=4)

    def store(self, vector: Any, address: Any) -> None:
        self.builder.store(vector, self._as_vector(address, vector.type.count), align=4)

    def pick(self, first: Any, second: Any, lanes: Any) -> Any:
        """Return these lanes of two vectors that are laid end to end."""
        positions = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, second, positions)

    def broadcast(self, address: Any) -> Any:
        number = self.load(address, 1)
        return self.pick(number, number, [0] * LANES)

    def zeros(self, count: int) -> list[Any]:
        zero = ir.VectorType(ir.FloatType(), LANES)(None)
        return [cgutils.alloca_once_value(self.builder, zero) for _ in range(count)]

    def accumulate(self, sums: list[Any], lefts: list[Any], rights: list[Any]) -> None:
        """Add the product of each pair of a left and a right vector to its sum."""
        builder = self.builder
        pairs = ((left, right) for left in lefts for right in rights)
        for total, (left, right) in zip(sums, pairs, strict=True):
            product = builder.fmul(left, right, flags=("contract",))
            builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)

    def totals(self, vectors: list[Any]) -> Any:
        """Return a vector whose lane i is the sum of vectors[i]. Their number is a power of 2."""

        def add_neighbours(first: Any, second: Any, lanes: int) -> Any:
            return self.builder.fadd(*(self.pick(first, second, range(odd, lanes, 2)) for odd in (0, 1)))

        count = len(vectors)
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [add_neighbours(first, second, 2 * LANES) for first, second in pairs]
        (vector,) = vectors
        while vector.type.count > count:
            vector = add_neighbours(vector, vector, vector.type.count)
        return vector


def _product_block(rows: int, vectors: int) -> Any:
    """Build the block of `multiply` that has these rows, each of this many vectors."""

    def emit(*call: Any) -> None:
        code = _Emitter(*call)
        a, a_start, row_stride, term_stride, terms, b, b_start, stride, out, out_start, out_stride = (
            code.arguments
        )
        a, b, out = code.advance(a, a_start), code.advance(b, b_start), code.advance(out, out_start)
        sums = code.zeros(vectors * rows)
        with cgutils.for_range(code.builder, terms) as loop:
            column, row = code.advance(a, term_stride, loop.index), code.advance(b, stride, loop.index)
            lefts = [code.broadcast(code.advance(column, row_stride, r)) for r in range(rows)]
            code.accumulate(sums, lefts, [code.load(code.advance(row, LANES, v)) for v in range(vectors)])
        for position, total in enumerate(sums):
            row = code.advance(out, out_stride, position // vectors)
            code.store(code.builder.load(total), code.advance(row, LANES, position % vectors))

    return intrinsic(
        lambda _, a, i, j, k, n, b, p, s, c, q, t: (types.void(a, i, j, k, n, b, p, s, c, q, t), emit)
    )


def _inner_products_block(rows: int) -> Any:
    """Build the block of `add_inner_products` that has these rows and `GROUP` columns."""

    def emit(*call: Any) -> None:
        code = _Emitter(*call)
        a, a_start, b, b_start, stride, vectors, out, out_start, out_stride = code.arguments
        a, b, out = code.advance(a, a_start), code.advance(b, b_start), code.advance(out, out_start)
        sums = code.zeros(rows * GROUP)
        with cgutils.for_range(code.builder, vectors) as loop:
            left, right = (code.advance(each, LANES, loop.index) for each in (a, b))
            lefts = [code.load(code.advance(left, stride, r)) for r in range(rows)]
            code.accumulate(sums, lefts, [code.load(code.advance(right, stride, c)) for c in range(GROUP)])
        totals = code.totals([code.builder.load(total) for total in sums])
        for r in range(rows):
            row = code.advance(out, out_stride, r)
            added = code.pick(totals, totals, range(r * GROUP, (r + 1) * GROUP))
            code.store(code.builder.fadd(code.load(row, GROUP), added), row)

    return intrinsic(lambda _, a, i, b, j, s, n, c, k, t: (types.void(a, i, b, j, s, n, c, k, t), emit))


_inner_rows, _inner_row = _inner_products_block(_INNER_ROWS), _inner_products_block(1)


def _product_strip(vectors: int) -> Any:
    """Build the part of `multiply` that computes this many vectors of every row."""
    many_rows, two_rows, one_row = (_product_block(rows, vectors) for rows in (_PRODUCT_ROWS, 2, 1))

    @merged
    def strip(
        a: Array, a_start: Index, row_stride: Index, term_stride: Index, rows: Index, terms: Index,
        b: Array, b_start: Index, stride: Index, out: Array, out_start: Index, out_stride: Index,
    ) -> None:  # fmt: skip
        r = Index(0)
        while r < rows:
            left, target = a_start + r * row_stride, out_start + r * out_stride
            if r + Index(_PRODUCT_ROWS) <= rows:
                many_rows(
                    a, left, row_stride, term_stride, terms, b, b_start, stride, out, target, out_stride
                )
                r += Index(_PRODUCT_ROWS)
            elif r + Index(2) <= rows:
                two_rows(a, left, row_stride, term_stride, terms, b, b_start, stride, out, target, out_stride)
                r += Index(2)
            else:
                one_row(a, left, row_stride, term_stride, terms, b, b_start, stride, out, target, out_stride)
                r += Index(1)

    return strip


_narrow_strip, _wide_strip = _product_strip(1), _product_strip(2)


@inner
def multiply(
    a: Array, a_start: Index, row_stride: Index, term_stride: Index, rows: Index, terms: Index,
    b: Array, b_start: Index, stride: Index, out: Array, out_start: Index, out_stride: Index, columns: Index,
) -> None:  # fmt: skip
    """Write A·B to `out`, for A (rows, terms) with the given strides, and B with rows `stride` apart.

    `columns` is a multiple of `LANES`. The rows of `out` may be shorter than that: the last columns are
    computed first, so what spills from one row into the next is then overwritten.
    """
    while columns:
        narrow = columns % Index(COLUMNS) != 0
        columns -= Index(LANES if narrow else COLUMNS)
        right, target = b_start + columns, out_start + columns
        if narrow:
            _narrow_strip(
                a, a_start, row_stride, term_stride, rows, terms, b, right, stride, out, target, out_stride
            )
        else:
            _wide_strip(
                a, a_start, row_stride, term_stride, rows, terms, b, right, stride, out, target, out_stride
            )


@inner
def add_inner_products(
    a: Array, a_start: Index, a_rows: Index, b: Array, b_start: Index, b_rows: Index,
    stride: Index, length: Index, out: Array, out_start: Index,
) -> None:  # fmt: skip
    """Add A·Bᵀ to the contiguous matrix in `out`. The rows of A and B have this length and stride."""
    whole, vectors = a_rows - a_rows % Index(_INNER_ROWS), length // Index(LANES)
    for r in range(Index(0), whole, Index(_INNER_ROWS)):
        left, target = a_start + r * stride, out_start + r * b_rows
        for c in range(Index(0), b_rows, Index(GROUP)):
            _inner_rows(a, left, b, b_start + c * stride, stride, vectors, out, target + c, b_rows)
    for r in range(whole, a_rows):
        left, target = a_start + r * stride, out_start + r * b_rows
        for c in range(Index(0), b_rows, Index(GROUP)):
            _inner_row(a, left, b, b_start + c * stride, stride, vectors, out, target + c, b_rows)
