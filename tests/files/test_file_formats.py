from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from xnn_lib import read_table
from xnn_lib.errors import InputError
from xnn_lib.files import decompression, file_formats


@pytest.fixture(params=["hide", "very_hidden"])
def workbook_path(request, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "table.xlsx") as workbook:
        hidden = workbook.add_worksheet("Old")
        hidden.write_column(0, 0, ["y", 7, 8, 9])
        visible = workbook.add_worksheet("New")
        visible.write_column(0, 0, ["y", 1, 2])
        visible.activate()
        getattr(hidden, request.param)()
    return tmp_path / "table.xlsx"


def test_read_table_skips_hidden_sheet(workbook_path):
    assert read_table(workbook_path, "y")["y"].tolist() == [1, 2]


def test_read_table_reads_hidden_sheet_by_name(workbook_path):
    assert read_table(workbook_path, "y", sheet="Old")["y"].tolist() == [7, 8, 9]


def write_sparse_workbook(path, distant_value):
    """Write a table of two rows, and a formatted cell that makes the sheet span 80M cells."""
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2])
        sheet.write(5000, 16_000, distant_value, workbook.add_format({"bold": True}))
    return path


def test_read_table_ignores_distant_empty_cell(tmp_path):
    assert read_table(write_sparse_workbook(tmp_path / "t.xlsx", None))["x"].tolist() == [1, 2]


def test_read_table_rejects_oversized_sheet_before_loading(tmp_path, monkeypatch):
    monkeypatch.setattr(file_formats, "CalamineWorkbook", None)
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(write_sparse_workbook(tmp_path / "t.xlsx", "text"))


def test_read_table_rejects_oversized_workbook_before_loading(tmp_path, monkeypatch):
    monkeypatch.setattr(file_formats, "CalamineWorkbook", None)
    monkeypatch.setattr(decompression, "MAX_WORKBOOK_BYTES", 5000)
    with pytest.raises(InputError, match="bytes in a workbook"):
        read_table(write_sparse_workbook(tmp_path / "t.xlsx", None))


@pytest.mark.parametrize("store_schema", [False, True])
def test_read_table_keeps_distant_int96_timestamps(store_schema, tmp_path):
    expected = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2020, 1, 1, 8, 15)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pq.write_table(pa.table({"until": expected}), tmp_path / "table.parquet", **options)
    assert read_table(tmp_path / "table.parquet")["until"].tolist() == expected


@pytest.mark.parametrize("columns", [{}, {"y": pa.array([], pa.int64())}, {"y": [None, ""]}])
def test_read_table_rejects_parquet_without_rows(columns, tmp_path):
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    with pytest.raises(InputError, match="no rows"):
        read_table(tmp_path / "table.parquet")
