"""The copy of the book that `xnn init` makes."""

import re
from pathlib import Path

import pytest

from xnn_lib.cli import main
from xnn_lib.publishing import notebooks

LESSON_NAMES = [
    path.stem
    for path in notebooks.list_chapters(Path(__file__).parents[2])
    if path.stem != "welcome"
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("workshop")
    assert main(["init", str(root)]) == 0
    return root


def test_init_creates_exercise_notebook_for_each_lesson(root):
    assert {path.stem for path in (root / "exercises").iterdir()} == set(LESSON_NAMES)


@pytest.mark.parametrize("name", LESSON_NAMES)
def test_init_replaces_solutions_with_placeholders(root, name):
    sources = notebooks.read_tagged_sources(root / "exercises" / f"{name}.ipynb", "solution")
    assert sources == [f"answer_{i} = None  # your turn" for i in (1, 2, 3)]


@pytest.mark.parametrize("name", LESSON_NAMES)
def test_init_replaces_checks_with_calls(root, name):
    sources = notebooks.read_tagged_sources(root / "exercises" / f"{name}.ipynb", "check")
    expected = [f'check_exercise("{name}", {i}, globals())' for i in (1, 2, 3)]
    assert [source.splitlines()[-1] for source in sources] == expected


def test_init_keeps_relative_links_valid(root):
    for path in root.glob("*/*.ipynb"):
        for link in re.findall(r"\]\(([\w./]+\.\w+)[)#]", path.read_text(encoding="utf-8")):
            assert (path.parent / link).exists(), (path.name, link)


def test_init_rejects_existing_book(root, capsys):
    assert main(["init", str(root)]) == 1
    assert "exists" in capsys.readouterr().err


def test_exercise_notebook_runs_without_answers(root, tmp_path):
    output_path = tmp_path / "output.ipynb"
    notebooks.execute(root / "exercises" / "data.ipynb", output_path, {"max_rows": 500})
    assert output_path.read_text(encoding="utf-8").count("Not answered yet") == 3
