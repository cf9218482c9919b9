"""A self-hosted Thompson-sampling service on Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_ts.engine.engine import Engine
    from stream_ts.serving.client import Client

__all__ = ["Client", "Engine"]

# Imported on first use, so that the command line starts without numpy, Numba or Faust.
_MODULES = {"Client": "stream_ts.serving.client", "Engine": "stream_ts.engine.engine"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
