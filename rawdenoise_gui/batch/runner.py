"""The batch queue, shared by the window and the command line.

While one file is denoised, one thread reads the next and another writes the previous, so at most three are in memory.
Decoding a file is serial, so many cores or a GPU outrun one reader. They get several readers, and as many writers.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from rawdenoise_gui.batch.batch_progress import BatchControl, BatchStatus, ProgressTracker
from rawdenoise_gui.batch.jobs import BatchOptions, Job, JobState, Outcome
from rawdenoise_gui.batch.merge_task import MergeTask
from rawdenoise_gui.batch.results import ResultIndex
from rawdenoise_gui.batch.task import Task
from rawdenoise_gui.raw.sidecars import sidecar_cache

GPU_QUEUE_DEPTH, CPU_QUEUE_DEPTH = (min(max((os.process_cpu_count() or 1) // cores, 1), 4) for cores in (4, 8))


def run_batch(
    jobs: Sequence[Job],
    *,
    min_iso: int = 0,
    min_rating: int | None = None,
    dry_run: bool = False,
    control: BatchControl | None = None,
    on_status: Callable[[BatchStatus], object] = lambda status: None,
    on_outcome: Callable[[int, Outcome], object] = lambda index, outcome: None,
) -> list[Outcome]:
    """Return one outcome for each job; a job's failure is not raised. Repeating the jobs resumes or retries.

    The listeners are called on worker threads. `on_outcome` gets every job's index and outcome, in order.
    A dry run decodes and writes nothing: the jobs that would run end as `JobState.PLANNED`.
    """
    control = control or BatchControl()
    tracker = ProgressTracker(len(jobs), control, on_status)
    outcomes: list[Outcome] = []
    options, result_index = BatchOptions(min_iso, min_rating, dry_run), ResultIndex(read_only=dry_run)

    def start_task(index: int) -> tuple[Task, Future[None], Future[None]]:
        task_type = MergeTask if jobs[index].burst else Task
        task = task_type(jobs[index], options, tracker.create_progress(index), result_index)
        planning = readers.submit(task.plan)

        def read_source() -> None:
            planning.result()
            task.read()

        return task, planning, readers.submit(read_source)

    def finish_task(index: int, task: Task, previous_write: Future[None] | None) -> None:
        outcome = task.finish()
        if previous_write:
            previous_write.result()
        outcomes.append(outcome)
        if outcome.state is not JobState.CANCELLED:
            tracker.mark_finished(index)
        on_outcome(index, outcome)

    if not jobs:
        return outcomes
    with (
        ThreadPoolExecutor(GPU_QUEUE_DEPTH, "batch-read", initializer=sidecar_cache.set, initargs=({},)) as readers,
        ThreadPoolExecutor(GPU_QUEUE_DEPTH, "batch-write") as writers,
    ):
        try:
            upcoming, depth = deque([start_task(0)]), CPU_QUEUE_DEPTH
            writing: deque[Future[None]] = deque()
            for index in range(len(jobs)):
                task, planning, reading = upcoming.popleft()
                planning.result()
                task.load_model()  # the first file is being read meanwhile
                reading.result()
                depth = GPU_QUEUE_DEPTH if task.on_gpu else depth
                upcoming += map(start_task, range(index + 1 + len(upcoming), min(index + 1 + depth, len(jobs))))
                task.denoise()
                while len(writing) >= depth:
                    writing.popleft().result()
                writing.append(writers.submit(finish_task, index, task, writing[-1] if writing else None))
            writing[-1].result()
        except BaseException:  # such as Ctrl+C: the threads must stop before they can be joined
            control.cancel()
            raise
    return outcomes
