"""SQL that parses a date under a column's specification, or stops the query.

The steps rewrite the text as "YYYY-MM-DD hh:mm:ss" and a zone, and then convert it to seconds.
"""

from xnn_lib.tables.columns import Column
from xnn_lib.xnnrules.export import sql_syntax as sql
from xnn_lib.xnnrules.export.sql_numbers import clean_text

_ISO_FIELDS = ((1, 4), (6, 2), (9, 2), (12, 2), (15, 2), (18, 2))  # each one's start and length
_SEPARATORS = "('-', '/', '.')"


def list_date_steps(column: Column, value: str, raw: str) -> list[str]:
    """Return the steps of `parse_date`, for ISO text and for digits in the training order."""
    is_month_year = f"LENGTH({value}) = 7 AND {_has_year_last(value)}"  # as in 04.2023
    year_month = f"SUBSTR({value}, 4) || '-' || SUBSTR({value}, 1, 2)"
    steps = [clean_text(raw), sql.format_if(is_month_year, year_month, value)]
    if order := column.specification["order"]:
        steps += [_pad_field(1, value), _pad_field(4, value)]
        steps += [_add_century(column, value), _move_year_first(order, value)]
    steps += [_pad_field(start, value) for start in (6, 9, 12)]
    return [*steps, _pad_time(value), _drop_fraction(value), _convert_date(column, value, raw)]


def _has_year_last(value: str) -> str:
    """Return whether the first field has two digits, and so is a day or a month."""
    return f"SUBSTR({value}, 3, 1) IN {_SEPARATORS}"


def _add_century(column: Column, value: str) -> str:
    century, year = divmod(column.specification["last_year"], 100)
    is_previous_century = f"SUBSTR({value}, 7, 2) > '{year:02}'"
    digits = sql.format_if(is_previous_century, f"'{century - 1:02}'", f"'{century:02}'")
    has_short_year = f"{_has_year_last(value)} AND SUBSTR({value}, 9, 1) IN ('', ' ')"
    expanded = f"SUBSTR({value}, 1, 6) || {digits} || SUBSTR({value}, 7)"
    return sql.format_if(has_short_year, expanded, value)


def _move_year_first(order: str, value: str) -> str:
    day, month = (f"SUBSTR({value}, {1 + 3 * order.index(field)}, 2)" for field in "dm")
    iso = f"SUBSTR({value}, 7, 4) || '-' || {month} || '-' || {day} || SUBSTR({value}, 11)"
    should_move = f"{_has_year_last(value)} AND SUBSTR({value}, 6, 1) IN {_SEPARATORS}"
    return sql.format_if(should_move, iso, value)


def _pad_field(start: int, value: str) -> str:
    """Put a zero before a field of one digit at character `start`."""
    min_length = 7 if start == 6 else start  # 2021-3 is no date, as in `parse_date`
    is_one_digit = f"SUBSTR({value}, {start + 1}, 1) IN ('-', '/', '.', ':', ' ', '')"
    should_pad = f"LENGTH({value}) >= {min_length} AND {is_one_digit}"
    if start == 4:  # which otherwise is the last digit of a year
        should_pad += f" AND {_has_year_last(value)}"
    padded = f"SUBSTR({value}, 1, {start - 1}) || '0' || SUBSTR({value}, {start})"
    return sql.format_if(should_pad, padded, value)


def _pad_time(value: str) -> str:
    """Normalize the separators, and append the omitted day, time or seconds."""
    suffixes = {7: "-01 00:00:00", 10: " 00:00:00", 16: ":00"}
    cases = " ".join(f"WHEN {length} THEN '{suffix}'" for length, suffix in suffixes.items())
    normalized = sql.replace_all(value, {"utc": "z", "gmt": "z", "t": " ", "/": "-"})
    return f"{normalized} || CASE LENGTH({value}) {cases} ELSE '' END"


def _drop_fraction(value: str) -> str:
    """Drop a fraction of a second, so that the zone starts at character 20."""
    after_fraction = sql.strip_digits(f"SUBSTR({value}, 21)")
    zone = sql.format_if(f"SUBSTR({value}, 20, 1) = '.'", after_fraction, f"SUBSTR({value}, 20)")
    return f"SUBSTR({value}, 1, 19) || LTRIM({zone}, ' ')"


