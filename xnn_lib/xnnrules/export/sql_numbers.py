"""SQL that parses a number or a duration under a column's specification, or stops the query."""

from xnn_lib.tables import value_parsing
from xnn_lib.tables.category_levels import WHITESPACE
from xnn_lib.tables.columns import Column
from xnn_lib.xnnrules.export import sql_syntax as sql

# Between the steps, these placeholders stand for the unit and for a thousands separator.
UNIT = "¤"
GROUP = "␣"
_GROUPING_PATTERNS = (f"___{GROUP}" * 4 + "___", f"__{GROUP}" * 5 + "___")  # Western and Indian
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv")
_MAX_FINITE = "1.7e308"


def clean_text(raw: str) -> str:
    """Return the trimmed lower-case text of a number, a duration or a date; NULL if missing."""
    text = f"LOWER(TRIM({sql.cast_text(raw)}, {sql.quote_text(WHITESPACE)}))"
    words = (*value_parsing.MISSING_VALUE_MARKERS, *_SPREADSHEET_ERRORS)
    markers = [word for word in words if word.strip(value_parsing.MISSING_PUNCTUATION)]
    is_present = f"LTRIM({text}, '{value_parsing.MISSING_PUNCTUATION}') <> ''"
    return f"CASE WHEN {is_present} AND {text} NOT IN {sql.quote_list(markers)} THEN {text} END"


def list_number_steps(column: Column, value: str, raw: str) -> list[str]:
    """Return the steps of `parse_number`. A step that finds an invalid text leaves "?" in it.

    An unformatted value passes through the steps as NULL, which costs little, until the last.
    """
    specification = column.specification
    unit = specification["unit"]
    decimal_mark = specification["decimal"]
    max_without_unit = specification["max_without_unit"]
    max_grouped = specification["max_grouped"]
    text = sql.cast_text(raw)
    # An unformatted value is only digits, with a point where that is unambiguous.
    remainders = "('', '.')" if decimal_mark == "." and not specification["whole"] else "('')"
    is_digits = f"TRIM({text}, '{sql.DIGITS}') IN {remainders} AND {text} NOT IN ('', '.')"
    is_unformatted = f"{is_digits} AND LENGTH({text}) < 20" if max_without_unit is None else "1 = 0"

    def mark_unit() -> str:
        replacements = {"\u00a0": " ", "\u202f": " ", "−": "-", UNIT: "?", GROUP: "?"}
        for spelling in value_parsing.list_unit_spellings(unit):
            replacements |= {spelling: UNIT, spelling.replace("m2", "m²"): UNIT}
        marked = sql.replace_all(value, replacements)
        return f"CASE {value} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {marked} END"

    def normalize_sign() -> str:
        """Put the sign first and drop the unit. A per cent sign becomes an exponent."""
        digits = f"TRIM({value}, ' ()+-{UNIT}')"
        template = sql.replace_all(f"REPLACE({value}, {digits}, '#')", {" ": "", UNIT: ""})
        cases = " ".join(f"WHEN '{key}' THEN '{sign}'" for key, sign in value_parsing.SIGNS.items())
        signed = f"CASE {template} {cases} WHEN '-' THEN '0' ELSE '?' END || {digits}"
        if unit == "%":
            signed += f" || CASE WHEN {value} LIKE '%{UNIT}%' THEN 'e-2' ELSE '' END"
        return sql.format_if(f"{value} LIKE '%{UNIT}%{UNIT}%'", "'?'", signed)

    def mark_groups() -> str:
        marks = dict.fromkeys(value_parsing.THOUSANDS_MARKS, GROUP)
        if decimal_mark == ".":
            return sql.replace_all(value, marks | {",": GROUP})
        # A database writes a typed number with a point, so a point alone proves nothing.
        lowered = f"LOWER(TRIM({text}))"
        has_symbol = f"LTRIM({lowered}, '{sql.DIGITS}.e+-') <> '' AND {lowered} <> 'nan'"
        is_formatted = f"(({has_symbol}) OR {lowered} LIKE '%.%.%')"  # as no database writes it
        is_text = f"{is_formatted} OR {sql.match_any_row(is_formatted)}"
        cases = f"WHEN {is_text} THEN {sql.replace_all(value, marks | {'.': GROUP, ',': '.'})}"
        if (max_grouped or 1000) >= 1000:  # a point that is no thousands separator proves a type
            is_zero = f"LTRIM({text}, '-0.') = ''"  # an importer also converts "0" to 0.0
            proof = f"{text} LIKE '%.%' AND NOT {is_zero} AND NOT {_has_ambiguous_point(text)}"
            is_typed = sql.match_any_row(proof)
            cases += f" WHEN {_has_ambiguous_point(value)} AND NOT {is_typed} THEN '?'"
        return f"CASE {cases} ELSE {value} END"

    def convert_value() -> str:
        magnitude = f"ABS({sql.cast_double(value)})"
        violations = [f"NOT ({_is_float_literal(value)})", f"{magnitude} > {_MAX_FINITE}"]
        if max_without_unit is not None:
            is_too_large = f"{magnitude} > {sql.format_number(max_without_unit)}"
            violations.append(f"REPLACE({text}, '%', '') = {text} AND {is_too_large}")
        if max_grouped is not None:
            separator = "," if decimal_mark == "." else "."
            is_grouped = f"{text} LIKE '%{separator}%' AND {value} NOT LIKE '%.%'"
            violations.append(f"{is_grouped} AND {magnitude} > {sql.format_number(max_grouped)}")
        if specification["whole"]:
            violations.append(f"{_has_ambiguous_point(value)} AND {value} LIKE '%.___'")
        cases = [f"WHEN {test} THEN {sql.format_error(column.name, raw)}" for test in violations]
        number = _cast_exactly(column, value, raw)
        skipped = f"CASE WHEN {is_unformatted} THEN {_cast_exactly(column, text, raw)} END"
        return f"CASE WHEN {value} IS NULL THEN {skipped} {' '.join(cases)} ELSE {number} END"

    cleaned = sql.format_if(is_unformatted, "NULL", clean_text(raw))
    steps = [cleaned, mark_unit(), normalize_sign(), mark_groups(), _remove_groups(value)]
    return [*steps, convert_value()]


