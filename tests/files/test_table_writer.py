import csv
import datetime
import errno
import zipfile

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from xnn_lib.errors import InputError
from xnn_lib.files.table_writer import write_table

NESTED_TABLE = pd.DataFrame(
    [[np.array([1, 2]), {"k": "é"}, 1], [None, None, 1]], columns=["x", "x", "n"]
)


def read_excel_rows(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return sheet.to_python()[1:]


def test_write_table_escapes_formula_after_any_whitespace(tmp_path):
    texts = [f"{space}=1+1" for space in map(chr, range(0x10000)) if space.isspace()]
    write_table(pd.DataFrame({"text": [*texts, " -1.5"]}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [row["text"] for row in csv.DictReader(file)]
    assert written == [*(f"'{text}" for text in texts), " -1.5"]


@pytest.mark.parametrize("text, has_bom", [("Zürich", True), ("Zurich", False)])
def test_write_table_adds_bom_only_for_non_ascii_text(text, has_bom, tmp_path):
    write_table(pd.DataFrame({"city": [text]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf") == has_bom


def test_write_table_keeps_time_of_day_in_excel(tmp_path):
    timestamp = datetime.datetime(2024, 3, 1, 14, 30)
    row = [timestamp, timestamp.date(), datetime.timedelta(hours=30)]
    write_table(pd.DataFrame([row], columns=["at", "day", "wait"]), tmp_path / "t.xlsx")
    assert read_excel_rows(tmp_path / "t.xlsx") == [row]
    assert b"yyyy-mm-dd hh:mm:ss" in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/styles.xml")


def test_write_table_rejects_cell_too_long_for_excel(tmp_path):
    with pytest.raises(InputError, match="row 2 has 40,000 characters in column 'note'"):
        write_table(pd.DataFrame({"note": ["", "x" * 40_000], "n": 1}), tmp_path / "t.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_write_table_serializes_nested_values_as_json(tmp_path):
    write_table(NESTED_TABLE, tmp_path / "t.csv")
    write_table(NESTED_TABLE, tmp_path / "t.xlsx")
    expected = ["[1, 2]", '{"k": "é"}', 1]
    assert pd.read_csv(tmp_path / "t.csv").iloc[0].tolist() == expected
    assert read_excel_rows(tmp_path / "t.xlsx")[0] == expected


def test_write_table_keeps_list_in_parquet(tmp_path):
    write_table(NESTED_TABLE, tmp_path / "t.parquet")
    assert list(pd.read_parquet(tmp_path / "t.parquet")["x"][0]) == [1, 2]


def test_write_table_deduplicates_names_in_parquet(tmp_path):
    write_table(NESTED_TABLE, tmp_path / "t.parquet")
    assert list(pd.read_parquet(tmp_path / "t.parquet")) == ["x", "x (2)", "n"]


def test_write_table_raises_os_error_on_full_disk(tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "write", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_table(pd.DataFrame({"n": [1]}), tmp_path / "t.xlsx")
    assert list(tmp_path.iterdir()) == []
