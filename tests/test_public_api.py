"""The API reference: its entries, their docstrings, and the signatures that must not change."""

import ast
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import xnn_lib
from xnn_lib.publishing.notebooks import read_cells

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "book/manual/api.md").read_text(encoding="utf-8")
ENTRIES = re.findall(r":: ([\w.]+)(\(\))?\n(?: +:members: (.*))?", REFERENCE)
DOCUMENTED_NAMES = [
    f"{owner}.{member}".rstrip(".")
    for owner, _, members in ENTRIES
    for member in dict.fromkeys(["", *members.split(", ")])
]
# An entry that ends in "()" is a class whose constructor is not public.
PRIVATE_CONSTRUCTORS = {owner for owner, parentheses, _ in ENTRIES if parentheses}
PINNED_SIGNATURES = dict(
    line.partition(" ")[::2]
    for line in (ROOT / "tests/saved/signatures.txt").read_text(encoding="utf-8").splitlines()
)


def get_parameters(name):
    """Return the public parameters of a documented name, or None if it cannot be called."""
    value = resolve_name(name)
    if not callable(value) or name in PRIVATE_CONSTRUCTORS:
        return None
    parameters = inspect.signature(value).parameters.values()
    return [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]


def format_signature(name):
    parameters = get_parameters(name)
    return "" if parameters is None else str(inspect.Signature(parameters))


def get_section(docstring, title):
    match = re.search(rf"^{title}:\n((?:(?: .*)?\n?)*)", docstring, re.MULTILINE)
    return match[1] if match else ""


def test_documented_signatures_equal_pinned_signatures():
    """A new name or optional parameter is added to signatures.txt. Nothing there is removed."""
    names = {*PINNED_SIGNATURES, *DOCUMENTED_NAMES}
    assert {name: format_signature(name) for name in names} == PINNED_SIGNATURES


def test_reference_lists_every_exported_name():
    assert {f"xnn_lib.{name}" for name in xnn_lib.__all__} <= set(DOCUMENTED_NAMES)


def test_reference_lists_every_name_that_a_chapter_imports():
    imported_names = set()
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        sources = ["".join(c["source"]) for c in read_cells(path) if c["cell_type"] == "code"]
        for node in ast.walk(ast.parse("\n".join(sources))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("xnn_lib"):
                imported_names |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert len(imported_names) > 50
    assert imported_names - set(re.findall(r"xnn_lib[\w.]+", REFERENCE)) == set()


@pytest.mark.parametrize("name", DOCUMENTED_NAMES)
def test_docstring_lists_every_parameter(name):
    docstring = inspect.getdoc(resolve_name(name))
    assert docstring
    headings = re.findall(r"^    (\S[^(:]*)", get_section(docstring, "Args"), re.MULTILINE)
    expected = {parameter.name for parameter in get_parameters(name) or []}
    assert expected - set(re.findall(r"\w+", " ".join(headings))) == set()


@pytest.mark.parametrize(
    "name", [name for name in DOCUMENTED_NAMES if inspect.isroutine(resolve_name(name))]
)
def test_docstring_has_returns_section_if_function_returns_value(name):
    function = resolve_name(name)
    returns_value = inspect.signature(function).return_annotation is not None
    assert bool(get_section(inspect.getdoc(function), "Returns")) == returns_value
