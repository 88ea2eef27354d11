"""Running numpy work on files, or on the parts of an image, in parallel."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager

from rawdenoise_gui.progress import Progress

MAX_WORKER_COUNT = min(os.process_cpu_count() or 1, 8)


def map_parts[T, R](
    process: Callable[[T], R],
    parts: Collection[T],
    progress: Progress | None = None,
    pool: AbstractContextManager[Executor] | None = None,
) -> list[R]:
    """Return `process(part)` for each of `parts`, in order. Raises `Cancelled` between parts."""
    progress, results = progress or Progress(), []
    progress.report(0)
    with pool or ThreadPoolExecutor(MAX_WORKER_COUNT, "part") as executor:
        futures = [executor.submit(process, part) for part in parts]
        try:
            for future in futures:
                results.append(future.result())
                progress.report(len(results) / len(parts))
        finally:
            for future in futures:
                future.cancel()
    return results
