"""How kernels are compiled and cached. It uses Numba's private names, so its version is pinned."""

import logging
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
import platformdirs
import xxhash
from numba.core import caching, codegen, compiler, event

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parent
# What a client needs, compiled for any processor of its kind when the package is built.
PRECOMPILED = _PACKAGE / "precompiled"
_CACHE = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("stream-ts") / "compiled")
_IMPORT = re.compile(r"^from stream_ts\.?([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
# Kernels' modules import these, but no kernel can use what they define.
_NEVER_COMPILED = ("errors", "events.messages", "events.settings", "events.values")
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _sources(path: Path) -> frozenset[bytes]:
    """The digests of a module and of all that it imports from this package."""
    source = path.read_text(encoding="utf-8")
    found = {xxhash.xxh3_64_digest(source.encode())}
    for module, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*module.split("."))
        for file in (place, *(place / name for name in re.findall(r"\w+", names))):
            if module not in _NEVER_COMPILED and file.with_suffix(".py").is_file():
                found |= _sources(file.with_suffix(".py"))
    return frozenset(found)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """A kernel's folder is named after all that it may call: Numba misses a callee's changes."""

    def __init__(self, function: Any) -> None:
        sources = b"".join(sorted(_sources(Path(function.__code__.co_filename))))
        self._folder = xxhash.xxh3_64_hexdigest(sources) + "-checked" * bool(
            numba.config.BOUNDSCHECK
        )
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _file(self, base: Path) -> Any:
        return caching.IndexDataCacheFile(str(base / self._folder), self._name, None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        machine = context.codegen().magic_tuple()
        for base, target in ((_CACHE, machine), (PRECOMPILED, (machine[0], "generic", ""))):
            if stored := self._file(base).load((signature, target, numba.config.PYVERSION)):
                return compiler.CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        key = signature, compiled.codegen.magic_tuple(), numba.config.PYVERSION
        try:
            (_CACHE / self._folder).mkdir(parents=True, exist_ok=True)
            self._file(_CACHE).save(key, compiled._reduce())
        except OSError as error:
            log.warning("cannot keep compiled code (%s): set NUMBA_CACHE_DIR", error)


class _Linkable(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that only other kernels call, and so is optimised only once it is part of theirs.

    Numba would optimise each kernel with all that it calls, and make machine code of that. Doing so
    again at every level of calls takes most of the time.
    """

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _optimize_final_module(self) -> None:
        """Left to the caller."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Linkable(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when there is no compiled code yet."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("stream_ts."):
            self.given = True
            log.warning("Compiling for first use. This takes about a minute, and is then cached.")

    def on_end(self, ended: Any) -> None:
        """Required of a listener."""


event.register("numba:compile", _Notice())


def _widened(argument: Any) -> Any:
    """Numba would compile a kernel again for each constant and width of integer passed."""
    plain = numba.types.unliteral(argument)
    fits = isinstance(plain, numba.types.Integer) and plain != numba.uint64
    return numba.int64 if fits else plain


def as_callee(function: Any) -> Any:
    compiled = numba.njit(
        function, no_cpython_wrapper=True, pipeline_class=_CalleeCompiler, **_OPTIONS
    )
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template(tuple(map(_widened, args)), kws)
    return compiled


def as_entry_point(function: Any) -> Any:
    compiled = numba.njit(function, **_OPTIONS)
    compiled._cache = _Cache(function)
    return compiled