def _convert_date(column: Column, value: str, raw: str) -> str:
    """Return the seconds since 1970 in UTC.

    An ISO date is an error where it may be an importer's wrong inference: DuckDB reads 14/05/05 as
    a day in 2014, and reads day first unless some row excludes that.
    """
    zone = f"SUBSTR({value}, 20)"
    offset_digits = f"REPLACE(SUBSTR({value}, 21), ':', '') || '0000'"
    violations = [f"NOT ({_has_iso_format(value)})", f"NOT ({_is_in_calendar(value)})"]
    if (is_zoned := column.specification["zoned"]) is not None:
        violations.append(f"{zone} = ''" if is_zoned else f"LTRIM({offset_digits}, '0') <> ''")
    cases = [f"WHEN {test} THEN {sql.format_error(column.name, raw)}" for test in violations]

    text = sql.cast_text(raw)
    is_iso = f"{text} LIKE '____-__-__%'"
    hint = "an importer may have reordered its parts; import the column as text"
    import_error = sql.format_error(column.name, raw, hint)
    if column.notation.has_two_digit_years:
        cases.append(f"WHEN {is_iso} THEN {import_error}")
    elif column.format == "mdy":
        day, month = f"SUBSTR({text}, 9, 2)", f"SUBSTR({text}, 6, 2)"
        is_proven = sql.match_any_row(f"{is_iso} AND {day} > '12'")
        cases.append(f"WHEN {is_iso} AND {day} <> {month} AND NOT {is_proven} THEN {import_error}")

    hours, minutes = (sql.cast_double(f"SUBSTR({offset_digits}, {i}, 2)") for i in (1, 3))
    sign = f"CASE WHEN {zone} LIKE '-%' THEN 1 ELSE -1 END"
    seconds = f"{_count_seconds(value)} + {sign} * (3600 * {hours} + 60 * {minutes})"
    return f"CASE WHEN {value} IS NULL THEN NULL {' '.join(cases)} ELSE {seconds} END"


def _has_iso_format(value: str) -> str:
    fields = " || ".join(f"SUBSTR({value}, {start}, {length})" for start, length in _ISO_FIELDS)
    zone = f"SUBSTR({value}, 20)"
    offset = f"SUBSTR({value}, 21, 2) || SUBSTR({value}, 24)"
    has_offset = (
        f"SUBSTR({value}, 20, 1) IN ('+', '-') AND {sql.strip_digits(offset)} = '' "
        f"AND (LENGTH({zone}) IN (3, 5) OR {zone} LIKE '___:__') "
        f"AND LTRIM(REPLACE(SUBSTR({value}, 23), ':', ''), '012345') IN ('', '6', '7', '8', '9') "
        f"AND (LENGTH({zone}) <> 5 OR {sql.strip_digits(f'SUBSTR({value}, 23, 1)')} = '')"
    )
    return (
        f"{value} LIKE '____-__-__ __:__:__%' AND LTRIM({fields}, '{sql.DIGITS}') = '' "
        f"AND ({zone} IN ('', 'z') OR ({has_offset}))"
    )


def _is_in_calendar(value: str) -> str:
    year, month, day, hour, minute, second = _split_fields(value)
    leap_day = f"{_count_leap_days(year)} - ({_count_leap_days(f'({year} - 1)')})"
    month_length = f"CASE WHEN {month} = 2 THEN 28 + {leap_day} "
    month_length += f"WHEN {month} IN (4, 6, 9, 11) THEN 30 ELSE 31 END"
    return (
        f"{year} >= 1 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {month_length} "
        f"AND {hour} < 24 AND {minute} < 60 AND {second} < 60"
    )


def _count_seconds(value: str) -> str:
    """Return the seconds since 1970. Years start in March, so that a leap day comes last."""
    year, month, day, hour, minute, second = _split_fields(value)
    year = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    month = f"({month} + CASE WHEN {month} < 3 THEN 9 ELSE -3 END)"
    days = f"365 * {year} + {_count_leap_days(year)} + FLOOR((153 * {month} + 2) / 5) + {day}"
    return f"({days} - 719469) * 86400 + {hour} * 3600 + {minute} * 60 + {second}"


def _count_leap_days(year: str) -> str:
    return f"FLOOR({year} / 4) - FLOOR({year} / 100) + FLOOR({year} / 400)"


def _split_fields(value: str) -> list[str]:
    return [sql.cast_double(f"SUBSTR({value}, {start}, {length})") for start, length in _ISO_FIELDS]
