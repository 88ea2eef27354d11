"""Standard streams whose write errors do not abort a command: a batch or a training run matters more than its log."""

import errno
import io
import os
import sys
from collections.abc import Buffer, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO

from rawdenoise_gui.cli.terminal import print_stderr


class _ErrorRecordingFile(io.FileIO):
    error: OSError | None = None

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.error = error
            return memoryview(data).nbytes


@contextmanager
def defer_output_errors() -> Iterator[None]:
    """Discard what stdout and stderr cannot take, and then exit with status 1 if stdout lost output.

    A closed pipe, as after `| head`, is no error: its reader chose to stop.
    """
    with ExitStack() as stack:
        stack.enter_context(redirect_stderr(_wrap_stream(sys.stderr, stack)))
        stdout = stack.enter_context(redirect_stdout(_wrap_stream(sys.stdout, stack)))
        try:
            yield
        finally:
            stdout.flush()
            error = getattr(getattr(stdout.buffer, "raw", None), "error", None)
            if error and error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as EINVAL
                print_stderr(f"cannot write to standard output: {error.strerror.lower()}")
                raise SystemExit(1)


def _wrap_stream(stream: TextIO | None, stack: ExitStack) -> TextIO:
    if stream is None:  # the descriptor was closed at start
        return stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # for characters that the encoding lacks
    is_original = stream in (sys.__stdout__, sys.__stderr__)  # False if a caller has redirected it
    if stream.isatty() or not is_original:
        return stream
    file = io.BufferedWriter(_ErrorRecordingFile(stream.fileno(), "w", closefd=False))
    return stack.enter_context(io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True))