def list_duration_steps(column: Column, value: str, raw: str) -> list[str]:
    """Return the steps of `parse_duration`, without AM and PM.

    They rewrite a text as "D days H:MM:SS", then as "D|H:MM:SS", and convert that to seconds.
    """
    suffix = f"CASE WHEN {value} LIKE '%:%:%' THEN '' WHEN {value} LIKE '%:%' THEN ':00' "
    suffix += f"WHEN {value} LIKE '% day%' THEN ' 0:00:00' ELSE '' END"
    has_no_days = f"{value} LIKE '%:%' AND {value} NOT LIKE '% day%'"
    padded = f"CASE WHEN {has_no_days} THEN '0 days ' ELSE '' END || {value} || {suffix}"
    separators = [f" day{ending}" for ending in ("s, ", "s +", "s ", ", ", " +", " ")]
    marked = sql.replace_all(value, {"|": "?"} | dict.fromkeys(separators, "|"))

    after_days = sql.strip_digits(f"SUBSTR({value}, 2)")
    clock = f"LTRIM({after_days}, '|-')"
    tail = sql.strip_digits(clock)  # ":MM:SS" and any fraction
    days, hours = sql.remove_suffix(value, after_days), sql.remove_suffix(clock, tail)
    minutes, seconds = f"SUBSTR({tail}, 2, 2)", f"SUBSTR({tail}, 5)"
    requirements = [
        f"LTRIM({days}, '-{sql.DIGITS}') = '' AND {days} <> '-'",
        f"{sql.remove_suffix(after_days, clock)} IN ('|', '|-')",
        f"{hours} <> '' AND RTRIM(SUBSTR({tail}, 7), '{sql.DIGITS}') IN ('', '.')",
        f"LENGTH({tail}) <> 7 AND SUBSTR({tail}, 7, 1) IN ('', '.') AND {tail} LIKE ':__:__%'",
        f"{sql.strip_digits(f'{minutes} || SUBSTR({tail}, 5, 2)')} = ''",
        f"SUBSTR({tail}, 2, 1) < '6' AND SUBSTR({tail}, 5, 1) < '6'",
    ]
    days, hours, minutes, seconds = map(sql.cast_double, (days, hours, minutes, seconds))
    sign = f"CASE WHEN {after_days} LIKE '|-%' THEN -1 ELSE 1 END"
    total = f"86400 * {days} + {sign} * (3600 * {hours} + 60 * {minutes} + {seconds})"
    cases = f"WHEN {value} IS NULL THEN NULL"
    # pandas stores a typed duration as a count of nanoseconds, or of another unit.
    if column.storage != "duration":
        cases += f" WHEN {_is_float_literal(value)} THEN {sql.cast_double(value)}"
    error = sql.format_error(column.name, raw)
    converted = f"CASE {cases} WHEN {' AND '.join(requirements)} THEN {total} ELSE {error} END"
    finite = sql.format_if(f"ABS({value}) > {_MAX_FINITE}", error, value)
    return [clean_text(raw), padded, marked, converted, finite]


