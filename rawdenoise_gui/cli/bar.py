"""A batch's progress bar, drawn on stderr if that is a terminal."""

import sys
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column

from rawdenoise_gui.batch.batch_progress import BatchStatus
from rawdenoise_gui.batch.jobs import Job
from rawdenoise_gui.cli.terminal import escape_control_chars


class BatchBar(Progress):
    def __init__(self, jobs: list[Job]) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=40)),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[remaining]}"),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=sys.stdout.isatty(),  # lines for a piped stdout must not go to the terminal
            disable=not sys.stderr.isatty(),
        )
        self._jobs, self._job_index = jobs, 0
        self._task_id = self.add_task("", total=1, remaining="")

    def show_status(self, status: BatchStatus) -> None:
        if status.fraction > 0.1:  # past the read step, so no longer a prefetch
            self._job_index = max(self._job_index, status.job_index)
        name = escape_control_chars(self._jobs[self._job_index].source.path.name)
        remaining = "" if status.seconds_left is None else f"{timedelta(seconds=round(status.seconds_left))} left"
        description = f"{self._job_index + 1}/{len(self._jobs)} {name}"
        self.update(self._task_id, completed=status.overall, description=description, remaining=remaining)
