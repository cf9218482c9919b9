"""Give back the memory that a whole checkpoint passed through."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_freed() -> None:
    """glibc would keep it, adding a third to the cost of each open decision."""
    if _trim:
        _trim(0)
