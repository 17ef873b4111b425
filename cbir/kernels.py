"""Compiling the hot loops."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])
SIGNATURE_BITS = 128


class _Cache(FunctionCache):
    """numba's own sets up the whole compiler before it loads anything, which takes a third of a command's time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if loaded := self._load_overload(signature, context):
                return loaded
        _announce_compiling()
        return None


@cache
def _announce_compiling() -> None:
    logging.getLogger("cbir").info("Compiling for this machine, which takes some seconds and is done once")


def kernel(function: F) -> F:
    """Compile `function` on first use. It releases the GIL and is cached on disk where that is possible.

    In the default search, prefer `sum` and `max` to the array methods: a kernel with those loads scipy.linalg.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache folder is writable
        compiled._cache = _Cache(function)
    return compiled


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Stored arrays are read-only, and a writable one would compile a kernel a second time."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@intrinsic
def popcount(_context: Any, _value: Any) -> Any:
    """The number of set bits in a uint64, as one instruction."""
    return numba.int64(numba.uint64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def prefetch(_context: Any, array: Any, _offset: Any) -> Any:
    """Ask for the cache line at a byte offset into an array. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [values[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])  # to read, into level 2, as data

    return numba.void(array, numba.int64), generate


@kernel
def places_where(mask: np.ndarray) -> np.ndarray:
    """As `np.flatnonzero`, with which a kernel loads scipy.linalg."""
    places, count = np.empty(len(mask) + 1, np.int64), 0
    for at in range(len(mask)):
        places[count], count = at, count + mask[at]
    return places[:count]


@kernel
def hamming(first: np.ndarray, first_row: int, second: np.ndarray, second_row: int) -> int:
    """The distance between rows of two (n, 2) uint64 signature arrays."""
    return popcount(first[first_row, 0] ^ second[second_row, 0]) + popcount(first[first_row, 1] ^ second[second_row, 1])
