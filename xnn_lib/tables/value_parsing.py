"""Parse one text as a number, a duration or a date.

The result depends only on the text and on the keyword arguments, which `Column.specification`
supplies. `to_python` copies this module into its file, so it imports only the standard library.
"""

import datetime
import functools
import re
import unicodedata
from collections.abc import Callable

# The missing-value markers of a column of numbers or dates. Among words they are categories.
_MARKER_TEXT = "? - . na n/a n.a. #n/a nan nat <na> null none unknown missing \\n — –"
MISSING_VALUE_MARKERS = ("", *_MARKER_TEXT.split())
MISSING_PUNCTUATION = "-.?*—–−"  # as in ".." or "--"
SIGNS = {"#": "", "+#": "", "-#": "-", "(#)": "-", "#-": "-"}  # "#" stands for the digits
UNIT_SYMBOLS = "%$€£¥₹₩₽₺₪฿"
THOUSANDS_MARKS = " '’"  # and whichever of "." and "," is not the decimal mark
TIME_PATTERN = r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d*)?))? ?([ap]m)?"
ZONE_PATTERN = r"z|utc|gmt|(?:utc|gmt)?([-+]\d\d):?([0-5]\d)?"
DEFAULT_LAST_YEAR = 2068  # as in `strptime`, the year 68 is 2068 and 69 is 1969
SECONDS_PER_DAY = 86_400
# `strptime` formats of a date's tokens, by order of day and month.
DATE_FORMATS = {
    None: (
        *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
        *("%Y %m", "%m %Y", "%b %Y", "%B %Y"),
    ),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
}

_MAGNITUDE = re.compile(
    r"(?:(?:\d+|[1-9]\d{0,2}(?:(?:_\d\d)*_\d{3})+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?"
)
_AMBIGUOUS_MAGNITUDE = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# By decimal mark, a translation to Python's syntax. An underscore in the input becomes invalid.
_TO_FLOAT_SYNTAX = {
    ".": str.maketrans({"_": "?"} | dict.fromkeys("," + THOUSANDS_MARKS, "_")),
    ",": str.maketrans({"_": "?", ",": "."} | dict.fromkeys("." + THOUSANDS_MARKS, "_")),
}
_DURATION = re.compile(rf"(?:(-?\d+) days?,? ?)?(?:\+?(-?){TIME_PATTERN})?")
_TIME_AND_ZONE = rf"(?:(?<=\d)[t:]|,? |,? at ){TIME_PATTERN} ?({ZONE_PATTERN})?"
_TIMESTAMP = re.compile(rf"([-a-z0-9/., ]+?)(?:{_TIME_AND_ZONE}( \d{{4}})?)?")


def normalize_text(text: str) -> str:
    """Return `text` trimmed, with ASCII digits, spaces and signs. A footnote mark is no digit."""
    if not text.isascii():
        text = re.sub("(?<![a-zA-Z])[¹²³⁰-₉①-⓿]", "?", text)
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\ufeff", "")
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    return text.strip()


def is_missing_text(text: str) -> bool:
    """Return whether `text` is a missing-value marker, or a spreadsheet's error in any language."""
    text = text.strip().lower()
    is_error = text.startswith("#") and not any(map(str.isdigit, text.replace("/0", "")))
    return is_error or text in MISSING_VALUE_MARKERS or not text.strip(MISSING_PUNCTUATION)


@functools.lru_cache
def list_unit_spellings(unit: str | None) -> tuple[str, ...]:
    """Return the lower-case spellings of `unit`, longest first: "yrs.", "yrs", "yr." and "yr"."""
    if unit is None:
        return tuple(UNIT_SYMBOLS)
    stem = re.sub(r"(?<=\w)s$", "", unit.lower().removesuffix("."))
    suffixes = ("s.", "s", ".", "") if stem[-1:].isalpha() else ("",)
    return tuple(stem + suffix for suffix in suffixes if stem)


def parse_number(
    text: str,
    decimal: str = ".",
    unit: str | None = "",
    percent_value: float = 0.01,
    max_without_unit: float | None = None,
    max_grouped: float | None = None,
    whole: bool = False,
) -> float:
    """Parse text such as "1,200.50", "($3)" or "12%". Raise ValueError if it is not a number.

    Args:
        decimal: The decimal mark.
        unit: The only unit that is accepted, or None for any of `UNIT_SYMBOLS`.
        percent_value: The value of "1%": 0.01 or 1.
        max_without_unit: The largest value whose unit may be omitted.
        max_grouped: The largest value of a text such as "1,234", which could be a fraction.
        whole: Whether the column holds integers, which makes "15.000" ambiguous.
    """
    text = normalize_text(text).lower()
    unit_text = next((spelling for spelling in list_unit_spellings(unit) if spelling in text), "")
    text = text.replace(unit_text, " ", 1) if unit_text else text
    digits = text.strip(" ()+-")
    sign_pattern = (text.replace(digits, "#", 1) if digits else text).replace(" ", "")
    if unit_text and sign_pattern == "-":  # zero, in a spreadsheet's accounting format
        return 0.0
    magnitude = {"true": "1", "false": "0"}.get(text) or digits.translate(_TO_FLOAT_SYNTAX[decimal])
    if sign_pattern not in SIGNS or not _MAGNITUDE.fullmatch(magnitude):
        expected_unit = f"the unit {unit!r}" if unit else "no unit"
        raise ValueError(f"expected a number with the decimal mark {decimal!r} and {expected_unit}")
    value = float(f"{magnitude}e-2" if unit_text == "%" and percent_value != 1 else magnitude)
    if not unit_text and max_without_unit is not None and value > max_without_unit:
        raise ValueError(f"the unit {unit!r} is missing")
    if _AMBIGUOUS_MAGNITUDE.fullmatch(digits):
        is_too_large = max_grouped is not None and value > max_grouped
        is_ambiguous = whole if decimal in digits else is_too_large
        if is_ambiguous:
            raise ValueError(f"{digits[-4]!r} could be a decimal mark or a thousands separator")
    return -value if SIGNS[sign_pattern] else value


