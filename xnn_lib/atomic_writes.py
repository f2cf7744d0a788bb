"""Atomic file replacement, and locks between processes."""

import glob
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock


@contextmanager
def write_atomically(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary file that replaces `path`, with its permissions, if the block succeeds.

    It is a sibling of `path`, since on Windows a file keeps the access list of the directory in
    which it was created. Without `overwrite`, an existing `path` raises FileExistsError.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_temporary_files(path)
    temporary_path = path.with_name(f".xnn-{os.getpid()}.{secrets.token_hex(4)}.{path.name}")
    try:
        temporary_path.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        yield temporary_path
        if not overwrite:
            path.touch(exist_ok=False)  # atomic: exactly one of any concurrent writers succeeds
        elif path.exists():
            with suppress(OSError):  # a writer outside the file's group leaves it owner-only
                if (group := path.stat().st_gid) != temporary_path.stat().st_gid:
                    shutil.chown(temporary_path, group=group)
                shutil.copystat(path, temporary_path)  # the mode, and on Linux the access list
                os.utime(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def lock_path(path: Path) -> FileLock:
    """Return a machine-wide lock on a file or directory. The lock file is kept elsewhere."""
    path_digest = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"xnn-{path_digest}.lock"))


def _remove_stale_temporary_files(path: Path) -> None:
    """Remove the temporary files for `path` that killed processes left behind."""
    for candidate in path.parent.glob(f".xnn-[0-9]*.{glob.escape(path.name)}"):
        pid = candidate.name.removeprefix(".xnn-").partition(".")[0]
        if pid.isdigit() and not psutil.pid_exists(int(pid)):
            with suppress(OSError):
                shutil.rmtree(candidate) if candidate.is_dir() else candidate.unlink()
