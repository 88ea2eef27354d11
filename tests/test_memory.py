"""The allocator's tuning, in a process of its own because it cannot be undone."""

import platform
import subprocess
import sys

import pytest

SCRIPT = """
import mmap, pathlib
from rawdenoise_gui.memory import release_free_memory, reuse_memory
def get_resident_bytes():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
reuse_memory()
blocks = [b"x" * 10_000_000 for _ in range(6)]
del blocks[:5]
before = get_resident_bytes()
release_free_memory()
print(before - get_resident_bytes())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_release_free_memory_returns_free_blocks_below_a_live_one():
    assert int(subprocess.check_output([sys.executable, "-c", SCRIPT])) > 40_000_000
