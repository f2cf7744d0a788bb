"""The locations of the library, the book and the build outputs."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def get_shipped_book_root() -> Path:
    """Return the parent of this release's `notebooks/` and `book/`, in a checkout or installed."""
    installed_root = PACKAGE_DIRECTORY / "_book"
    return installed_root if installed_root.is_dir() else PACKAGE_DIRECTORY.parent


def find_book_root() -> Path:
    """Return the root of the book that contains the working directory, or else the shipped one."""
    for directory in (Path.cwd(), *Path.cwd().parents):
        if (directory / "_toc.yml").is_file() and (directory / "book" / "results").is_dir():
            return directory
    return get_shipped_book_root()


def get_build_directory() -> Path:
    """Return `_build` in the book, or in the working directory if the book is an installed one."""
    root = find_book_root()
    return (Path.cwd() if root.is_relative_to(PACKAGE_DIRECTORY) else root) / "_build"


@cache
def compute_library_digest() -> str:
    """Hash every file of the library, to invalidate the cached outputs of another version."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.*")):
        if not {"__pycache__", "_book"} & set(path.relative_to(PACKAGE_DIRECTORY).parts):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
