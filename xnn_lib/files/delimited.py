"""Read delimited text, such as CSV and TSV, and detect its encoding and delimiter."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import Any, TextIO

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from xnn_lib.errors import InputError
from xnn_lib.files import decompression
from xnn_lib.files.data_rows import RawTable, extract_data_rows, is_filled
from xnn_lib.files.headers import HEADER_SEARCH_ROWS, find_header_row

DELIMITERS = ",;\t|"
READ_BATCH_ROWS = 50_000
MAX_ROW_LIKE_FRACTION = 0.8  # of the lines of one quoted field; more means an unbalanced quote


def read_delimited(data: bytes, expected_names: Sequence[str], encoding: str | None) -> RawTable:
    if not data:
        raise InputError("The file is empty.")
    line_count = max(data.count(b"\n"), data.count(b"\r"))
    decompression.check_limit(line_count - HEADER_SEARCH_ROWS, decompression.MAX_ROW_COUNT, "rows")
    text, is_fallback_encoding = _decode_text(data, encoding)
    stream = io.TextIOWrapper(io.BytesIO(text.encode("utf-8")), "utf-8")  # normalizes line endings
    del text
    first_lines = list(islice(stream, HEADER_SEARCH_ROWS))
    if first_lines and re.match(r"\s*<(!doctype|html|table|\?xml)", first_lines[0], re.IGNORECASE):
        raise InputError("The file is a web page or XML. Open it, and save it as CSV or .xlsx.")
    delimiter, header, line_offset = _detect_layout(first_lines, expected_names)
    decompression.check_limit(len(header), decompression.MAX_COLUMN_COUNT, "columns")
    cells = _read_cells(stream, line_offset, delimiter, len(header))

    width = max(j + 1 for j, name in enumerate(header) if name.strip())
    if sum(1 for _ in _seek_line(stream, line_offset)) > len(cells):
        short_row_lines = _validate_rows(stream, line_offset, delimiter, width)
    else:  # each row is one line, and only a row whose last cell is empty can be short
        candidates = ~is_filled(cells.iloc[:, width - 1]).to_numpy()
        lines = _seek_line(stream, line_offset) if candidates.any() else ()
        reader = _make_reader(compress(lines, candidates.tolist()), delimiter)
        rows = zip(np.flatnonzero(candidates).tolist(), reader)
        short_row_lines = {i: line_offset + i + 1 for i, fields in rows if len(fields) < width}
    table = extract_data_rows([*header, ""], cells, delimiter, short_row_lines)
    return replace(table, is_fallback_encoding=is_fallback_encoding)


def _decode_text(data: bytes, encoding: str | None) -> tuple[str, bool]:
    """Return the text, and whether it is the fallback Windows-1252, which accepts most bytes."""
    detected = ""
    if encoding:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeDecodeError) as error:
            raise InputError(f"The file cannot be read as {encoding!r}: {error}.") from None
    else:
        result = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
        text = result.unicode_markup or ""
        detected = result.original_encoding or "utf-8"
        if result.contains_replacement_characters or not detected.startswith(("utf", "cp1252")):
            hint = "Save it as UTF-8, or name its encoding, as in --encoding cp1250."
            raise InputError(f"The file is not text in UTF-8, UTF-16 or Windows-1252. {hint}")
    return text.removeprefix("\ufeff").replace("\0", ""), detected == "cp1252"


def _detect_layout(lines: list[str], expected_names: Sequence[str]) -> tuple[str, list[str], int]:
    """Return the delimiter, the header's fields, and the index of the line after the header."""
    candidates = {}
    for delimiter in DELIMITERS:
        if header_row := find_header_row(list(_make_reader(lines, delimiter)), expected_names):
            candidates[delimiter] = header_row
    if not candidates:
        raise InputError("The file is empty, or holds no table.")
    delimiter = max(candidates, key=candidates.__getitem__)
    reader = _make_reader(lines, delimiter)
    header = next(islice(reader, candidates[delimiter].row_index, None))
    return delimiter, header, reader.line_num


def _make_reader(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _seek_line(stream: TextIO, line_index: int) -> TextIO:
    stream.seek(0)
    next(islice(stream, line_index, line_index), None)
    return stream


def _read_cells(stream: TextIO, line_offset: int, delimiter: str, width: int) -> pd.DataFrame:
    """Read every cell as text. An extra column allows a trailing delimiter, and must be empty."""
    layout = {"sep": delimiter, "names": range(width + 1), "skipinitialspace": True}
    verbatim = {"dtype": "string[pyarrow]", "na_filter": False, "skip_blank_lines": False}
    _seek_line(stream, line_offset)
    try:
        with pd.read_csv(stream, chunksize=READ_BATCH_ROWS, **layout, **verbatim) as batches:
            cells = pd.concat(batches)
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        cause = re.sub(r"line (\d+)", lambda match: f"line {int(match[1]) + line_offset}", cause)
        if match := re.fullmatch(r"EOF inside string starting at row (\d+)", cause):
            cause = f"a quote on line {int(match[1]) + line_offset + 1} is never closed"
        raise InputError(f"The rows do not fit the header: {cause}. Check the quotes.") from None
    is_too_long = is_filled(cells.iloc[:, -1]).to_numpy()
    if not isinstance(cells.index, pd.RangeIndex) or is_too_long.any():
        row_number = is_too_long.argmax() + 1
        hint = f"Put quotes around any value that contains {delimiter!r}, or name every column."
        raise InputError(f"Data row {row_number} has more fields than the header. {hint}")
    return cells


def _validate_rows(stream: TextIO, line_offset: int, delimiter: str, width: int) -> dict[int, int]:
    """Return each short row's line number. Raise InputError if unbalanced quotes merge rows."""
    reader = _make_reader(_seek_line(stream, line_offset), delimiter)
    separator = re.compile(f"{re.escape(delimiter)}(?! )")  # in prose, a space follows a comma
    short_row_lines = {}
    first_line = line_offset + 1
    for index, fields in enumerate(reader):
        last_line = line_offset + reader.line_num
        if last_line > first_line and width > 1:
            lines = delimiter.join(field.strip(" ") for field in fields).split("\n")
            is_row_like = [len(separator.findall(line)) >= width - 1 for line in lines]
            if np.mean(is_row_like) > MAX_ROW_LIKE_FRACTION:
                raise InputError(
                    f"A quote on line {first_line} is closed only on line {last_line}, so the rows "
                    "between would be read as one cell. Remove it, or double it."
                )
        if len(fields) < width:
            short_row_lines[index] = first_line
        first_line = last_line + 1
    return short_row_lines
