"""Infer whether a text column holds numbers, durations or dates, and in which notation.

Every value of the column takes part in the decision. A *style* is the part of a notation that can
be ambiguous: the decimal mark of numbers, or the order of day and month of dates.
"""

import datetime
import re
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from xnn_lib.errors import InputError
from xnn_lib.tables import identifiers, value_parsing
from xnn_lib.tables.string_columns import Specification, TextColumn
from xnn_lib.tables.value_parsing import DEFAULT_LAST_YEAR, UNIT_SYMBOLS

Style = str | None  # None if it is unknown, or no value depends on it
STYLES = {"number": (".", ","), "date": ("dmy", "mdy"), "duration": ("",)}
DURATION_UNIT = "h:mm"  # a duration is parsed to seconds
SAMPLE_SIZE = 50  # distinct values that are parsed before a whole column is
MAX_FAILURE_FRACTION = 0.8  # of that sample, for a style that is tried on the whole column
MAX_UNIT_LEVELS = 10  # up to this many values such as "36 months" are categories
MAX_YEARS_AHEAD = 10  # a later date with a two-digit year may belong to the previous century
_AMBIGUITY_HINTS = {
    "number": "Give the decimal mark, with --decimal . or --decimal ,",
    "date": "Give the order, with --dates dmy or --dates mdy",
}
_CURRENCIES = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|INR|BRL|MXN|ZAR|SGD|HKD"
_PREFIX = rf"[A-Z]{{0,2}}[{UNIT_SYMBOLS}]|{_CURRENCIES}|kr\.?|Rs\.?"
_SUFFIX = r"[ck]?m[23]|[^\d.,+:)?*†]\D{0,11}?"
_WITH_UNIT = re.compile(rf"[-+(]? ?({_PREFIX}) ?[-+(.]?\d.*|[-+(]?[\d.,'’ ]*\d ?({_SUFFIX})\)?")
_TWO_DIGIT_YEAR_DATE = r"(\d\d?)[-/.]\d\d?[-/.](\d\d)(?:[ ,]|$)"
_DURATION_START = r"(\S+ days?,? )?\W?\d+:\d\d"
_TIME_WITH_ZONE = r":\d\d[.\d]* ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d)"
# The keys of `Notation`'s fields, in order. They are fixed, because Parquet saves `attrs`.
_ATTRIBUTE_KEYS = "format unit grouped whole percent short_years layouts zoned folds_spelling"


@dataclass(frozen=True)
class Notation:
    """How the values of a training column were written.

    Attributes:
        format: The decimal mark or the order of day and month, if any value depended on it.
        has_thousands_separators: Whether points or commas separated its thousands.
        is_integer: Whether all its numbers were integers.
        percent_value: The value of "1%".
        has_two_digit_years: Whether its dates were all digits, with two-digit years.
        extra_date_formats: The `strptime` formats that it needs besides `DATE_FORMATS`.
        has_time_zone: Whether its dates had a time zone, or None if that is unknown.
        folds_spelling: Whether categories are matched without regard to case and spacing.
    """

    format: Style = None
    unit: str = ""
    has_thousands_separators: bool = False
    is_integer: bool = False
    percent_value: float = 0.01
    has_two_digit_years: bool = False
    extra_date_formats: tuple[str, ...] = ()
    has_time_zone: bool | None = None
    folds_spelling: bool = True

    def to_attributes(self) -> dict[str, Any]:
        """Return a column's entry in `DataFrame.attrs["notations"]`."""
        return dict(zip(_ATTRIBUTE_KEYS.split(), astuple(self), strict=True))

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        """Invert `to_attributes`. Parquet stores `attrs` as JSON, which makes a tuple a list."""
        defaults = cls().to_attributes()
        notation = cls(*(attributes.get(key, default) for key, default in defaults.items()))
        return replace(notation, extra_date_formats=tuple(notation.extra_date_formats))


