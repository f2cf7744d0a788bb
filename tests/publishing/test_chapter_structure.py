"""The conventions that the source notebook of every chapter follows."""

import ast
import re
from pathlib import Path

import pytest

from xnn_lib.publishing import notebooks

CHAPTER_PATHS = notebooks.list_chapters(Path(__file__).parents[2])


@pytest.fixture(params=CHAPTER_PATHS, ids=lambda path: path.stem)
def path(request):
    return request.param


def find_loaded_names(path):
    """Return the variables that the code reads, outside the parameter cell."""
    cells = [cell for cell in notebooks.read_cells(path)[1:] if cell["cell_type"] == "code"]
    tree = ast.parse("\n".join("".join(cell["source"]) for cell in cells))
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Load)}


def test_chapter_starts_with_parameter_cell(path):
    assert "parameters" in notebooks.get_tags(notebooks.read_cells(path)[0])


def test_chapter_opens_with_question(path):
    assert "?" in "".join(notebooks.read_cells(path)[1]["source"])


def test_chapter_has_no_stored_outputs(path):
    assert notebooks.read_outputs(path) == []


def test_chapter_documents_every_parameter(path):
    parameters = notebooks.parameters(path)
    assert [name for name, parameter in parameters.items() if not parameter.about] == []


def test_chapter_uses_every_parameter(path):
    assert set(notebooks.parameters(path)) <= find_loaded_names(path)


def test_chapter_calls_match_types(path):
    assert "match_types" in find_loaded_names(path)


def test_chapter_has_no_myst_markup(path):
    assert not re.search(r"\{(cite|figure)", path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "path", [path for path in CHAPTER_PATHS if path.stem != "welcome"], ids=lambda path: path.stem
)
def test_lesson_has_standard_sections(path):
    text = "".join(line for cell in notebooks.read_cells(path) for line in cell["source"])
    sections = ["**Goals.**", "Runs in", "## Recap", "**Limits.**", "Exercise 3."]
    assert [section for section in sections if section not in text] == []
