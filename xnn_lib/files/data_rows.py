"""Drop the rows that are not data: blanks, repeated headers, units, totals and footnotes."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.files.totals import find_total_rows
from xnn_lib.tables.string_columns import format_cell
from xnn_lib.tables.value_parsing import MISSING_VALUE_MARKERS

MAX_DESCRIPTION_ROWS = 3  # of units or questions, under the header
MAX_FOOTNOTE_ROWS = 50
SAMPLE_ROWS = 200  # data rows with which those are compared
_BLANKS = {"", "-", "–", "—"}
_NUMBER_OR_DATE = re.compile(r"\W*\d[\W\d]*([et][\W\d]+z?)?|\W?inf(inity)?")
_FOOTNOTE = re.compile(
    r"[*†©(\[`].*|(notes?|sources?|footnotes?|quelle)\b.*|.*:( .*)?|(\S+ ){3}.*", re.IGNORECASE
)


@dataclass(frozen=True)
class RawTable:
    """The data rows of a file, before type conversion."""

    cells: pd.DataFrame  # text from a CSV file; the stored values from Excel and Parquet
    delimiter: str = ""
    notes: tuple[str, ...] = ()  # for the user, about the rows that were dropped
    is_fallback_encoding: bool = False  # it was not UTF-8, so it was decoded as Windows-1252


def extract_data_rows(
    header: list[str], cells: pd.DataFrame, delimiter: str = "", short_row_lines: dict | None = None
) -> RawTable:
    """Name the columns, and drop the unnamed empty ones and the rows that are not data.

    `short_row_lines` maps the index of each row with too few fields to its line number; such a
    data row raises InputError. Two columns may share a name.
    """
    filled_mask = cells.apply(is_filled, result_type="expand").astype(bool).to_numpy()
    names = [unicodedata.normalize("NFC", name).strip() for name in header]
    columns = [j for j, name in enumerate(names) if name or filled_mask[:, j].any()]
    table = cells.iloc[:, columns].set_axis([names[j] or f"Unnamed: {j}" for j in columns], axis=1)

    notes = []
    is_header = _find_repeated_headers(table, [header[j] for j in columns])
    if is_header.any():
        notes.append(f"{is_header.sum():,} row(s) repeat the header, and were dropped.")
    rows = np.flatnonzero(filled_mask.any(axis=1) & ~is_header)
    if not len(rows):
        raise InputError("The file has a header but no rows.")
    is_short = np.isin(np.arange(len(table)), list(short_row_lines or {}))
    is_sparse = is_short | ~filled_mask[:, columns[1:]].any(axis=1)
    if len(columns) > 1 and (footnote_count := _count_footnotes(table.iloc[:, 0], rows, is_sparse)):
        rows = rows[:-footnote_count]
        notes.append(f"{footnote_count} line(s) of notes under the table were dropped.")
    if count := _count_description_rows(table.iloc[rows[:SAMPLE_ROWS]]):
        rows = rows[count:]
        notes.append(f"{count} row(s) of units or descriptions under the header were dropped.")
    if len(totals := find_total_rows(table, rows)):
        rows = rows[~np.isin(rows, totals)]
        example = f"The first is row {totals[0] + 1:,} under the header."
        notes.append(f"{len(totals):,} row(s) hold totals or averages, and were dropped. {example}")
    if short_row_lines and len(short_rows := rows[is_short[rows]]):
        raise InputError(
            f"Line {short_row_lines[short_rows[0]]} has fewer fields than the header, so its "
            f"values may be in the wrong columns. Add a {delimiter!r} for each empty cell. "
            f"Short lines: {len(short_rows):,}."
        )
    table = table if len(rows) == len(table) else table.iloc[rows]
    return RawTable(table.reset_index(drop=True), delimiter, tuple(notes))


def is_filled(column: pd.Series) -> pd.Series:
    is_text = column.dtype.kind == "O"
    return _convert_to_text(column).str.strip().fillna("") != "" if is_text else column.notna()


def _convert_to_text(column: pd.Series) -> pd.Series:
    texts = column.map(format_cell, na_action="ignore") if column.dtype == object else column
    return texts.astype("string")


def _normalize_cells(column: pd.Series) -> list[str]:
    return [format_cell(cell).strip().lower() for cell in column.tolist()]


def _find_repeated_headers(table: pd.DataFrame, header: list[str]) -> np.ndarray:
    """Mark the rows that equal `header`, as in concatenated files. With one column, none does."""
    is_header = np.full(len(table), len(header) > 1)
    for name, (_, values) in zip(header, table.items()):
        texts = _convert_to_text(values[is_header]).str.removeprefix("\ufeff")
        is_header[is_header] = (texts == name).to_numpy(bool, na_value=False)
    return is_header


def _count_description_rows(sample: pd.DataFrame) -> int:
    """Count the first rows that have no number above any numeric column, and no other data."""
    columns = [_normalize_cells(values) for _, values in sample.items()]
    for count in range(min(MAX_DESCRIPTION_ROWS, len(sample) - 1), 0, -1):
        rows = zip(*(column[:count] for column in columns))
        if all(_is_description_row(row, [column[count:] for column in columns]) for row in rows):
            return count
    return 0


def _is_description_row(row: tuple[str, ...], columns_below: list[list[str]]) -> bool:
    numeric_headings = []  # its cells above numeric columns
    is_repeated = []  # for each non-blank cell above a text column, whether that column has it too
    for cell, column in zip(row, columns_below):
        if _is_numeric_column(column):
            if _NUMBER_OR_DATE.fullmatch(cell) or cell in set(MISSING_VALUE_MARKERS) - _BLANKS:
                return False
            numeric_headings.append(cell)
        elif cell not in _BLANKS:
            is_repeated.append(cell in column)
    if not numeric_headings or any(is_repeated):
        return False
    # Text above only one numeric column could be a typing error in a data row.
    text_count = sum(cell not in _BLANKS for cell in numeric_headings)
    is_survey_row = all(cell.endswith(("?", "}")) for cell in row if cell)  # questions, or JSON
    return not is_repeated or text_count > 1 or is_survey_row


def _is_numeric_column(texts: list[str]) -> bool:
    present = [text for text in texts if text not in MISSING_VALUE_MARKERS]
    return bool(present) and all(map(_NUMBER_OR_DATE.fullmatch, present))


def _count_footnotes(first_column: pd.Series, rows: np.ndarray, is_sparse: np.ndarray) -> int:
    """Count the last of `rows` that have words in the first column, and are unlike data rows."""
    footnotes: list[str] = []
    for row in reversed(rows[1:][-MAX_FOOTNOTE_ROWS:]):
        text = format_cell(first_column.iloc[row]).strip()
        is_value = text.lower() in MISSING_VALUE_MARKERS or _NUMBER_OR_DATE.fullmatch(text)
        if is_value or not is_sparse[row]:
            break
        footnotes.append(text)
    if not (count := len(footnotes)):
        return 0
    data = _normalize_cells(first_column.iloc[rows[:-count][-SAMPLE_ROWS:]])
    is_after_blank_row = rows[-count] > rows[-count - 1] + 1
    is_prose = any(map(_FOOTNOTE.fullmatch, footnotes)) and not any(map(_FOOTNOTE.fullmatch, data))
    return count if is_after_blank_row or is_prose or _is_numeric_column(data) else 0