class ParsedColumn:
    """A column's distinct values, parsed in each plausible style.

    Attributes:
        invalid_masks: For each style that was tried, which of `column.texts` failed to parse.
        values_by_style: For each style in which none failed, the parsed `column.texts`.
        best_style: The style with the fewest failures, or "" if none was tried.
    """

    def __init__(self, column: TextColumn, value_type: str, spec: Specification) -> None:
        self.column = column
        self.value_type = value_type
        self.spec = spec
        self.invalid_masks: dict[str, np.ndarray] = {}
        self.values_by_style: dict[str, np.ndarray] = {}
        for style in self._list_candidate_styles():
            values = self._parse_in_style(style)
            self.invalid_masks[style] = np.isnan(values) & column.is_present
            if not self.invalid_masks[style].any():
                self.values_by_style[style] = values
        failure_counts = {style: mask.sum() for style, mask in self.invalid_masks.items()}
        self.best_style = min(failure_counts, key=failure_counts.__getitem__, default="")

    def check_consistency(self, hint: str = "") -> Self:
        """Raise InputError unless one style parses every value, and no two notations are mixed."""
        if not self.values_by_style:
            self.column.parse_rows(self.value_type, self._get_spec(self.best_style), hint)
        texts = self.column.texts
        prefix = f"Column {self.column.name!r} mixes two notations:"
        if self.value_type == "duration":
            without_seconds = texts[texts.str.fullmatch(r"-?\d+:\d\d")]
            if len(without_seconds) and texts.str.contains(r":\d\d:").any():
                text = without_seconds.iloc[0]
                raise InputError(f"{prefix} {text!r} could be minutes and seconds. Write h:mm:ss.")
        elif self.value_type == "date" and texts.str.match(r"\d\d?[-/.]\d\d?[-/.]").any():
            iso_days = texts[texts.str.match(r"\d{4}-\d\d-\d\d")].str[8:10]
            if len(iso_days) and iso_days.max() <= "12":
                raise InputError(
                    f"{prefix} a spreadsheet converted only the dates with days up to 12, and may "
                    "have swapped their day and month. Import the original file again, as text."
                )
        return self

    def get_default_style(self, delimiter: str, is_integer: bool | None = None) -> Style:
        """Return the conventional style for ambiguous values, or None if there is no convention.

        `is_integer` says whether integers are expected. By default it is inferred from the column.
        """
        texts = self.column.texts[~self.column.is_float]
        if self.value_type != "number":
            return "dmy" if texts.str.match(r"\d+\.\d+\.").any() else None
        ambiguous = texts[texts.str.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")]
        if ambiguous.str.contains(r"\d,").any():
            return "." if delimiter == "," else None
        if is_integer is None:
            is_integer = texts.str.fullmatch(r"\D*[1-9]\d*\D*").any()
        return None if is_integer or delimiter == ";" else "."

    def select_style(self, required: Style, fallback: Style) -> tuple[pd.Series, Notation]:
        """Return each row's value, and the notation.

        An ambiguous value is parsed in the `required` style. If that is None, the column's other
        values decide, and then `fallback`. Raise InputError if the ambiguity remains.
        """
        styles = list(self.values_by_style)
        alternative = self.values_by_style[styles[-1]]
        if required and required not in styles:
            alternative = self._parse_in_style(required)
        is_ambiguous = (self.values_by_style[styles[0]] != alternative) & ~np.isnan(alternative)
        style = (required or fallback or "") if is_ambiguous.any() else styles[0]
        if style not in styles:
            converter = "pd.to_datetime" if self.value_type == "date" else "pd.to_numeric"
            raise InputError(
                f"Column {self.column.name!r} is ambiguous: "
                f"{self.column.texts[is_ambiguous].iloc[0]!r} can be read in two ways. "
                f"{_AMBIGUITY_HINTS[self.value_type]}. In a DataFrame, convert the column with "
                f"{converter}."
            )
        depends_on_style = is_ambiguous.any() or len(styles) == 1
        notation = self._describe_notation(style if depends_on_style else "")
        values = self.values_by_style[style][self.column.indices]
        if self.value_type != "date":
            return pd.Series(values), notation
        microseconds = np.nan_to_num(values * 1e6).round().astype(np.int64).astype("datetime64[us]")
        timestamps = pd.Series(microseconds).mask(np.isnan(values))
        return timestamps.dt.tz_localize("UTC") if notation.has_time_zone else timestamps, notation

    def _list_candidate_styles(self) -> list[str]:
        """Return the styles that do best on a sample, unless they fail on most of it."""
        is_present = self.column.is_present[:SAMPLE_SIZE]
        failure_counts = {
            style: np.isnan(self._parse_in_style(style, SAMPLE_SIZE))[is_present].sum()
            for style in STYLES[self.value_type]
        }
        max_count = min(*failure_counts.values(), MAX_FAILURE_FRACTION * is_present.sum())
        return [style for style, count in failure_counts.items() if count <= max_count]

    def _get_spec(self, style: str) -> Specification:
        parameter = "order" if self.value_type == "date" else "decimal"
        return {**self.spec, parameter: style} if style else self.spec

    def _parse_in_style(self, style: str, limit: int | None = None) -> np.ndarray:
        return self.column.parse_distinct(self.value_type, self._get_spec(style), limit)

    def _describe_notation(self, style: str) -> Notation:
        texts = self.column.texts[~self.column.is_float]
        if self.value_type == "date":
            return Notation(
                style or None,
                has_two_digit_years=bool(texts.str.match(_TWO_DIGIT_YEAR_DATE).any()),
                extra_date_formats=self.spec["extra_formats"],
                has_time_zone=self.spec["zoned"],
            )
        separator = "." if style == "," else ","
        is_grouped = bool(style and texts.str.contains(rf"\d[{separator}]\d").any())
        return Notation(style or None, self.spec.get("unit", DURATION_UNIT) or "", is_grouped)


def infer_text_format(column: TextColumn) -> ParsedColumn | None:
    """Parse a column as numbers, durations or dates. Return None if it holds other text.

    Raise InputError if all but a few values can be parsed, or if the dates are ambiguous.
    """
    if not column.texts.str.contains(r"\d").any():
        return None
    for value_type, spec in _propose_specs(column).items():
        parsed = ParsedColumn(column, value_type, spec)
        is_invalid = parsed.invalid_masks.get(parsed.best_style)
        if parsed.values_by_style or (is_invalid is not None and _is_mistyped(column, is_invalid)):
            hint = " If the column holds codes, name it with --categorical, or categorical=."
            parsed.check_consistency(hint)
            if value_type == "date":
                _check_two_digit_years(parsed)
            return parsed
    return None


def _propose_specs(column: TextColumn) -> dict[str, Specification]:
    """Return a specification for each value type that the column may have, most likely first."""
    texts = column.texts[column.is_present]
    if texts.empty or _is_code_column(texts):
        return {}
    sample = list(map(value_parsing.normalize_text, texts.iloc[:: len(texts) // 500 + 1].tolist()))
    # "08.2023" is a month, if the column is unlikely to hold decimal numbers.
    is_month = texts.str.fullmatch(r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d").all()
    if is_month and (texts.str.len().min() == 7 or texts.str[-4:].nunique() > 1):
        return {"date": _infer_date_spec(column.name, sample)}
    candidates: dict[str, Specification] = {}
    if sum(bool(re.match(_DURATION_START, text)) for text in sample) > len(sample) / 2:
        candidates["duration"] = {}
    else:
        unit = _find_unit(sample) or ("%" if texts.str.endswith("%").any() else "")
        is_word = bool(unit) and unit[-1] not in UNIT_SYMBOLS
        if is_word and len(texts) <= MAX_UNIT_LEVELS and not texts.str.contains(r"\d[.,]\d").any():
            return {}
        # Among percentages, a bare 12 could be on either scale. Among "5k" and "12k", so could 800.
        max_without_unit = 0 if is_word else {"%": 1}.get(unit)
        candidates["number"] = {"unit": unit, "max_without_unit": max_without_unit}
    is_season = (int(text[2:4]) + 1 == int(text[5:]) for text in texts)  # such as "2002-03"
    if not (texts.str.fullmatch(r"\d{4}[-/]\d\d").all() and all(is_season)):
        candidates["date"] = _infer_date_spec(column.name, sample)
    return candidates


def _find_unit(sample: list[str]) -> str:
    """Return the most frequent prefix or suffix of the digits, such as "€" or "kg"; or ""."""
    affixes = [match[1] or match[2] for match in map(_WITH_UNIT.fullmatch, sample) if match]
    counts = Counter(affix for affix in affixes if not re.search(" [A-Z]", affix))  # "High Street"
    unit = max(counts, key=counts.__getitem__, default="")
    spellings = value_parsing.list_unit_spellings(unit)
    unit_count = sum(count for affix, count in counts.items() if affix.lower() in spellings)
    return unit if unit and (unit[-1] in UNIT_SYMBOLS or unit_count > len(sample) / 2) else ""


def _is_code_column(texts: pd.Series) -> bool:
    """Return whether numbers would lose digits: leading zeros, or more than the 15 of a float.

    One `07` among many numbers is a typing error, and not a code.
    """
    zero_padded_count = int(texts.str.fullmatch(r"0[0-9]+").sum())
    if not zero_padded_count:
        return bool(texts.str.fullmatch(r"(?:[0-9]{16,}|\+[0-9]{9,})").any())
    widths = texts.str.len()
    is_fixed_width = widths.min() == widths.max() >= 4
    is_padding_common = len(texts) <= 20 or zero_padded_count > max(2, len(texts) / 20)
    return is_fixed_width or is_padding_common or widths.max() >= 16


def _is_mistyped(column: TextColumn, is_invalid: np.ndarray) -> bool:
    """Return whether the invalid values are typing errors: too few, or too alike, to be levels."""
    is_valid = column.is_present & ~is_invalid
    max_ratio = 1 if is_invalid.sum() <= 10 else 0.1  # of invalid rows to valid rows
    is_rare = is_invalid[column.indices].sum() < max_ratio * is_valid[column.indices].sum()
    code_pattern = r"(?:[A-Z]{1,3}\d+(\.\d+)?|\d+\.\d+\.\d)"  # the diagnosis V57, the version 1.2.3
    is_code = column.texts[is_invalid].str.fullmatch(code_pattern).all()
    is_identifier = identifiers.has_identifier_header(column.name)
    return is_rare and is_valid.sum() > 20 and not (is_code or is_identifier)


def _infer_date_spec(name: str, sample: list[str]) -> Specification:
    is_birth_date = identifiers.is_header_match(name, r".*\b(birth\w*|born|dob)\b.*")
    zoned_count = sum(bool(re.search(_TIME_WITH_ZONE, text.lower())) for text in sample)
    return {
        "extra_formats": infer_date_formats(sample),
        "zoned": zoned_count > len(sample) / 2,
        "last_year": datetime.date.today().year if is_birth_date else DEFAULT_LAST_YEAR,
    }


def infer_date_formats(texts: list[str] | pd.Series) -> tuple[str, ...]:
    """Return the formats with a month's name that pandas finds, besides `DATE_FORMATS`."""
    sample = list(texts[:SAMPLE_SIZE])
    dates = {value_parsing.extract_date(text) for text in sample if re.search(r"\d{4}", text)}
    formats = set()
    with warnings.catch_warnings(action="ignore"):  # pandas warns about day-first formats
        for date in map(str.title, dates):
            guessed = guess_datetime_format(date) if re.search("[a-z]{2}", date) else None
            fields = " ".join(re.findall("%.", guessed or "")).replace("%B", "%b")
            if all(field in fields for field in ("%Y", "%b", "%d")):
                # "May" fits both %b and %B, so a sample may show only one of them.
                formats |= {fields, fields.replace("%b", "%B")}
    return tuple(sorted(formats - set(value_parsing.DATE_FORMATS[None])))


def _check_two_digit_years(parsed: ParsedColumn) -> None:
    """Raise InputError if dates with two-digit years could mean something else."""
    column = parsed.column
    texts = column.texts[column.is_present & ~column.texts.str.contains(r"\d{4}").to_numpy(bool)]
    if texts.empty:
        return
    fields = texts.astype(object).str.extract(f"^{_TWO_DIGIT_YEAR_DATE}").dropna().astype(int)
    seconds = pd.Series(parsed.values_by_style[parsed.best_style])[texts.index]
    latest = texts[seconds.idxmax()]
    year = pd.Timestamp(seconds.max(), unit="s").year
    # In 22/11/07, the field that takes nearly every value from 1 to 31 is the day.
    first_count, last_count = fields.nunique()
    if last_count >= max(25, 2 * first_count) and fields[1].between(1, 31).all():
        cause = f"{latest!r} may start with the year"
    elif len(versions := texts[texts.str.fullmatch(r"(?:\d\.\d+|\d+\.\d)\.\d+")]):
        cause = f"{versions.iloc[0]!r} may be a code, which --categorical or categorical= declares"
    elif year > datetime.date.today().year + MAX_YEARS_AHEAD:
        cause = f"the century is unclear, and {latest!r} could be {year - 100} or {year}"
    else:
        return
    hint = "Save the years with four digits."
    raise InputError(f"Column {column.name!r} has dates with two-digit years, but {cause}. {hint}")
