"""The helpers that the chapters import."""

import traceback

import pytest

from xnn_lib import chapters
from xnn_lib.errors import InputError

PARAMETER_CELL = 'name = "a"\nsizes = [1, 2]\nflag = True\nwords = []\nwidths = None'


def test_check_exercise_accepts_correct_answer(capsys):
    chapters.check_exercise("xnntab_concepts", 1, {"answer_1": 0.5})
    assert capsys.readouterr().out == "That is right.\n"


def test_check_exercise_rejects_wrong_answer_without_showing_check():
    with pytest.raises(AssertionError) as error:
        chapters.check_exercise("xnntab_concepts", 1, {"answer_1": 0.7})
    assert "0.01" not in "".join(traceback.format_exception(error.value))


def inject_parameter(name, value):
    """Return a notebook's globals after papermill has injected one parameter."""
    return {"In": ["", PARAMETER_CELL, f"# Parameters\n{name} = {value!r}"], name: value}


@pytest.mark.parametrize(
    "name, value, expected",
    [
        ("sizes", "64,16", [64, 16]),
        ("sizes", 64, [64]),
        ("flag", "false", False),
        ("name", 2020, "2020"),
        ("words", ["a,b"], ["a,b"]),
        ("widths", "8,4", (8, 4)),
    ],
)
def test_match_types_converts_to_default_type(name, value, expected):
    namespace = inject_parameter(name, value)
    chapters.match_types(namespace)
    assert namespace[name] == expected


def test_match_types_rejects_unknown_parameter():
    with pytest.raises(InputError, match="Did you mean 'sizes'"):
        chapters.match_types(inject_parameter("size", 1))


@pytest.fixture
def paragraphs(monkeypatch):
    """The texts that are passed to `say`."""
    texts = []
    monkeypatch.setattr(chapters, "say", texts.append)
    return texts


@pytest.fixture
def csv_path(make_customers, tmp_path):
    """A user's file that has the name of a dataset."""
    X, y, _ = make_customers(100)
    X.assign(status=y).to_csv(tmp_path / "adult.csv", index=False)
    return str(tmp_path / "adult.csv")


def test_load_table_auto_keeps_categories_of_file(csv_path, paragraphs):
    X, _ = chapters.load_table(csv_path, "status", numeric_only="auto")
    assert "plan" in X
    assert paragraphs == []


def test_load_table_auto_drops_categories_of_adult(paragraphs):
    X, _ = chapters.load_table("adult", numeric_only="auto")
    assert X.shape[1] == 6
    assert "race" in paragraphs[0]


def test_load_table_numeric_only_drops_categories(csv_path, paragraphs):
    X, _ = chapters.load_table(csv_path, "status", numeric_only="true")
    assert "plan" not in X
    assert "plan" in paragraphs[0]


def test_xnntab_settings_uses_preset_for_adult():
    assert chapters.xnntab_settings("adult")["labeller"] == "skope"


def test_xnntab_settings_returns_only_changes_for_file(csv_path):
    assert chapters.xnntab_settings(csv_path, widths=8, alpha=None) == {"widths": [8]}
