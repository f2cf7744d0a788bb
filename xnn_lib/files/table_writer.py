"""Write a table as CSV, TSV, Excel or Parquet, so that no text becomes a spreadsheet formula."""

import datetime
import json
import os
from collections.abc import Collection
from decimal import Decimal
from itertools import count
from numbers import Number
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from xnn_lib.atomic_writes import write_atomically
from xnn_lib.errors import InputError
from xnn_lib.tables.string_columns import format_cell

OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
MAX_EXCEL_ROWS = 1_048_575  # under the header
MAX_EXCEL_CELL_LENGTH = 32_767
MAX_EXCEL_DIGITS = 15
_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta)
# Every character that \s matches. For \s itself, pandas uses a much slower regex engine.
_WHITESPACE = "\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_FORMULA_START = f"[{_WHITESPACE}]*[-=+@]"
_SIGNED_NUMBER = f"[{_WHITESPACE}]*[-+][0-9.,%{_WHITESPACE}]*([eE][-+]?[0-9]+)?"
_JSON_ENCODER = json.JSONEncoder(
    ensure_ascii=False,
    default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
)


def check_writable(path: Path, row_count: int = 0) -> None:
    """Raise InputError unless the suffix of `path` is a format that can hold `row_count` rows."""
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        suffixes = ", ".join(OUTPUT_SUFFIXES)
        raise InputError(f"The output must end in one of {suffixes}; got {path.name}.")
    if path.suffix.lower() == ".xlsx" and row_count > MAX_EXCEL_ROWS:
        limit = f"{MAX_EXCEL_ROWS:,} rows"
        raise InputError(f"Excel holds at most {limit}; got {row_count:,}. Use .csv or .parquet.")


def write_table(
    table: pd.DataFrame, path: Path, overwrite: bool = True, numeric_names: Collection[str] = ()
) -> None:
    """Write `table` atomically. `numeric_names` are text columns of quantities, not of codes."""
    check_writable(path, len(table))
    suffix = path.suffix.lower()
    with write_atomically(path, overwrite) as temporary_path:
        if suffix == ".xlsx":
            # XlsxWriter buffers rows on disk. After a SIGKILL, `write_atomically` deletes a stale
            # directory that is named like its temporary file.
            prefix = f".xnn-{os.getpid()}."
            with TemporaryDirectory(temporary_path.name, prefix, path.parent) as directory:
                _write_excel(table, temporary_path, directory, numeric_names)
        elif suffix == ".parquet":
            columns = [_unify_cell_types(values) for _, values in table.items()]
            frame = pd.DataFrame(dict(zip(_deduplicate_names(table.columns), columns)))
            frame.to_parquet(temporary_path, index=False)
        else:
            _write_delimited(table, temporary_path, "," if suffix == ".csv" else "\t")


def _deduplicate_names(names: pd.Index) -> list[str]:
    """Rename a second "note" to "note (2)", since Parquet requires distinct column names."""
    unique_names: list[str] = []
    for name in names:
        numbered = (f"{name} ({number})" for number in count(2))
        unused = (new for new in numbered if new not in unique_names and new not in names)
        unique_names.append(next(unused) if name in unique_names else name)
    return unique_names


def _unify_cell_types(values: pd.Series) -> pd.Series:
    """Convert a column of mixed types, as from Excel, to text. An empty string becomes missing."""
    if values.dtype != object:
        return values
    values = values.mask(values.map(lambda cell: isinstance(cell, str) and not cell))
    is_mixed = values.dropna().map(type).nunique() > 1
    return values.map(_serialize_cell, na_action="ignore") if is_mixed else values


def _serialize_cell(cell: Any) -> str:
    """Convert a cell to text. A list or a struct from Parquet becomes JSON."""
    is_nested = isinstance(cell, np.ndarray | list | dict)
    return _JSON_ENCODER.encode(cell) if is_nested else format_cell(cell)


def _write_delimited(table: pd.DataFrame, path: Path, delimiter: str) -> None:
    names = _escape_formulas(table.columns.to_series()).tolist()
    columns = [pa.array(_escape_formulas(values)) for _, values in table.items()]
    text_arrays = [array for array in [pa.array(names), *columns] if "string" in str(array.type)]
    with path.open("wb") as file:
        if not all(pc.all(pc.string_is_ascii(array), min_count=0).as_py() for array in text_arrays):
            file.write("\ufeff".encode())  # without a BOM, Excel assumes the local code page
        options = pyarrow.csv.WriteOptions(delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table(columns, names), file, options)


