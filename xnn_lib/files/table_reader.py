"""Read a file into a DataFrame, and convert each column to the type that its values have."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from xnn_lib.errors import InputError
from xnn_lib.files.data_rows import RawTable
from xnn_lib.files.file_formats import read_raw_table
from xnn_lib.files.headers import find_header
from xnn_lib.tables import format_inference
from xnn_lib.tables.category_levels import MISSING_LEVELS, fold_spelling
from xnn_lib.tables.columns import Column
from xnn_lib.tables.format_inference import STYLES, Notation, ParsedColumn, Style
from xnn_lib.tables.string_columns import TextColumn

MAX_MERGED_TEXT_COUNT = 10_000  # a column with more distinct texts does not hold categories


def read_table(
    path: str | PathLike,
    target: str | None = None,
    *,
    text: Collection[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file, which may be compressed, and infer its column types.

    Args:
        path (str or os.PathLike): The file.
        target (str or None): A column that must be present. The row that names it is the header.
        text (collection of str): Columns to keep as text, even if they look like numbers or dates.
        decimal (str or None): The decimal mark, "." or ",", for numbers that are ambiguous.
        dates (str or None): The order of day and month, "dmy" or "mdy", for ambiguous dates.
        sheet (str or None): The sheet to read, in a workbook with more than one table.
        encoding (str or None): The encoding, such as "cp1250", of a file that is not in UTF-8,
            UTF-16 or Windows-1252.

    Returns:
        pandas.DataFrame: The data rows. `attrs["notes"]` lists the rows that were dropped, and
        `attrs["formats"]` gives each decimal mark or date order that was chosen. A model that is
        fitted to the table saves each column's notation, and parses new rows in the same way.

    Raises:
        InputError: If the file is missing, damaged or over a size limit, a named column or sheet
            is absent, a row has the wrong number of fields, or a value is invalid or ambiguous.

    >>> from xnn_lib import read_table
    >>> from pathlib import Path
    >>> file = Path("prices.csv")
    >>> _ = file.write_text("Export\\nitem;price\\n007;1.250,5\\n010;?\\n", encoding="utf-8")
    >>> read_table(file).to_dict("list")
    {'item': ['007', '010'], 'price': [1250.5, nan]}
    """
    raw_table = read_raw_table(Path(path), [target] if target else [], sheet, encoding)
    headers = list(raw_table.cells.columns)
    new_names = {find_header(target, headers): target} if target else {}
    text_names = [find_header(name, headers) for name in text]
    table = convert_column_types(raw_table, text_names, decimal, dates)
    table.columns = pd.Index([new_names.get(name, name) for name in table.columns])
    table.attrs["notes"] += make_encoding_notes(raw_table, table)
    return table


