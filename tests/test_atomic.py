import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from rawdenoise_gui.atomic import atomic_path, remove_stale_files

WRITER = """
import sys
from pathlib import Path
from rawdenoise_gui.atomic import atomic_path
with atomic_path(Path(sys.argv[1])) as partial:
    partial.write_text("half")
    print("writing", flush=True)
    input()
"""


def test_atomic_path_keeps_old_file_after_error(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_path(path) as partial:
        partial.write_text("half")
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_atomic_path_accepts_longest_name(tmp_path):
    path = tmp_path / ("é" * 127)
    with atomic_path(path) as partial:
        partial.write_text("new")
    assert list(tmp_path.iterdir()) == [path]


def test_atomic_path_keeps_file_created_during_write(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(FileExistsError), atomic_path(path, overwrite=False) as partial:
        partial.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_atomic_path_admits_exactly_one_concurrent_writer(tmp_path):
    def write(number):
        with atomic_path(tmp_path / "file", overwrite=False) as partial:
            partial.write_text(str(number))
        return number

    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(write, number) for number in range(6)]
    winners = [str(attempt.result()) for attempt in attempts if not isinstance(attempt.exception(), FileExistsError)]
    assert [path.read_text() for path in tmp_path.iterdir()] == winners


def test_atomic_path_does_not_create_missing_directory(tmp_path):
    with pytest.raises(FileNotFoundError), atomic_path(tmp_path / "gone" / "file"):
        pass
    assert not list(tmp_path.iterdir())


def test_remove_stale_files_keeps_files_of_running_writer(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "file"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        remove_stale_files(tmp_path)
        assert len(list(tmp_path.glob("*.partial"))) == 1
        writer.kill()
    assert list(tmp_path.iterdir())
    remove_stale_files(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
@pytest.mark.parametrize(
    ("source_mode", "same_group", "allowed"), [(0o600, True, 0o600), (0o640, True, 0o640), (0o640, False, 0o600)]
)
def test_atomic_path_restricts_partial_file_before_writing(tmp_path, source_mode, same_group, allowed):
    (reference := tmp_path / "reference").touch()
    source = SimpleNamespace(st_mode=source_mode, st_gid=reference.stat().st_gid + (not same_group))
    with atomic_path(tmp_path / "file", sources=[source]) as partial:
        assert partial.stat().st_mode & 0o777 == allowed & reference.stat().st_mode
