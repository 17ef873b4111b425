"""Exact integer dot products of descriptors with a vector and with its mirror, for the price of one.

The mirror basis has the coordinates s = x + mirror(x) and a = x - mirror(x), taken once for each swapped pair of
dimensions. In it, 2 x.c = s.cs + a.ca and 2 x.mirror(c) = s.cs - a.ca. Integers give the same words on every machine.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from cbir.kernels import frozen, kernel

LANES = 16  # vectors in a block
ROWS = 4  # descriptors multiplied at a time
_SCORES = ir.VectorType(ir.IntType(32), LANES)


def to_mirror_basis(vectors: np.ndarray, permutation: np.ndarray) -> np.ndarray:
    """Convert (n, d) integers to int16 rows of their symmetric half, then their antisymmetric half."""
    first = np.flatnonzero(permutation > np.arange(len(permutation)))
    return _to_mirror_basis(frozen(vectors), first, permutation[first])


@kernel
def _to_mirror_basis(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    halves = np.empty((len(vectors), 2 * len(first)), np.int16)
    for row in range(len(vectors)):
        for at in range(len(first)):
            own, swapped = np.int16(vectors[row, np.uint64(first[at])]), np.int16(vectors[row, np.uint64(second[at])])
            halves[row, at], halves[row, len(first) + at] = own + swapped, own - swapped
    return halves


def to_blocks(vectors: np.ndarray) -> np.ndarray:
    """Interleave a multiple of `LANES` vectors in the mirror basis, as (block, pair of dimensions, lane, 2)."""
    count, dimension = vectors.shape
    pairs = vectors.view(np.int32).reshape(count // LANES, LANES, dimension // 2)
    return np.ascontiguousarray(pairs.transpose(0, 2, 1)).view(np.int16).reshape(-1, dimension // 2, LANES, 2)


@intrinsic
def multiply_block(_context: Any, points: Any, rows: Any, blocks: Any, block: Any, out: Any, column: Any) -> Any:
    """Set `out[half, r, column:column + LANES]` to the half-products of `points[rows[r]]` with one block.

    Written as portable vector IR because numba does not keep a tile of sums in registers by itself.
    LLVM turns each step into one multiply-add instruction on x86.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = {at: context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 1, 2, 4)}
        int16, int32, int64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
        sums_type, pairs_type = ir.VectorType(int32, LANES), ir.VectorType(int16, 2 * LANES)
        wide_type = ir.VectorType(int32, 2 * LANES)

        def address(array: int, indices: list[Any], pointee: Any) -> Any:
            indices = [int64(index) if isinstance(index, int) else index for index in indices]
            pointer = cgutils.get_item_pointer(context, builder, signature.args[array], arrays[array], indices)
            return builder.bitcast(pointer, pointee.as_pointer())

        def pick(vector: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(vector, vector, sums_type(list(lanes)))

        row_numbers = [builder.load(address(1, [row], int64)) for row in range(ROWS)]
        steps = builder.sdiv(builder.extract_value(arrays[2].shape, 1), int64(2))
        for half in range(2):
            sums = [cgutils.alloca_once_value(builder, sums_type(None)) for _ in range(ROWS)]
            with cgutils.for_range(builder, steps) as loop:
                step = builder.add(loop.index, builder.mul(steps, int64(half)))
                weights = builder.sext(
                    builder.load(address(2, [values[3], step, 0, 0], pairs_type), align=2), wide_type
                )
                for number, total in zip(row_numbers, sums, strict=True):
                    pair = builder.load(address(0, [number, builder.add(step, step)], int32), align=2)
                    repeated = _repeated(builder, pair)
                    products = builder.mul(builder.sext(builder.bitcast(repeated, pairs_type), wide_type), weights)
                    even, odd = (pick(products, range(start, 2 * LANES, 2)) for start in (0, 1))
                    builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
            for row, total in enumerate(sums):
                builder.store(builder.load(total), address(4, [half, row, values[5]], sums_type), align=4)

    return numba.void(points, rows, blocks, numba.int64, out, numba.int64), generate


def _scores(context: Any, builder: Any, signature: Any, values: Any, at: Any) -> Any:
    """Emit `halves[0, row] + abs(halves[1, row]) - norms[first:]` for one block, from the first four arguments.

    That is the score of the nearer word of each pair. `halves` is as `multiply_block` fills it.
    """

    def load(array: int, *indices: Any) -> Any:
        kind = signature.args[array]
        start = cgutils.get_item_pointer(
            context, builder, kind, context.make_array(kind)(context, builder, values[array]), indices
        )
        return builder.load(builder.bitcast(start, _SCORES.as_pointer()), align=4)

    even, odd = (load(0, ir.IntType(64)(half), values[1], at) for half in (0, 1))
    size = builder.select(builder.icmp_signed("<", odd, _SCORES(None)), builder.neg(odd), odd)
    return builder.sub(builder.add(even, size), load(2, builder.add(values[3], at)))


@intrinsic
def score_floor(_context: Any, halves: Any, _row: Any, norms: Any, _first: Any, _count: Any) -> Any:
    """Return a score that at least `count` slots reach, and seldom many more: the count-th of the lanes' highest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lowest, int64 = _SCORES([-(2**31)] * LANES), ir.IntType(64)
        slots = builder.extract_value(context.make_array(halves)(context, builder, values[0]).shape, 2)
        highest = cgutils.alloca_once_value(builder, lowest)
        with cgutils.for_range_slice(builder, int64(0), slots, int64(LANES)) as (at, _):
            new, old = _scores(context, builder, signature, values, at), builder.load(highest)
            builder.store(builder.select(builder.icmp_signed(">", new, old), new, old), highest)
        own, reaching = builder.load(highest), _SCORES(None)
        for turn in range(LANES):
            others = builder.shuffle_vector(own, own, _SCORES([(lane + turn) % LANES for lane in range(LANES)]))
            reaching = builder.add(reaching, builder.zext(builder.icmp_signed(">=", others, own), _SCORES))
        floors = builder.select(builder.icmp_signed(">=", reaching, _repeated(builder, values[4])), own, lowest)
        name, kind = f"llvm.vector.reduce.smax.v{LANES}i32", ir.FunctionType(_SCORES.element, [_SCORES])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [floors])

    return numba.int32(halves, numba.int64, norms, numba.int64, numba.int32), generate


@intrinsic
def slots_reaching(_context: Any, halves: Any, _row: Any, norms: Any, _first: Any, _at: Any, _floor: Any) -> Any:
    """Return a bit for each slot of the block that starts `at`, set if its score is at least `floor`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scores = _scores(context, builder, signature, values, values[4])
        reached = builder.icmp_signed(">=", scores, _repeated(builder, values[5]))
        return builder.zext(builder.bitcast(reached, ir.IntType(LANES)), ir.IntType(64))

    return numba.int64(halves, numba.int64, norms, numba.int64, numba.int64, numba.int32), generate


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_SCORES(None), value, _SCORES.element(0))
    return builder.shuffle_vector(first, first, _SCORES(None))