def convert_column_types(
    raw_table: RawTable,
    text_names: Collection[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    model_columns: Mapping[str, Column] | None = None,
) -> pd.DataFrame:
    """Convert every column to its inferred type; or only `model_columns`, by header, to theirs."""
    if decimal not in (None, *STYLES["number"]):
        raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
    if dates not in (None, *STYLES["date"]):
        raise InputError(f"dates must be 'dmy' or 'mdy'; got {dates!r}.")
    header_counts = Counter(raw_table.cells.columns)
    names = header_counts if model_columns is None else model_columns
    model_columns = model_columns or {}
    converted = {}
    parsed_columns = {}
    for name in names:
        if header_counts[name] > 1:
            raise InputError(f"More than one column is named {name!r}. Rename one, or drop both.")
        values = converted[name] = raw_table.cells[name]
        if values.dtype.kind != "O" or isinstance(values.dtype, pd.CategoricalDtype):
            continue  # Parquet stores its type
        column = TextColumn.from_values(name, values)
        model_column = model_columns.get(name)
        if model_column and model_column.kind == "category":
            converted[name] = _match_levels(column, model_column)
        elif model_column:
            parsed_columns[name] = _parse_model_column(column, model_column)
        elif name not in text_names and (parsed := format_inference.infer_text_format(column)):
            parsed_columns[name] = parsed
        else:
            converted[name] = _merge_spellings(column)

    # A column that fits only one style is evidence of the file's, unless the model expects it.
    file_styles = {
        parsed.best_style
        for name, parsed in parsed_columns.items()
        if len(parsed.values_by_style) == 1
        and not (name in model_columns and model_columns[name].format == parsed.best_style)
    }
    notations = {}
    for name, parsed in parsed_columns.items():
        requested = {"number": decimal, "date": dates}.get(parsed.value_type)
        relevant_styles = file_styles & set(STYLES[parsed.value_type])
        file_style = relevant_styles.pop() if len(relevant_styles) == 1 else None
        values, notation = _resolve_style(
            parsed, requested, file_style, raw_table.delimiter, model_columns.get(name)
        )
        converted[name] = _downcast_to_integers(values)
        if notation != Notation():
            notations[name] = notation.to_attributes()
    table = pd.DataFrame(converted, index=raw_table.cells.index, copy=False)
    formats = {name: entry["format"] for name, entry in notations.items() if entry["format"]}
    table.attrs = {"formats": formats, "notations": notations, "notes": list(raw_table.notes)}
    return table


def make_encoding_notes(raw_table: RawTable, table: pd.DataFrame, min_rows: int = 1) -> list[str]:
    """Return a note with an example of non-ASCII text, if the fallback encoding was used.

    For privacy, only one letter is quoted from a value that is in fewer than `min_rows` rows.
    """
    if not raw_table.is_fallback_encoding:
        return []
    counts = Counter(dict.fromkeys(table.columns, len(table)))
    for _, values in table.select_dtypes(exclude=["number", "datetime", "bool"]).items():
        counts.update(values.value_counts().to_dict())
    note = "The file is not UTF-8, so it was read as Windows-1252"
    for text, count in counts.most_common():
        if letters := [letter for letter in str(text) if not letter.isascii()]:
            example = repr(str(text)[:40]) if count >= min_rows else f"the letter {letters[0]!r}"
            note += f", which gives {example}"
            break
    return [f"{note}. If that is wrong, name its encoding, as in --encoding cp1250."]


def _parse_model_column(column: TextColumn, model_column: Column) -> ParsedColumn:
    spec = model_column.specification
    if model_column.value_type == "number":  # `_resolve_style` handles what these two would reject
        spec |= {"whole": False, "max_grouped": None}
    elif model_column.value_type == "date":
        spec["extra_formats"] += format_inference.infer_date_formats(column.texts)
    return ParsedColumn(column, model_column.value_type, spec).check_consistency()


def _resolve_style(
    parsed: ParsedColumn, requested: Style, file_style: Style, delimiter: str, column: Column | None
) -> tuple[pd.Series, Notation]:
    """Choose the decimal mark or date order. `file_style` never overrides a model's `column`."""
    if column is None:
        return parsed.select_style(requested, file_style or parsed.get_default_style(delimiter))
    model_style = column.format or parsed.get_default_style(delimiter, column.notation.is_integer)
    if requested or model_style is None:
        return parsed.select_style(requested, file_style)
    is_contradicted = file_style not in (None, model_style) and len(parsed.values_by_style) > 1
    return parsed.select_style(None if is_contradicted else model_style, None)


def _downcast_to_integers(values: pd.Series) -> pd.Series:
    is_exact = values.dtype.kind == "f" and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if is_exact and (values == values.round()).all() else values


def _merge_spellings(column: TextColumn) -> pd.Series:
    """Replace each category's spellings with the most frequent. True and false become booleans."""
    texts = column.texts
    is_missing = texts.isin(MISSING_LEVELS).to_numpy(bool)
    if not is_missing.all() and texts[~is_missing].str.lower().isin(["true", "false"]).all():
        booleans = _expand_to_rows(texts.str.lower() == "true", is_missing, column)
        return booleans.astype("boolean" if is_missing.any() else bool)
    if len(texts) <= MAX_MERGED_TEXT_COUNT:
        names = texts.str.normalize("NFC").tolist()
        most_frequent: dict[str, str] = {}
        for index in np.argsort(-np.bincount(column.indices), kind="stable"):
            most_frequent.setdefault(fold_spelling(names[index]), names[index])
        texts = pd.Series([most_frequent[fold_spelling(name)] for name in names])
    return _expand_to_rows(texts.astype("str"), is_missing, column)


def _match_levels(column: TextColumn, model_column: Column) -> pd.Series:
    """Replace any spelling of one of a model's levels with that level."""
    codes = replace(model_column, notation=Notation()).parse_values(column.texts)
    is_level = codes < model_column.other_code
    names = column.texts.astype(object)
    names[is_level] = np.array(model_column.levels, object)[codes[is_level].astype(int)]
    return _expand_to_rows(names.astype("str"), np.isnan(codes), column)


def _expand_to_rows(distinct: pd.Series, is_missing: np.ndarray, column: TextColumn) -> pd.Series:
    return pd.Series(distinct.mask(is_missing).array.take(column.indices))
