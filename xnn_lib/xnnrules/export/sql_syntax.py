"""Literals and expressions that SQLite, DuckDB and PostgreSQL have in common.

That excludes regular expressions, date functions, and a statement that raises an error. In the
`sql_*` modules, `value`, `raw` and most locals and results are SQL expressions, held as strings.
A column is parsed in steps. Each is an expression of the previous step's result, `value`, and of
the unparsed field, `raw`.
"""

from collections.abc import Iterable, Mapping

SOURCE_TABLE = "xnn_read0"  # the common table expression that holds the unparsed fields
DIGITS = "0246813579"  # shuffled, so that it is not mistaken for a phone or account number


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_list(texts: Iterable[str]) -> str:
    return f"({', '.join(map(quote_text, dict.fromkeys(texts)))})"


def format_number(value: float) -> str:
    """Return a literal. A fraction gets an exponent, or DuckDB would compare it as a DECIMAL."""
    digits = repr(float(value))
    if "e" in digits:
        return digits
    return digits.removesuffix(".0") if value % 1 == 0 else f"{digits}e0"


def cast_text(value: str) -> str:
    return f"CAST({value} AS TEXT)"


def cast_double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def replace_all(value: str, replacements: Mapping[str, str]) -> str:
    for old, new in replacements.items():
        value = f"REPLACE({value}, {quote_text(old)}, {quote_text(new)})"
    return value


def format_if(condition: str, if_true: str, otherwise: str) -> str:
    return f"CASE WHEN {condition} THEN {if_true} ELSE {otherwise} END"


def strip_digits(value: str) -> str:
    """Return `value` without its leading digits."""
    return f"LTRIM({value}, '{DIGITS}')"


def remove_suffix(value: str, suffix: str) -> str:
    return f"SUBSTR({value}, 1, LENGTH({value}) - LENGTH({suffix}))"


def match_any_row(condition: str) -> str:
    """Return whether any row of the table satisfies a `condition` on the unparsed fields."""
    return f"EXISTS (SELECT 1 FROM {SOURCE_TABLE} WHERE {condition})"


def format_error(column_name: str, raw: str, hint: str = "") -> str:
    """Return a numeric expression that stops the query. SQLite fails on the sum, not the cast."""
    subject = f"{column_name} ({hint})" if hint else column_name
    prefix = quote_text(f"Cannot read {subject}: ")
    message = f"{prefix} || COALESCE({cast_text(raw)}, 'NULL')"
    return f"ABS(CAST({message} AS BIGINT) - 9223372036854775807 - 1)"