def _remove_groups(value: str) -> str:
    """Remove the thousands separators, if their positions match one of `_GROUPING_PATTERNS`."""
    unsigned = f"LTRIM({value}, '-')"
    length = f"(LENGTH({unsigned}) - LENGTH(LTRIM({unsigned}, '{sql.DIGITS}{GROUP}')))"
    masks = [f"SUBSTR('{mask}', {len(mask) + 1} - {length})" for mask in _GROUPING_PATTERNS]
    is_match = " OR ".join(
        f"({unsigned} LIKE {mask} || '%' AND {_count_groups(mask)} = {_count_groups(value)})"
        for mask in masks
    )
    is_valid = f"({is_match}) AND LTRIM({unsigned}, '0{GROUP}') = {unsigned}"
    valid_case = f"WHEN {is_valid} THEN REPLACE({value}, '{GROUP}', '')"
    return f"CASE WHEN {value} NOT LIKE '%{GROUP}%' THEN {value} {valid_case} ELSE {value} END"


def _count_groups(value: str) -> str:
    return f"LENGTH({value}) - LENGTH(REPLACE({value}, '{GROUP}', ''))"


def _has_ambiguous_point(value: str) -> str:
    """Return whether a value has one to three digits on each side of a point, as 1.200 becomes."""
    unsigned = f"LTRIM({value}, '-')"
    fraction = sql.strip_digits(unsigned)
    return (
        f"({fraction} LIKE '._%' AND LENGTH({fraction}) <= 4 AND {unsigned} NOT LIKE '0%' "
        f"AND LENGTH({unsigned}) - LENGTH({fraction}) BETWEEN 1 AND 3)"
    )


def _is_float_literal(value: str) -> str:
    unsigned = f"SUBSTR({value}, CASE WHEN {value} LIKE '-%' THEN 2 ELSE 1 END)"
    tail = sql.strip_digits(unsigned)
    exponent = sql.strip_digits(f"SUBSTR({tail}, CASE WHEN {tail} LIKE '.%' THEN 2 ELSE 1 END)")
    has_digit = f"LTRIM({unsigned}, '.') <> LTRIM(LTRIM({unsigned}, '.'), '{sql.DIGITS}')"
    marker = f"RTRIM({exponent}, '{sql.DIGITS}')"
    has_exponent = f"{marker} IN ('e', 'e-', 'e+') AND {marker} <> {exponent}"
    return f"{has_digit} AND ({exponent} = '' OR ({has_exponent}))"


def _cast_exactly(column: Column, text: str, raw: str) -> str:
    """Cast `text` to a double, or `raw` if it is that number: SQLite's text keeps only 15 digits.

    A single-precision 0.3 is read through its text as 0.3, unless the training column was float32.
    """
    typed, parsed = sql.cast_double(raw), sql.cast_double(text)
    is_close = f"ABS({typed} - {parsed}) <= 1e-13 * ABS({parsed})"
    number = sql.format_if("1 = 1" if column.storage == "single" else is_close, typed, parsed)
    return sql.format_if(f"{text} = {sql.cast_text(raw)}", number, parsed)
