"""The decorator that has Numba compile the inner loops."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

from stream_ts.numba_internals import as_callee, as_entry_point

Array = NDArray[Any]
# One element of a structured array. Compiled code reads and writes its fields as attributes.
Record = Any

_F = TypeVar("_F", bound=Callable[..., Any])


class _Kernel:
    """Compiled one way when Python calls it, and another when a kernel does."""

    def __init__(self, function: Any) -> None:
        self.py_func = function
        update_wrapper(self, function)

    @cached_property
    def entry_point(self) -> Any:
        return as_entry_point(self.py_func)

    @cached_property
    def _callee(self) -> Any:
        return as_callee(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self._callee)

    def __call__(self, *arguments: Any) -> Any:
        return self.entry_point(*arguments)


def kernel(function: _F) -> _F:
    """Compile on first use, and keep on disk those that Python calls.

    Without fast-math, so that sums keep their order and results do not depend on the processor's
    vector width. Indexes are not checked: set NUMBA_BOUNDSCHECK=1 to debug.
    """
    return cast(_F, _Kernel(function))


def one_signature(compiled: _F) -> _F:
    """A kernel for callers that always pass the same types: only the first call looks at them."""
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = cast(_Kernel, compiled).entry_point.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(_F, call)
