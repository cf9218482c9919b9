"""The decorator that has Numba compile the engine's inner loops."""

import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash
from numba.core import caching, event
from numpy.typing import NDArray

log = logging.getLogger(__name__)

Array = NDArray[Any]
# One element of a structured array. Compiled code reads and writes its fields as attributes.
Record = Any

_F = TypeVar("_F", bound=Callable[..., Any])


_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from stream_ts\.?([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_CACHE = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("stream-ts") / "compiled")


@cache
def _sources(path: Path) -> frozenset[bytes]:
    """The digests of a module and of all that it imports from this package."""
    source = path.read_text(encoding="utf-8")
    found = {xxhash.xxh3_64_digest(source.encode())}
    for module, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*module.split("."))
        for file in (place, *(place / name for name in re.findall(r"\w+", names))):
            if file.with_suffix(".py").is_file():
                found |= _sources(file.with_suffix(".py"))
    return frozenset(found)


class Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Names a kernel's folder after all that it may call, since Numba misses a callee's changes."""

    def get_cache_path(self) -> str:
        digest = xxhash.xxh3_64_hexdigest(b"".join(sorted(_sources(Path(self._py_file)))))
        return str(_CACHE / (f"{digest}-checked" if numba.config.BOUNDSCHECK else digest))

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "Locator":
        return cls(py_func, py_file)


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when there is no compiled code yet."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("stream_ts."):
            self.given = True
            log.warning("Compiling for first use. This takes up to a minute, and is then cached.")

    def on_end(self, ended: Any) -> None:
        """Required of a listener."""


event.register("numba:compile", _Notice())


def one_signature(compiled: _F) -> _F:
    """A kernel for callers that always pass the same types: only the first call looks at them."""
    dispatcher: Any = compiled
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(_F, call)


def _widened(argument: Any) -> Any:
    """Numba would compile a kernel again for each constant and width of integer passed."""
    plain = numba.types.unliteral(argument)
    fits = isinstance(plain, numba.types.Integer) and plain != numba.uint64
    return numba.int64 if fits else plain


def kernel(function: _F) -> _F:
    """Compile on first use and keep the result on disk.

    Without fast-math, so that sums keep their order and results do not depend on the processor's
    vector width. Indexes are not checked: set NUMBA_BOUNDSCHECK=1 to debug.
    """
    others = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"
    try:
        compiled = numba.njit(function, cache=True, error_model="numpy", no_cfunc_wrapper=True)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = others
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template(tuple(map(_widened, args)), kws)
    return cast(_F, compiled)
