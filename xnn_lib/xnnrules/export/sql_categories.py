"""SQL that maps a value to one of a column's levels, as `make_level_parser` does."""

import re
import unicodedata
from collections import Counter

from xnn_lib.tables import category_levels
from xnn_lib.tables.category_levels import BOOLEAN_WORDS, MISSING_LEVELS, WHITESPACE, get_level_key
from xnn_lib.tables.columns import Column
from xnn_lib.xnnrules.export import sql_syntax as sql

MAX_NESTED_CALLS = 10  # before 3.46, SQLite's parser overflows at a few dozen
_IMPORTED_BOOLEANS = {"y": "true", "t": "true", "n": "false", "f": "false"}  # as DuckDB types them
_TIME_OR_DATE_PATTERN = r"\d+:\d\d.*|\d+[-/. ]\d+[-/. ]\d+.*"


def list_category_steps(column: Column, levels: list[str], value: str, raw: str) -> list[str]:
    """Return the steps to a level. Only `levels` are distinguished from an unseen value."""
    should_fold = column.notation.folds_spelling
    keys = {level: get_level_key(level, should_fold) for level in column.levels}
    listed_keys = list(dict.fromkeys(keys[level] for level in levels))
    text = sql.cast_text(raw)
    # An exact match passes through the later steps as NULL, which costs a database little.
    steps = [f"CASE WHEN {text} NOT IN {sql.quote_list(keys)} THEN {text} END"]
    error = sql.cast_text(sql.format_error(column.name, raw, "an importer may have changed it"))
    cases = [f"WHEN {condition} THEN {error}" for condition in _list_collisions(keys, text)]
    cases.append(f"WHEN {value} IS NULL THEN {text}")
    if should_fold:
        steps += _list_folding_steps(listed_keys, value)
        trimmed = f"TRIM({text}, {sql.quote_text(WHITESPACE)})"
        cases.append(f"WHEN {trimmed} IN {sql.quote_list(MISSING_LEVELS)} THEN NULL")
    if any(re.match(r"-?[0-9]", key) for key in listed_keys):
        steps.append(_normalize_number(value))

    for key in listed_keys:
        first_level = sql.quote_text(next(level for level in keys if keys[level] == key))
        spellings = [key, unicodedata.normalize("NFD", key)] if should_fold else [key]
        cases.append(f"WHEN {value} IN {sql.quote_list(spellings)} THEN {first_level}")
    # Only an importer turns a whole column of such letters as Y and N into booleans.
    has_text = sql.match_any_row(f"{text} NOT IN ('true', 'false')")
    for level in levels:
        if word := _IMPORTED_BOOLEANS.get(level.strip().lower()):
            cases.append(f"WHEN {text} = '{word}' AND NOT {has_text} THEN {sql.quote_text(level)}")
    if any(_is_changed_on_import(level, column.storage == "single") for level in keys):
        cases.append(f"WHEN LTRIM(LOWER({text}), '{sql.DIGITS}-+:.e ') = '' THEN {error}")
    return [*steps, f"CASE {' '.join(cases)} ELSE {text} END"]


def _list_folding_steps(keys: list[str], value: str) -> list[str]:
    """Return the steps of `fold_spelling`. SQLite's LOWER handles only ASCII letters."""
    spellings = [unicodedata.normalize(form, key) for key in keys for form in ("NFC", "NFD")]
    letters = set("".join(spellings))
    capitals = {
        capital: letter
        for letter in sorted(letters)
        for capital in (letter.upper(), letter.title(), "İ", "ẞ")
        if category_levels.fold_case(capital) == letter != capital and not capital.isascii()
    }
    folds = {old: new for old, new in category_levels.LETTER_FOLDS.items() if new in letters}
    pairs = list((capitals | folds).items())

    collapsed = sql.replace_all(value, {" ": " ␣", "␣ ": "", "␣": ""})
    trimmed = f"COALESCE(NULLIF(RTRIM(LTRIM({collapsed}, ' '), '. '), ''), TRIM({collapsed}))"
    steps = [sql.replace_all(value, dict.fromkeys(WHITESPACE[1:], " ")), trimmed]
    is_word = f"LENGTH({value}) > {category_levels.MAX_CODE_LENGTH} OR LOWER({value}) = 'no'"
    for start in range(0, len(pairs) or 1, MAX_NESTED_CALLS):
        folded = sql.replace_all(f"LOWER({value})", dict(pairs[start : start + MAX_NESTED_CALLS]))
        steps.append(sql.format_if(is_word, folded, value))
    return steps


def _normalize_number(value: str) -> str:
    """Complete `get_level_key`: strip a number's outer zeros, and map "yes" to "1"."""
    sign = f"CASE WHEN {value} LIKE '-%' THEN '-' ELSE '' END"
    unsigned = f"SUBSTR({value}, LENGTH({sign}) + 1)"
    fraction = sql.strip_digits(unsigned)
    is_decimal = f"{fraction} LIKE '._%' AND {sql.strip_digits(f'SUBSTR({fraction}, 2)')} = ''"
    is_number = f"{fraction} <> {unsigned} AND ({fraction} = '' OR ({is_decimal}))"
    integer = f"LTRIM({sql.remove_suffix(unsigned, fraction)}, '0')"
    number = f"{sign} || COALESCE(NULLIF({integer}, ''), '0') || RTRIM(RTRIM({fraction}, '0'), '.')"
    cases = " ".join(f"WHEN '{word}' THEN '{digit}'" for word, digit in BOOLEAN_WORDS.items())
    return sql.format_if(is_number, number, f"CASE LOWER({value}) {cases} ELSE {value} END")


def _get_imported_key(level: str, key: str) -> str:
    """Return the key of the number or boolean that an importer may convert `level` to."""
    if word := _IMPORTED_BOOLEANS.get(level.strip().lower()):
        return BOOLEAN_WORDS[word]
    is_number = re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", level)
    return get_level_key(repr(float(level))) if is_number else key


def _list_collisions(keys: dict[str, str], text: str) -> list[str]:
    """Return conditions for a value into which an importer merges two levels, as 1.1 and 1.10."""
    counts = Counter(_get_imported_key(level, key) for level, key in keys.items())
    collisions = [key for key, count in counts.items() if count > 1 and re.match(r"-?\d", key)]
    booleans = {"1": ["true"], "0": ["false"]}
    forms = [form for key in collisions for form in (key, f"{key}.0", *booleans.get(key, []))]
    conditions = [f"{text} IN {sql.quote_list(forms)}"] if forms else []
    return [*conditions, f"{text} IS NULL"] if "" in keys else conditions


def _is_changed_on_import(level: str, is_float32: bool) -> bool:
    """Return whether a database may write `level` in a form that has another key, as 08:00:00."""
    key = get_level_key(level)
    is_inexact = ("." in key and is_float32) or len(re.sub(r"\D", "", key)) > 15
    is_rounded = is_inexact and key[-1].isdigit()
    is_reformatted = _get_imported_key(level, key) != key and not level.strip().isalpha()
    return bool(re.fullmatch(_TIME_OR_DATE_PATTERN, level)) or is_reformatted or is_rounded
