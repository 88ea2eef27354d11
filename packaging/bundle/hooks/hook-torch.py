"""Replaces the stock hook, which also takes torch's tests, tools and every module."""

from importlib.util import find_spec
from pathlib import Path

from PyInstaller import isolated
from PyInstaller.utils.hooks import PY_DYLIB_PATTERNS, collect_data_files, collect_dynamic_libs

TEST_MARKERS = ("_test", "backend_with_compiler", "aoti_custom_ops")
LIBRARIES = [*PY_DYLIB_PATTERNS, "*.so.*"]


@isolated.decorate
def list_imported_modules() -> list[str]:
    import sys

    import torch  # noqa: F401

    return [name for name in sys.modules if name.startswith("torch")]


hiddenimports = list_imported_modules()  # its C++ imports some, which static analysis misses
warn_on_missing_hiddenimports = False
module_collection_mode = "pyz+py"  # it reads its own source as it loads
datas = collect_data_files("torch", includes=["bin/torch_shm_manager"])  # it refuses to load without
binaries = [
    (source, directory)
    # CUDA's libraries are in torch's directory on Windows and in `nvidia` on Linux. Many are only loaded by name.
    for package in filter(find_spec, ("torch", "nvidia"))
    for source, directory in collect_dynamic_libs(package, search_patterns=LIBRARIES)
    if "test" not in Path(directory).parts and not any(mark in Path(source).name for mark in TEST_MARKERS)
]
bindepend_symlink_suppression = ["**/torch/lib/*.so*", "**/nvidia/*/lib/*.so*"]  # these look for their siblings
