"""Find a file's header row, and match a user's column name to a header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from xnn_lib.errors import InputError, suggest_choice

HEADER_SEARCH_ROWS = 100
MIN_FILLED_FRACTION = 0.75  # of a header's cells


def normalize_header(name: Any) -> str:
    """Remove case and separators, so that `Total charges` matches `TotalCharges`."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_.\-\ufeff]", "", text) or text


def find_header(name: str, headers: Sequence[str]) -> str:
    """Return the header that equals `name`, or else the only one that does when normalized."""
    if name in headers:
        return name
    matches = {header for header in headers if normalize_header(header) == normalize_header(name)}
    if len(matches) != 1:
        raise InputError(f"The table has no column {name!r}. {suggest_choice(name, headers)}")
    return matches.pop()


@dataclass(order=True)
class HeaderRow:
    """A candidate header. One that is greater, field by field, fits the rows better."""

    row_index: int = field(compare=False)
    expected_name_count: int  # how many of the expected names it has
    has_several_columns: bool
    has_modal_width: bool  # it is as wide as most rows
    modal_row_count: int
    modal_width: int


def find_header_row(rows: list[list], expected_names: Sequence[str]) -> HeaderRow | None:
    """Find the first full row with the most `expected_names`. Return None if all are empty."""
    filled_counts = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled_counts) if count)
    if not widths:
        return None
    width, row_count = widths.most_common(1)[0]
    min_filled_count = min(max(filled_counts), width) * MIN_FILLED_FRACTION - 0.5
    title_count = min(1, width - 1)  # a title fills one cell of a wider table
    is_full = [count >= min_filled_count and count > title_count for count in filled_counts]
    names = set(map(normalize_header, expected_names))
    name_counts = [len(names & set(map(normalize_header, row))) for row in rows]
    best = max(range(len(rows)), key=lambda i: (is_full[i], name_counts[i]))
    return HeaderRow(best, name_counts[best], width > 1, len(rows[best]) == width, row_count, width)