def parse_duration(text: str) -> float:
    """Parse "1:30", "1:30:00", "2 days 01:30:00" or a number of seconds, as seconds."""
    if match := _DURATION.fullmatch(normalize_text(text).lower()):
        days, sign, *time_fields = match.groups("")
        seconds = _count_seconds(*time_fields)
        return SECONDS_PER_DAY * int(days or 0) + (-seconds if sign else seconds)
    if ":" in text:
        raise ValueError("expected h:mm or h:mm:ss")
    return parse_number(text)


def parse_date(
    text: str,
    order: str | None = None,
    extra_formats: tuple[str, ...] = (),
    last_year: int = DEFAULT_LAST_YEAR,
    zoned: bool | None = None,
) -> float:
    """Parse a date with an optional time and zone, as seconds since 1970 in UTC.

    Args:
        order: "dmy" or "mdy". With None, a date that is valid in both orders is an error.
        extra_formats: `strptime` formats to try besides `DATE_FORMATS`.
        last_year: The latest year that two digits can stand for.
        zoned: True requires a time zone, False rejects an offset from UTC, and None allows both.
    """
    if not (match := _TIMESTAMP.fullmatch(normalize_text(text).lower())):
        raise ValueError("expected a date")
    date, *time_fields, zone, zone_hours, zone_minutes, trailing_year = match.groups("")
    day_count = _count_days(date + trailing_year, order, extra_formats, last_year)
    time_of_day = _count_seconds(*time_fields)
    if time_of_day >= SECONDS_PER_DAY:
        raise ValueError("the hour must be below 24")
    utc_offset = _count_seconds(zone_hours[1:], zone_minutes) * (-1 if "-" in zone else 1)
    if zoned and not zone:
        raise ValueError("it has no time zone, and the training values had one")
    if zoned is False and utc_offset:
        raise ValueError("it has a time zone, and the training values had none")
    return SECONDS_PER_DAY * day_count + time_of_day - utc_offset


def extract_date(text: str) -> str:
    """Return a timestamp without its time and zone, or "" if `text` cannot be a timestamp."""
    if not (match := _TIMESTAMP.fullmatch(normalize_text(text).lower())):
        return ""
    date, *_, trailing_year = match.groups("")
    return date + trailing_year


def _count_seconds(hours: str, minutes: str, seconds: str = "", am_pm: str = "") -> float:
    hour = int(hours or 0)
    if am_pm:
        if hour > 12:
            raise ValueError(f"the hour must be at most 12 before {am_pm!r}")
        hour = hour % 12 + (12 if am_pm == "pm" else 0)
    return 3600 * hour + 60 * int(minutes or 0) + float(seconds or 0)


@functools.lru_cache(2**16)
def _count_days(text: str, order: str | None, formats: tuple[str, ...], last_year: int) -> int:
    """Return the days since 1970. The separators between the tokens of `text` do not matter."""
    tokens = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    # "Y" is a four-digit year, "b" a name, and "d" any other number.
    token_types = ["b" if token.isalpha() else "Y" if len(token) == 4 else "d" for token in tokens]
    order = order or ("dmy" if re.match(r"\d+\.\d+\.", text) else None)
    order_formats = DATE_FORMATS[order] if order else DATE_FORMATS["dmy"] + DATE_FORMATS["mdy"]
    day_counts = set()
    for date_format in (*DATE_FORMATS[None], *formats, *order_formats):
        if date_format.translate(str.maketrans("myaAB", "ddbbb", "%")).split() != token_types:
            continue
        try:
            date = datetime.datetime.strptime(" ".join(tokens), date_format)
            if "%y" in date_format:
                date = date.replace(year=last_year - (last_year - date.year) % 100)
        except ValueError:
            continue
        day_counts.add((date - datetime.datetime(1970, 1, 1)).days)
    if len(day_counts) > 1:
        raise ValueError("it could be day or month first; convert it with pd.to_datetime")
    if not day_counts or re.fullmatch(r"\d[-/, ]+\d+|\d+\D+\d", text):  # "1/2000" and "2024-1"
        raise ValueError(f"expected a date in the order {order}" if order else "expected a date")
    return day_counts.pop()


PARSERS: dict[str, Callable[..., float]] = {
    "number": parse_number,
    "duration": parse_duration,
    "date": parse_date,
}
