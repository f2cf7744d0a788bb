"""Name a category's levels, and match other spellings of a value to its level.

`to_python` copies this module into its file, so it imports only the standard library.
"""

import functools
import numbers
import re
import unicodedata
from collections.abc import Callable
from typing import Any

WHITESPACE = " \t\r\n\u00a0\u202f\u3000\ufeff"
MISSING_LEVELS = ("", "?")  # the missing-value markers of a categorical column
BOOLEAN_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# Applied after `lower`, which handles neither Turkish's two pairs of i nor Greek's final sigma.
LETTER_FOLDS = {"i\u0307": "i", "ı": "i", "ς": "σ"}
MAX_CODE_LENGTH = 2  # a name of up to this length keeps its case


def format_level(value: Any) -> str:
    """Return the canonical name of a category, so that 1, 1.0 and "1" are one level."""
    is_float = not isinstance(value, str | numbers.Integral) and isinstance(value, numbers.Real)
    if is_float and float(value).is_integer():
        return str(int(value))
    text = str(value)
    return text[:-2] if text.endswith(".0") and re.fullmatch(r"-?\d+\.0", text) else text


def fold_case(text: str) -> str:
    """Return `text` in lower case, with the same result for Turkish and Greek as for English."""
    text = text.lower()
    for letter, replacement in LETTER_FOLDS.items():
        text = text.replace(letter, replacement)
    return text


def fold_spelling(name: str) -> str:
    """Return the key that `Yes`, `YES` and `yes.` share. Short codes keep their case."""
    name = unicodedata.normalize("NFC", re.sub(f"[{WHITESPACE}]+", " ", name)).strip(" ")
    name = name.rstrip(". ") or name
    return fold_case(name) if len(name) > MAX_CODE_LENGTH or name.lower() == "no" else name


def get_level_key(name: str, folds_spelling: bool = True) -> str:
    """Return a key that is invariant to type conversion: 007 is 7, 1.50 is 1.5, and yes is 1."""
    name = fold_spelling(name) if folds_spelling else name
    if number := re.fullmatch(r"(-?)0*([0-9]+)(?:(\.[0-9]*[1-9])0*|\.0+)?", name):
        return "".join(number.groups(""))
    return BOOLEAN_WORDS.get(name.lower(), name)


@functools.lru_cache(1024)
def make_level_parser(levels: tuple[str, ...], folds_spelling: bool) -> Callable[[Any], int | None]:
    """Return a function that maps a value to its index in `levels`.

    An unseen value gives `len(levels)`, and a missing value gives None. An exact match takes
    precedence. Of two levels with the same key, the earlier is chosen.
    """
    by_name = {level: index for index, level in enumerate(levels)}
    by_key = {get_level_key(level, folds_spelling): by_name[level] for level in reversed(levels)}

    def parse_level(value: Any) -> int | None:
        name = format_level(value)
        if name in by_name:
            return by_name[name]
        is_missing = folds_spelling and name.strip(WHITESPACE) in MISSING_LEVELS
        return by_key.get(get_level_key(name, folds_spelling), None if is_missing else len(levels))

    return parse_level
