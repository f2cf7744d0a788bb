"""The failures and the cache of `build_book`, on a minimal book."""

from pathlib import Path

import pytest

from xnn_lib.cli import main
from xnn_lib.publishing import book, notebooks


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The working directory: a book with no chapters, and one page with a broken link."""
    for name in ("notebooks", "book/results", "book/manual"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: book/index\n", encoding="utf-8")
    config = "only_build_toc_files: true\nexecute: {execute_notebooks: 'off'}\n"
    (tmp_path / "_config.yml").write_text(config, encoding="utf-8")
    (tmp_path / "book" / "index.md").write_text("# Title\n[link](nowhere.md)\n", encoding="utf-8")
    monkeypatch.delenv("XNN_DATA_DIR", raising=False)  # each build would hash all its files
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "source, message",
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import warnings; warnings.warn('example')", "UserWarning: example"),
        ("import os; os._exit(1)", "Python was killed"),
        ("1", "nowhere"),
    ],
    ids=["exception", "cell warning", "dead kernel", "Sphinx warning"],
)
def test_book_command_reports_failure(root, write_notebook, source, message, capsys):
    write_notebook(root / "notebooks" / "chapter.ipynb", source)
    assert main(["book"]) == 1
    assert message in capsys.readouterr().err


@pytest.fixture
def rebuild_book(root, write_notebook, monkeypatch):
    """After a first build of chapters a and b, a function that returns those that run again."""
    executed_names = []

    def record_execution(source, output, *_, **__):
        executed_names.append(source.stem)
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(source.read_bytes())

    def run_build(**arguments):
        executed_names.clear()
        book.build_book(arguments)
        return sorted(executed_names)

    monkeypatch.setattr(notebooks, "execute", record_execution)
    monkeypatch.setattr(book, "_render_html", lambda *_: None)
    for name in "ab":
        write_notebook(root / "notebooks" / f"{name}.ipynb")
    assert run_build() == ["a", "b"]
    return run_build


def test_build_skips_unchanged_chapters(rebuild_book):
    assert rebuild_book() == []


def test_build_reruns_only_edited_chapter(rebuild_book, write_notebook):
    write_notebook(Path("notebooks", "b.ipynb"), "2")
    assert rebuild_book() == ["b"]


def test_build_reruns_after_study_record_changes(rebuild_book):
    Path("book", "results", "study.jsonl").write_text("{}", encoding="utf-8")
    assert rebuild_book() == ["a", "b"]


def test_build_reruns_after_device_changes(rebuild_book, monkeypatch):
    monkeypatch.setenv("XNN_DEVICE", "cuda:1")
    assert rebuild_book() == ["a", "b"]


def test_build_reruns_after_library_changes(rebuild_book, monkeypatch):
    monkeypatch.setattr(book, "compute_library_digest", lambda: "another library")
    assert rebuild_book() == ["a", "b"]


def test_build_tracks_content_of_file_argument(rebuild_book):
    for content in ("1", "2"):
        Path("data.csv").write_text(content, encoding="utf-8")
        assert rebuild_book(name="data.csv") == ["a", "b"]
        assert rebuild_book(name="data.csv") == []
