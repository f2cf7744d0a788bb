"""Detect a file's format, and read its table without type conversion."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from xnn_lib.errors import InputError, suggest_choice
from xnn_lib.files import decompression
from xnn_lib.files.data_rows import RawTable, extract_data_rows
from xnn_lib.files.delimited import read_delimited
from xnn_lib.files.headers import HEADER_SEARCH_ROWS, find_header_row
from xnn_lib.tables.string_columns import format_cell

INPUT_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".parquet")
XLSX_SIGNATURE = b"PK\3\4"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ARCHIVE_ERRORS = (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_raw_table(
    path: Path, expected_names: Sequence[str], sheet: str | None = None, encoding: str | None = None
) -> RawTable:
    """Read the table in a file. Its header is the first full row with the most `expected_names`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        suffix, data = decompression.decompress_file(path)
        if suffix not in INPUT_SUFFIXES:
            suffixes = ", ".join(INPUT_SUFFIXES)
            raise InputError(f"{path.name} must end in one of {suffixes}. Convert it.")
        if suffix == ".parquet":
            return _read_parquet(data)
        if data.startswith((XLSX_SIGNATURE, XLS_SIGNATURE)) or suffix in (".xlsx", ".xlsm"):
            return _read_excel(data, expected_names, sheet)
        return read_delimited(data, expected_names, encoding)
    except PermissionError:
        raise InputError(f"Cannot access {path.name}. Is it open in another program?") from None
    except (*_ARCHIVE_ERRORS, CalamineError, pa.ArrowException) as error:
        raise InputError(f"{path.name} is damaged, or has the wrong extension: {error}") from None


def _read_excel(data: bytes, expected_names: Sequence[str], sheet_name: str | None) -> RawTable:
    """Read the sheet that is named, or else the visible one with the most `expected_names`."""
    if data.startswith(XLSX_SIGNATURE):
        decompression.check_workbook_size(data)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    if sheet_name and sheet_name not in workbook.sheet_names:
        hint = suggest_choice(sheet_name, workbook.sheet_names)
        raise InputError(f"The workbook has no sheet {sheet_name!r}. {hint}")
    metadata = workbook.sheets_metadata
    visible_names = [sheet.name for sheet in metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = {}
    headers = {}
    for name in [sheet_name] if sheet_name else visible_names:
        sheet = sheets[name] = workbook.get_sheet_by_name(name, load_merged_cells=True)
        if header := find_header_row(sheet.to_python(nrows=HEADER_SEARCH_ROWS), expected_names):
            headers[name] = header
    if not headers:
        raise InputError("The file is empty, or holds no table. Hidden sheets need --sheet.")
    max_count = max(header.expected_name_count for header in headers.values())
    best = [name for name in headers if headers[name].expected_name_count == max_count]
    if len(best) > 1 and (max_count or not expected_names):
        raise InputError(f"The table could be on any sheet of {best}. Choose one with --sheet.")
    name = max(best, key=lambda name: sheets[name].height)
    decompression.check_limit(sheets[name].width, decompression.MAX_COLUMN_COUNT, "columns")
    header_cells, *rows = _fill_merged_cells(sheets[name], headers[name].row_index)
    cells = pd.DataFrame(rows, columns=range(len(header_cells)), dtype=object)
    return extract_data_rows(list(map(format_cell, header_cells)), cells)


def _fill_merged_cells(sheet: CalamineSheet, header_index: int) -> list[list]:
    """Return the rows from the header on, with a merged cell's value in each row that it spans."""
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for (first_row, first_column), (last_row, _) in sorted(sheet.merged_cell_ranges):
        first, last = first_row - top, min(last_row - top, len(rows) - 1)
        column = first_column - left
        if first >= 0 and 0 <= column < len(rows[0]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]
            if first <= header_index == last - 1 and rows[first][column] != "":  # a two-row header
                header_index = last
    return rows[header_index:]


def _read_parquet(data: bytes) -> RawTable:
    file = pq.ParquetFile(io.BytesIO(data), coerce_int96_timestamp_unit="us")
    decompression.check_limit(file.metadata.num_rows, decompression.MAX_ROW_COUNT, "rows")
    decompression.check_limit(file.metadata.num_columns, decompression.MAX_COLUMN_COUNT, "columns")
    cells = file.read().to_pandas(integer_object_nulls=True, maps_as_pydicts="lossy")
    cells = cells.reset_index(drop=cells.index.names == [None])  # a named index becomes a column
    return extract_data_rows(list(map(str, cells.columns)), cells)
