"""The files that `xnn report` writes."""

import ast
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest

from xnn_lib import load, read_table
from xnn_lib.cli import main
from xnn_lib.errors import InputError
from xnn_lib.publishing.notebooks import execute
from xnn_lib.report import make_report, outputs, pipeline

FILE_NAMES = {"model.py", "model.sql", "model.xnn", "report.html", "report.ipynb"}


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def write_report(patients):
    table = patients[["a", "y"]].head(100)
    return lambda directory, **options: make_report(table, "y", directory, max_rules=1, **options)


def test_report_writes_only_five_files(report_directory, source_path):
    paths = [path for path in source_path.parent.rglob("*") if path.is_file()]
    assert {path.name for path in paths} == {*FILE_NAMES, source_path.name}


def test_files_omit_private_values(report_directory, make_awkward_customers):
    X, _ = make_awkward_customers(900, 0)
    identifiers = X["customer_id"][X["customer_id"].str.contains("[2-9]")]
    incomes = X["income"].dropna().map("{:.2f}".format)
    secrets = ["rare-secret", "note number", *identifiers, *incomes]
    for name, content in read_files(report_directory).items():
        assert [secret for secret in secrets if secret.encode() in content] == [], name


def test_sql_matches_model(report_directory, source_path):
    table = read_table(source_path)
    query = (report_directory / "model.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database)
        actual = pd.read_sql(query, database)["score"]
    expected = load(report_directory / "model.xnn").decision_function(table)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_notebook_reproduces_its_outputs(report_directory):
    notebook = nbformat.read(report_directory / "report.ipynb", as_version=4)
    nbformat.validate(notebook)
    _, parameters, *cells = notebook.cells
    namespace, values = {}, []
    exec(parameters.source, namespace)
    for cell in cells:
        *statements, expression = ast.parse(cell.source).body
        exec(ast.unparse(ast.Module(statements, [])), namespace)
        values.append(eval(ast.unparse(expression), namespace))
    stored = [cell.outputs[0].data for cell in cells]
    assert repr(values[0]) == stored[0]["text/plain"]
    assert values[-2].to_html() == stored[-2]["text/html"]


@pytest.mark.slow
def test_default_notebook_reproduces_its_outputs_in_kernel(source_path, tmp_path_factory):
    """Run the command in a subprocess, where `fast_reports` does not change the defaults."""

    def read_outputs(path):
        cells = nbformat.read(path, as_version=4).cells
        data = [item.data for cell in cells for item in cell.get("outputs", []) if "data" in item]
        return data[0]["text/plain"], data[-2]["text/html"], len(data)

    directory = tmp_path_factory.mktemp("default")
    command = ["report", source_path, "--target", "status", "--out", directory]
    subprocess.run([sys.executable, "-m", "xnn_lib", *command], check=True)
    execute(directory / "report.ipynb", directory / "rerun.ipynb", {})
    assert read_outputs(directory / "rerun.ipynb") == read_outputs(directory / "report.ipynb")


@pytest.mark.parametrize(
    "arguments, message",
    [(["Status"], "--overwrite"), (["Statsu", "--overwrite"], "Did you mean 'Status'")],
)
def test_input_error_keeps_earlier_files(report_directory, source_path, capsys, arguments, message):
    expected = read_files(report_directory)
    command = ["report", str(source_path), "--out", str(report_directory), "--target"]
    assert main([*command, *arguments]) == 1
    assert message in capsys.readouterr().err
    assert read_files(report_directory) == expected


def test_write_failure_keeps_earlier_files(report_directory, write_report, monkeypatch):
    expected = read_files(report_directory)
    monkeypatch.setattr(outputs.nbformat, "writes", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(report_directory, overwrite=True)
    assert read_files(report_directory) == expected


def test_files_get_permissions_of_output_directory(write_report, tmp_path, monkeypatch):
    """On Windows, a file takes its access rights from the directory in which it was created."""
    sources = []
    replace = os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: sources.append(old) or replace(old, new))
    write_report(tmp_path / "out")
    directories = {Path(path).parent for path in sources if str(tmp_path) in str(path)}
    assert directories == {tmp_path / "out"}
    (tmp_path / "reference").touch()
    modes = {path.stat().st_mode for path in (tmp_path / "out").iterdir()}
    assert modes == {(tmp_path / "reference").stat().st_mode}


def test_report_keeps_concurrent_output(write_report, tmp_path, monkeypatch):
    def build_while_other_finishes(analysis):
        (tmp_path / "report.html").write_bytes(b"other")
        return outputs.build_report(analysis)

    monkeypatch.setattr(pipeline, "build_report", build_while_other_finishes)
    with pytest.raises(InputError, match="exists"):
        write_report(tmp_path)
    assert read_files(tmp_path) == {"report.html": b"other"}


def test_report_deletes_temporary_files_of_killed_run(write_report, tmp_path):
    script = """if True:
        import os, pathlib, sys
        from xnn_lib.atomic_writes import write_atomically as write
        with write(pathlib.Path(sys.argv[1], "model.xnn")) as outer, write(outer) as inner:
            outer.touch(), inner.touch(), os._exit(0)
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert len(read_files(tmp_path)) == 2
    write_report(tmp_path)
    assert set(read_files(tmp_path)) == FILE_NAMES


def test_dataframe_gives_same_model_as_file(report_directory, source_path, age_header):
    table = read_table(source_path).set_axis(["same"] * 900)
    actual = make_report(table, "Status", threshold=0.3, by="plan", monotone={age_header: 1}).model
    expected = load(report_directory / "model.xnn")
    pd.testing.assert_frame_equal(actual.rules_, expected.rules_)
    assert actual.get_required_columns() == expected.get_required_columns()
    assert actual.threshold == 0.3


def test_make_report_has_no_side_effects(customers):
    table = customers.head(200).copy()
    expected_style = dict(plt.rcParams)
    make_report(table, "y", max_rules=1)
    assert table.equals(customers.head(200))
    assert dict(plt.rcParams) == expected_style
    assert not plt.get_fignums()


def test_make_report_accepts_integer_names(customers):
    table = customers.assign(y=(customers["y"] == "left").astype(int)).head(400)
    table.columns = range(9)
    model = make_report(table, 8, positive=0, drop=[3], max_rules=5).model
    assert model.positive == 0
    assert "3" not in model.schema_.names
    assert model.score(table, table[8]) > 0.65
