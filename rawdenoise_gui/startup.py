"""Process-wide settings that the programs apply before they import their numerical libraries."""

import os

from rawdenoise_gui.memory import reuse_memory


def prepare_process() -> None:
    """Call it before threads start."""
    reuse_memory()
    # Matrix products are small and run on worker threads, whose cores OpenBLAS's own threads would take to spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
