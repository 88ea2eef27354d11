"""scikit-image 0.27 keeps its code in `_skimage2`, which loads modules by name from stub files."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

datas = collect_data_files("_skimage2", includes=["**/*.pyi"])
hiddenimports = [name for part in ("color", "registration", "util") for name in collect_submodules(f"_skimage2.{part}")]
