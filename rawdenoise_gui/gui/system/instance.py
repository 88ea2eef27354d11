"""One window for each user directory: a later launch passes its paths to the running one.

A request is one line of JSON, a list of absolute paths. The reply is an empty line.
"""

import hashlib
import json
import logging
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import ValidationError, convert
from PySide6.QtCore import QObject, QStandardPaths, Signal
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from rawdenoise_gui.errors import UserError
from rawdenoise_gui.paths import get_user_directory

TIMEOUT_SECONDS = 30.0  # for a window that is starting or quitting


class SingleInstance(QObject):
    paths_received = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._lock = FileLock(get_user_directory() / "window.lock", blocking=False)  # the OS releases it on a crash
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._accept_connections)

    def acquire_or_forward(self, paths: Sequence[Path]) -> bool:
        """Return True if this process is to open the window, or False once the running window has taken `paths`.

        Raises UserError if that window does not answer within `TIMEOUT_SECONDS`.
        """
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                self._lock.acquire()
            except Timeout:
                if _send_paths(paths, deadline):
                    return False
                time.sleep(0.1)
                continue
            except OSError as error:  # a read-only user directory holds no session to protect
                logging.getLogger(__name__).warning("Later launches will open their own windows: %s", error)
                return True
            QLocalServer.removeServer(get_server_name())  # left by a crash
            if not self._server.listen(get_server_name()):
                logging.getLogger(__name__).warning("Cannot listen for launches: %s", self._server.errorString())
            return True
        raise UserError(f"RawDenoise is already running, and did not answer within {TIMEOUT_SECONDS:g} s")

    def close(self) -> None:
        self._server.close()
        self._lock.release()

    def _accept_connections(self) -> None:
        while socket := self._server.nextPendingConnection():
            socket.readyRead.connect(lambda socket=socket: self._read_request(socket))
            socket.disconnected.connect(socket.deleteLater)

    def _read_request(self, socket: QLocalSocket) -> None:
        if socket.canReadLine():
            with suppress(ValueError, ValidationError):
                names = convert(json.loads(bytes(socket.readLine().data())), list[str])
                socket.write(b"\n")
                self.paths_received.emit([Path(name) for name in names])
            socket.disconnectFromServer()


def get_server_name() -> str:
    name = "rawdenoise-" + hashlib.sha256(os.fsencode(get_user_directory().resolve())).hexdigest()[:12]
    if sys.platform == "win32":
        return name
    # Not Qt's default, the shared temporary directory, where another user could create the socket first.
    directory = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.RuntimeLocation)
    return str(Path(directory or get_user_directory().resolve(), name))


def _send_paths(paths: Sequence[Path], deadline: float) -> bool:
    socket, timeout_ms = QLocalSocket(), max(round((deadline - time.monotonic()) * 1000), 1)
    socket.connectToServer(get_server_name())
    if not socket.waitForConnected(timeout_ms):
        return False
    socket.write(json.dumps([str(path.absolute()) for path in paths]).encode() + b"\n")
    return socket.waitForReadyRead(timeout_ms)
