"""Tuning glibc's allocator and Python's garbage collector."""

import ctypes
import gc
import os
import platform
from functools import cache
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_HUGE_PAGE_SETTINGS = Path("/sys/kernel/mm/transparent_hugepage")
_DEFAULT_GC_THRESHOLD, _IMPORT_GC_THRESHOLD = gc.get_threshold()[0], 1_000_000  # new container objects


def reuse_memory() -> None:
    """Keep large freed blocks mapped: faulting them in again takes a tenth of a batch's time.

    A tile's activations are kept; whole frames are not, as they would fragment the heap. Call it before threads start
    and before torch allocates.
    """
    if _HUGE_PAGE_SETTINGS.exists():  # after `release_free_memory`, tensors then take one fault for 2 MB, not for 4 kB
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if platform.libc_ver()[0] == "glibc":
        for setting, value in {_ARENA_MAX: 1, _MMAP_THRESHOLD: 40 << 20, _TRIM_THRESHOLD: 512 << 20}.items():
            ctypes.CDLL(None).mallopt(setting, value)


def release_free_memory() -> None:
    """Return the pages of free heap blocks to the system. Tiles fragment the heap, which then keeps growing."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@cache
def defer_collection() -> None:
    """Collect garbage rarely until `resume_collection`. Importing torch would trigger hundreds of futile passes."""
    gc.set_threshold(_IMPORT_GC_THRESHOLD)


def resume_collection() -> None:
    """Undo `defer_collection`, if it is in effect. No later pass, nor the one at exit, scans the existing objects."""
    if gc.get_threshold()[0] == _IMPORT_GC_THRESHOLD:
        gc.freeze()
        gc.set_threshold(_DEFAULT_GC_THRESHOLD)
