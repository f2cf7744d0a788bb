import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from xnn_lib.atomic_writes import write_atomically

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
def test_write_atomically_keeps_permissions(mode, tmp_path):
    path = tmp_path / "file"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"new")
    assert get_mode(path) == mode


@posix_only
def test_write_atomically_keeps_temporary_file_private(tmp_path):
    path = tmp_path / "file"
    path.touch(0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"new")
        assert get_mode(temporary_path) == 0o600


def test_write_atomically_updates_modification_time(tmp_path):
    path = tmp_path / "file"
    path.touch()
    os.utime(path, (1e9, 1e9))
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"new")
    assert path.stat().st_mtime > 1e9


def test_write_atomically_lets_one_of_concurrent_threads_create_file(tmp_path):
    path = tmp_path / "file"
    barrier = threading.Barrier(4)

    def write_content(content):
        with write_atomically(path, overwrite=False) as temporary_path:
            temporary_path.write_bytes(content)
            barrier.wait(10)
        return content

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(write_content, bytes([index])) for index in range(4)]
    assert [future.result() for future in futures if not future.exception()] == [path.read_bytes()]
