"""One-line error messages for file operations, checks of the output directory, and the log."""

import errno
import logging
import os
import shutil
import stat
from logging.handlers import RotatingFileHandler
from pathlib import Path

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.paths import get_user_directory

_log = logging.getLogger(__name__)
_MIN_FREE_BYTES = 256 * 1024  # less free space counts as a full disk
_DEVICE_ERRNOS = (errno.EIO, errno.ENODEV, errno.ENXIO, errno.ESTALE, errno.ENOTCONN)
_PERMISSION_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)


def get_log_path() -> Path:
    return get_user_directory() / "rawdenoise.log"


def start_log() -> None:
    """Send the app's log to `get_log_path()`, or discard it if that file cannot be opened."""
    handler: logging.Handler
    try:
        get_log_path().parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(get_log_path(), "a", 1_000_000, 1, "utf-8", errors="backslashreplace")
    except OSError:
        handler = logging.NullHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logger = logging.getLogger("rawdenoise_gui")
    for previous in logger.handlers:
        previous.close()
    logger.handlers = [handler]


def format_error(error: Exception, source: Path, output_directory: Path | None = None) -> str:
    """Return the cause as one line, without the name of `source`. Pass `output_directory` for a failed write."""
    if isinstance(error, UserError):
        cause = str(error)
    elif isinstance(error, MemoryError):
        cause = "there is not enough memory: close other programs and try again"
    elif isinstance(error, OSError) and error.errno:
        cause = _format_write_error(error, output_directory) if output_directory else _format_read_error(error, source)
    else:
        _log.error("Unexpected error with %s", source, exc_info=error)
        cause = f"unexpected error ({type(error).__name__}: {error}); the details are in {get_log_path()}"
    return " ".join(cause.splitlines())


def require_regular_file(path: Path) -> None:
    """Raise OSError if `path` is missing, or is a FIFO, socket or device, on which a read could block."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):  # opening a directory fails with its own message
        raise OSError(errno.EINVAL, "not a regular file, but a pipe, socket or device", str(path))


def require_writable(directory: Path) -> None:
    """Raise the OSError that creating `directory` and writing in it would raise, before any work is spent."""
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
    if not os.access(existing, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    require_space(existing)


def require_space(directory: Path, byte_count: int = 0) -> None:
    usage = shutil.disk_usage(directory)
    if usage.total and usage.free < byte_count + _MIN_FREE_BYTES:  # some network drives report no size at all
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _format_read_error(error: OSError, source: Path) -> str:
    if error.errno in _DEVICE_ERRNOS:
        return "cannot be read: the card or drive was removed, or is failing"
    if error.errno == errno.ENOENT:
        return "no such file" if source.parent.is_dir() else "no such file or directory: was its card or drive removed?"
    return f"cannot be read: {str(error.strerror).lower()}"


def _format_write_error(error: OSError, directory: Path) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cause = "the disk is full"
    elif error.errno in _PERMISSION_ERRNOS:
        cause = "the directory is read-only; choose another destination"
    elif error.errno in (errno.ENOENT, *_DEVICE_ERRNOS):
        cause = "the directory is gone; was its card or drive removed?"
    elif error.errno in (errno.ENOTDIR, errno.EEXIST):
        cause = "a file has the directory's name"
    else:
        cause = str(error.strerror).lower()
    return f"cannot save in {directory}: {cause}"
