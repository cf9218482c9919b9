"""Keeps glibc from holding on to freed memory, which would add a third to each open decision."""

import ctypes

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BYTES = 2 * 1024 * 1024


def map_large_arrays() -> None:
    """An outgrown array then goes back to the system. Otherwise only those over 32 MB would."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 8 * _LARGE_BYTES)


def release_freed() -> None:
    """Give back the memory that a whole checkpoint passed through."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
