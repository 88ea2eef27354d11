"""PyInstaller's specification of the bundle. packaging/build runs it."""

import sys
from pathlib import Path

import torch

sys.path.insert(0, SPECPATH)
from libraries import add_python_libraries
from licences import write_licences

HERE = Path(SPECPATH)
ROOT = HERE.parents[1]

# Found only by following imports that the app never reaches. packaging/smoke shows whether that still holds.
UNUSED = [
    *("IPython", "matplotlib", "mypy", "pytest", "_pytest", "hypothesis", "setuptools", "pkg_resources", "pip"),
    *("tkinter", "curses", "readline", "sqlite3", "pydoc_data", "scipy.io", "scipy.cluster", "scipy.odr"),
    *("pygments", "markdown_it"),
    *("fsspec", "jinja2", "networkx", "triton", "torch.onnx", "torch.utils.tensorboard", "torch.utils.benchmark"),
    *("skimage.io", "skimage.data", "skimage.feature", "skimage.filters", "skimage.graph", "skimage.measure"),
    *("skimage.morphology", "skimage.restoration", "skimage.segmentation", "skimage.transform", "skimage.draw"),
    *("PIL.AvifImagePlugin", "PIL._avif", "PIL.ImageTk", "PIL._imagingtk", "PIL.ImageQt"),
    *("PySide6.QtDBus", "PySide6.QtTest", "PySide6.QtUiTools", "PySide6.QtPrintSupport"),
]
if not torch.version.cuda:  # which of these CUDA's operators load is not known, and they are small beside it
    UNUSED += ["sympy", "mpmath", "torch._dynamo", "torch._inductor", "torch.testing._internal.common_utils"]
    UNUSED += [f"torch.distributed.{part}" for part in ("checkpoint", "elastic", "fsdp", "pipelining", "tensor")]

# imagecodecs loads its sixty codecs by name. These are for PNG, TIFF, floating-point DNG and ICC profiles.
CODECS = [f"imagecodecs._{codec}" for codec in ("shared", "shared_cython", "png", "imcd", "deflate", "cms")]

# The libraries that a Linux desktop may lack. It has the rest, and its drivers and themes need its own versions.
SYSTEM_LIBRARIES = [
    *(f"libxcb-{part}.*" for part in ("cursor", "icccm", "image", "keysyms", "render-util", "shape", "util", "xkb")),
    *("libxkbcommon.*", "libxkbcommon-x11.*"),
]

models = [path for kind in ("safetensors", "md", "txt") for path in (ROOT / "models").glob(f"*.{kind}")]
directories = ("models/auxiliary", "resources", "docs", "integrations")
analysis = Analysis(
    [str(HERE / "start_cli.py"), str(HERE / "start_gui.py")],
    pathex=[str(ROOT)],
    datas=[(str(path), "rawdenoise_gui/models") for path in models]
    + [(str(ROOT / name), f"rawdenoise_gui/{name}") for name in directories],
    hiddenimports=CODECS,
    hookspath=[str(HERE / "hooks")],
    excludes=UNUSED,
)
if sys.platform == "linux":
    analysis.exclude_system_libraries(SYSTEM_LIBRARIES)
    analysis.binaries = add_python_libraries(analysis.binaries)
analysis.datas = [entry for entry in analysis.datas if not entry[0].endswith(".qm")]  # the app has no translations

modules = PYZ(analysis.pure)
programs = [
    EXE(
        modules,
        [script for script in analysis.scripts if script[0] != other],
        exclude_binaries=True,
        name=name,
        console=console,
        icon=str(Path(workpath, "icon.png")) if sys.platform == "win32" else None,
    )
    for name, other, console in (("rawdenoise", "start_gui", True), ("rawdenoise-gui", "start_cli", False))
]
COLLECT(*programs, analysis.binaries, analysis.datas, name="RawDenoise")
write_licences([source for _, source, _ in analysis.pure + analysis.binaries], Path(DISTPATH, "RawDenoise/licences"))
