"""Compiling the hot loops with numba, caching them on disk, and the few kernels that all stages share."""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumType
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.extending import _Intrinsic, intrinsic

F = TypeVar("F", bound=Callable[..., Any])
SIGNATURE_BITS = 128


def kernel(function: F) -> F:
    """Compile `function` on first use. It releases the GIL and is cached on disk where that is possible.

    In the default search, prefer `sum` and `max` to the array methods: a kernel with those loads scipy.linalg.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _DiskCache(compiled)
    return compiled


class _DiskCache(NullCache):
    """Keeps a kernel's machine code in one file for each signature and processor.

    A file starts with a digest of its content and of all that the kernel is compiled from, so one comparison rejects
    both a damaged file and a stale one. numba's own cache notices neither damage nor a change in another module.
    """

    def __init__(self, compiled: Dispatcher) -> None:
        self._kernel = compiled

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs; setting up the compiler takes a third of a command's time
        with suppress(OSError, RuntimeError):  # there is no such file, or no cache folder is writable
            digest, _, content = self._path(signature, context.codegen()).read_bytes().partition(b" ")
            if digest == self._digest(signature, content):
                return self._format.rebuild(context, pickle.loads(content))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError, RuntimeError):  # the next process then compiles it again
            if self._format.check_cachable(result):
                content = serialize.dumps(self._format.reduce(result))
                self._path(signature, result.codegen).write_bytes(self._digest(signature, content) + b" " + content)

    @cached_property
    def _format(self) -> CompileResultCacheImpl:
        return CompileResultCacheImpl(self._kernel.py_func)

    def _path(self, signature: Any, codegen: Any) -> Path:
        target = repr(([str(kind) for kind in signature], codegen.magic_tuple(), sys.implementation.cache_tag))
        name = f"{self._kernel.__module__.rpartition('.')[2]}.{self._kernel.__name__}"
        return Path(self._format.locator.get_cache_path(), f"{name}-{_sha256(target.encode())[:16]}.nbc")

    def _digest(self, signature: Any, content: bytes) -> bytes:
        sources = repr([numba.__version__, np.__version__, *_sources([self._kernel, *signature])])
        return _sha256(sources.encode() + content).encode()


def _sources(values: list[Any]) -> Iterator[Any]:
    """Yield plain data that changes whenever `values`, or anything that they refer to, would compile differently."""
    seen = set()
    for value in values:  # which grows meanwhile
        if isinstance(value, int | float | str | ModuleType):
            yield getattr(value, "__name__", value)
        elif isinstance(value, FunctionType):
            yield value.__module__, value.__qualname__
            if value not in seen:
                seen.add(value)
                values += [value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ()), *_body(value)]
        elif isinstance(value, Dispatcher):
            yield [(name, sorted(on) if isinstance(on, set) else on) for name, on in value.targetoptions.items()]
            values.append(value.py_func)
        elif isinstance(value, _Intrinsic):  # its module may also overload operators, which no name leads to
            values += [_module_digest(value._defn.__module__), value._defn]
        elif isinstance(value, numba.types.Type):  # an argument's: its name leaves out the fields of a named tuple
            values += [str(value), getattr(value, "instance_class", ""), *getattr(value, "types", ())]
            if not type(value).__module__.startswith("numba."):
                yield _module_digest(type(value).__module__)
        elif isinstance(value, EnumType):
            yield value.__module__, list(value)
        elif isinstance(value, type):
            yield value, getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
        elif isinstance(value, tuple):
            yield len(value), getattr(value, "_fields", None)
            values += value
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, _sha256(value.tobytes())
        else:
            yield getattr(value, "__name__", value)


def _body(function: FunctionType) -> list[Any]:
    """List a function's bytecode, its constants and the globals that it names, without line numbers or docstring."""
    body: list[Any] = []
    codes, names = [function.__code__], dict[str, None]()
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        body.append(repr((code.co_code, code.co_names, [None if c is function.__doc__ else c for c in constants])))
        names |= dict.fromkeys(code.co_names)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    package = function.__module__.partition(".")[0]
    modules = [each for each in used if isinstance(each, ModuleType) and each.__name__.partition(".")[0] == package]
    return body + used + [vars(module)[name] for module in modules for name in names if name in vars(module)]


@cache
def _module_digest(name: str) -> str:
    return _sha256(Path(str(sys.modules[name].__file__)).read_bytes())


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def _announce_compiling() -> None:
    logging.getLogger("cbir").info("Compiling for this machine, which takes some seconds and is done once")


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. Stored arrays are read-only, and a writable one would compile a kernel a second time."""
    if (array := np.ascontiguousarray(array)).flags.writeable:
        (array := array.view()).setflags(write=False)
    return array


@intrinsic
def popcount(_context: Any, _value: Any) -> Any:
    """Count the set bits of a uint64, in one instruction."""
    return numba.int64(numba.uint64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def positive_bits(_context: Any, values: Any, _half: Any) -> Any:
    """Return a uint64 with a bit for each of the integers `values[64 * half :][:64]`, set where it is positive."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(values.dtype), 64)
        start = builder.bitcast(context.make_array(values)(context, builder, arguments[0]).data, vector.as_pointer())
        loaded = builder.load(builder.gep(start, [arguments[1]]), align=1)
        return builder.bitcast(builder.icmp_signed(">", loaded, vector(None)), ir.IntType(64))

    return numba.uint64(values, numba.int64), generate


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
def true_indices(mask: np.ndarray) -> np.ndarray:
    """Return the indices where `mask` is true. `np.flatnonzero` would make a kernel load scipy.linalg."""
    indices, count = np.empty(len(mask) + 1, np.int64), 0
    for at in range(len(mask)):
        indices[count], count = at, count + mask[at]
    return indices[:count]


@kernel
def hamming(first: np.ndarray, first_row: int, second: np.ndarray, second_row: int) -> int:
    """Return the Hamming distance between rows of two (n, 2) uint64 signature arrays."""
    return popcount(first[first_row, 0] ^ second[second_row, 0]) + popcount(first[first_row, 1] ^ second[second_row, 1])