def _escape_formulas(values: pd.Series) -> pd.Series:
    """Prefix an apostrophe to text that starts like a formula, unless it is a signed number."""
    if values.dtype.kind not in "Om":
        return values
    if not isinstance(values.dtype, pd.StringDtype):
        values = values.astype(object).map(_serialize_cell, na_action="ignore")
    texts = values.astype("string[pyarrow]")
    is_formula = texts.str.match(_FORMULA_START).to_numpy(bool, na_value=False, copy=True)
    is_formula[is_formula] = ~texts[is_formula].str.fullmatch(_SIGNED_NUMBER).to_numpy(bool)
    return texts.mask(is_formula, "'" + texts) if is_formula.any() else texts


def _write_excel(
    table: pd.DataFrame, path: Path, buffer_directory: str, numeric_names: Collection[str]
) -> None:
    options = dict.fromkeys(["constant_memory", "remove_timezone", "nan_inf_to_errors"], True)
    columns = [_to_excel_column(values, name in numeric_names) for name, values in table.items()]
    workbook = xlsxwriter.Workbook(str(path), {"tmpdir": buffer_directory, **options})
    sheet = workbook.add_worksheet()
    sheet.add_write_handler(str, _write_literal_string)
    formats = [workbook.add_format({"num_format": _choose_time_format(cells)}) for cells in columns]
    with sheet.row_data_fh:  # `with workbook` would compress every row after an interrupt
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, table.columns)
        for i, row in enumerate(zip(*columns), start=1):
            for j, cell in enumerate(row):
                sheet.write(i, j, cell, formats[j] if isinstance(cell, _TEMPORAL_TYPES) else None)
        try:
            workbook.close()
        except FileCreateError as error:  # it wraps the OSError of a full disk
            raise error.args[0] from None


def _write_literal_string(sheet: Any, row: int, column: int, text: str, *cell_format: Any) -> int:
    """Replace XlsxWriter's default handler, which converts some strings to formulas or URLs."""
    return sheet.write_string(row, column, text, *cell_format) if text else 0


def _choose_time_format(cells: list) -> str:
    values = [cell for cell in cells if isinstance(cell, _TEMPORAL_TYPES)]
    if not any(isinstance(value, datetime.date) for value in values):
        return "[h]:mm:ss" if values else "General"
    times = (value.time() for value in values if isinstance(value, datetime.datetime))
    has_time = any(time != datetime.time.min for time in times)
    return "yyyy-mm-dd hh:mm:ss" if has_time else "yyyy-mm-dd"


def _to_excel_column(values: pd.Series, is_numeric: bool) -> list:
    """Return the cells. Text becomes numbers only if Excel shows each as typed: not 007 or 1.10."""
    if isinstance(values.dtype, pd.StringDtype):
        texts = values.dropna().loc[lambda present: present != ""]
        quantity_pattern = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"
        lossless_pattern = r"-?(0|[1-9][0-9]{0,10})(\.[0-9]*[1-9])?"
        is_number = texts.str.fullmatch(quantity_pattern if is_numeric else lossless_pattern)
        if (is_number & (texts.str.len() <= MAX_EXCEL_DIGITS)).all():
            values = texts.astype(float).reindex(values.index)
    if values.dtype == "float32":  # 0.2, not 0.20000000298
        values = values.astype(str).astype(float)
    cells = list(map(_to_excel_cell, values.astype(object).where(values.notna(), None)))
    for row_number, cell in enumerate(cells, start=1):
        if isinstance(cell, str) and len(cell) > MAX_EXCEL_CELL_LENGTH:
            raise InputError(
                f"Data row {row_number} has {len(cell):,} characters in column {values.name!r}, "
                f"and an Excel cell holds at most {MAX_EXCEL_CELL_LENGTH:,}. Use .csv or .parquet."
            )
    return cells


def _to_excel_cell(cell: Any) -> Any:
    """Convert a value that Excel cannot hold to text."""
    is_too_long = isinstance(cell, int | Decimal) and abs(float(cell)) >= 10**MAX_EXCEL_DIGITS
    if is_too_long or (isinstance(cell, datetime.date) and cell.year < 1900):
        return str(cell)
    is_supported = cell is None or isinstance(cell, (str, Number, *_TEMPORAL_TYPES))
    return cell if is_supported else _serialize_cell(cell)
