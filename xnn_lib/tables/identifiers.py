"""Detect columns that identify a person, an account or a row, from their values and header."""

import re
import unicodedata
from functools import cache
from importlib import import_module
from itertools import permutations
from pkgutil import iter_modules
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

SAMPLE_SIZE = 300  # distinct values that are matched against patterns
# Thresholds on the number of distinct values. Above each, weaker evidence makes an identifier.
LOW_CARDINALITY = 10
MEDIUM_CARDINALITY = 20
HIGH_CARDINALITY = 100
# The fraction of the distinct values that must match each pattern.
MIN_EMAIL_FRACTION = 0.2
MIN_STREET_ADDRESS_FRACTION = 0.6
MIN_PHONE_FRACTION = 0.7
MIN_SERIAL_FRACTION = 0.9
MIN_PERIOD_FRACTION = 0.9
MIN_HINTED_NAME_FRACTION = 0.4  # full or single names, under a header that suggests people
MIN_FULL_NAME_FRACTION = 0.55
MIN_SINGLE_NAME_FRACTION = 0.8
# A column with few distinct values also needs this many matches. A partial match counts half.
MIN_FULL_NAME_COUNT = 2.5
MIN_SINGLE_NAME_COUNT = 6
MIN_PHONE_NUMBER = 1_000_000  # seven digits
FIRST_CJK_CHARACTER = "\u4e00"

_PERSON = (
    "patient|customer|cust|client|user|member|employee|emp|staff|person|student|pupil|account|acct"
    "|subject|participant|applicant|borrower|respondent|passenger|guest|subscriber|policyholder"
    "|cardholder|owner|doctor|physician|driver|donor|candidate|contact|tenant"
)
# A header is matched as its lower-case words, joined by spaces.
_ID_HEADER = r".*\b(id|uu?id|guid|nbr)"
_PERSON_HEADER = (
    rf"p?id|uu?id|guid|name|.*\b(({_PERSON}|household|policy|loan|contract) ?(u?id|nb?r|no|key|ref)"
    rf"|({_PERSON}) ?(code|name)|(first|last|full|sur|given|family|your) ?name|ssn|iban|mrn"
    rf"|name of .*({_PERSON})|passport( ?no| ?number)?)"
)
# These may also name a count or a type, as in "passenger_num" or "owner".
_WEAK_PERSON_HEADER = rf"{_PERSON}|.*\b({_PERSON}|policy|loan|contract) ?num(ber)?"
_NUMBER_HEADER = r".*\b(key|index|idx|no|nr|num|number|unnamed|ticket)"
_PHONE_HEADER = r".*\b((tele)?phone|tel|mobile|fax|msisdn|card) ?(no|nr|num|number)?"
_CATEGORY_HEADER = (
    r".*\b(product|sku|item|article|model|part|plan|type|category|version|zip|post|postal|diag|drug"
    r"|diagnosis|icd|procedure|cpt|hcpcs|ndc|brand|make|city|county|state) ?(name|code|no|number)?"
)
_ADDRESS_OR_LOGIN_HEADER = r"(?!.*\bat\b).*\b(address( line)?|login)"  # not "years at address"
_LOCATION_HEADER = r".*\b(branch|office|site|store|location|town|region|destination)"
_EMAIL_ADDRESS = r".*[^ @]@[^ @]+\.[^ @].*"
_PHONE_OR_HASH = r"\+?([ ()./-]{0,2}\d){7,}( ?(x|ext\.?) ?\d+)?|[\da-fA-F-]{16,}"
_STREET_ADDRESS = (  # the house number is first, after a street suffix, or after a street prefix
    r"\d+\w?,? (.* (Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Way|Blvd|Close|Court)|[Rr]ue)\b.*"
    r"|(?i:\D+(stra(ss|ß)e|str\.|gasse|allee|weg|platz|straat|laan|gatan?|vägen|vej|veien|katu)"
    r"|(via|viale|piazza|calle|avenida|rua|rue|ul\.|ulica) \D+),? \d.*"
)
_PERIOD = r"\D*(\d\d?\D+|Q\d){0,2}(19\d|20[0-3])\d((\D+(19|20)?\d\d?)*|(0\d|1[0-2])([0-3]\d)?)\D*"
# Text without digits that does not start as the name of a city does.
_NAME_SHAPE = r"(?i)(?!(s[aã]o|san(ta)?|saint|st|los|new|north|south|east|west)\b)[^\d_]{2,50}"
_TITLE = r"^(mrs?|ms|miss|dr|prof|herr|frau|mme|sra?|sig|dott|dhr|[a-z](?=\.))\W+"  # or an initial


def split_header_words(header: str) -> list[str]:
    """Split `CustomerId` or `customer_id` into "customer" and "id"."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", header)] or [""]


def is_header_match(header: str, *patterns: str) -> bool:
    return any(re.fullmatch(pattern, " ".join(split_header_words(header))) for pattern in patterns)


def has_identifier_header(header: str) -> bool:
    return is_header_match(header, _ID_HEADER, _PERSON_HEADER, _PHONE_HEADER)


def is_mostly_unique(distinct_count: int, row_count: int) -> bool:
    return distinct_count > max(MEDIUM_CARDINALITY, row_count / 2)


def is_ordinary_category(header: str, levels: list[str]) -> bool:
    """Return whether `levels` are disjoint intervals or periods, or `header` names a category."""
    ungrouped = (re.sub(r"[, ](?=\d{3}\b)", "", level) for level in levels)  # "11 001" is 11001
    numbers = (re.findall(r"\d+(?:\.\d+)?", level) for level in ungrouped)
    intervals = sorted(list(map(float, bounds)) for bounds in numbers if len(bounds) == 2)
    is_binned = len(intervals) >= len(levels) / 2 and (np.diff(np.ravel(intervals)) >= 0).all()
    is_period = _compute_match_fraction(_PERIOD, levels) >= MIN_PERIOD_FRACTION
    return bool(is_binned) or is_period or is_header_match(header, _CATEGORY_HEADER)


def is_number_identifier(header: str, values: np.ndarray) -> bool:
    """Return whether `values`, which must not contain NaN, are integer identifiers.

    A measurement can be unique too, so the header must suggest an identifier.
    """
    has_weak_hint = is_header_match(header, _NUMBER_HEADER, _WEAK_PERSON_HEADER)
    if not (has_weak_hint or has_identifier_header(header)) or (values % 1).any():
        return False
    distinct = pd.unique(values)
    low, high = distinct.min(), distinct.max()
    is_fixed_width = low >= 100 and len(f"{low:.0f}") == len(f"{high:.0f}")
    is_unique = is_mostly_unique(len(distinct), len(values))
    if is_header_match(header, _PERSON_HEADER):
        return len(distinct) > (2 if is_fixed_width else LOW_CARDINALITY)
    if is_header_match(header, _PHONE_HEADER):
        return low >= MIN_PHONE_NUMBER
    if is_header_match(header, _ID_HEADER):
        is_period = _compute_match_fraction(_PERIOD, distinct[:SAMPLE_SIZE].astype(int)) == 1
        return (is_unique or len(distinct) > HIGH_CARDINALITY) and not is_period
    if is_unique:
        max_mean_step = 3 if len(distinct) == len(values) else 1  # a sample of a sequence skips
        return is_fixed_width or high - low < len(distinct) * max_mean_step
    has_person_hint = is_header_match(header, _WEAK_PERSON_HEADER)
    return has_person_hint and is_fixed_width and len(distinct) > LOW_CARDINALITY


def is_text_identifier(header: str, distinct: pd.Index, is_unique: bool) -> bool:
    """Detect addresses, telephone numbers, serial codes and names, however often they repeat."""
    sample = [text.strip() for text in distinct[:: max(1, len(distinct) // SAMPLE_SIZE)]]
    has_many_values = len(distinct) > LOW_CARDINALITY
    has_person_header = is_header_match(header, _PERSON_HEADER, _ADDRESS_OR_LOGIN_HEADER)
    has_hint = has_person_header or is_header_match(header, _WEAK_PERSON_HEADER)
    if has_person_header and has_many_values:
        return True
    if _compute_match_fraction(_EMAIL_ADDRESS, sample) >= MIN_EMAIL_FRACTION:
        return True
    words = split_header_words(header)
    is_exempt = is_header_match(
        header, _CATEGORY_HEADER, _LOCATION_HEADER
    )  # often named for people
    has_name_hint = has_hint or "name" in words or words[-1] == "by"
    if not is_exempt and _is_person_name_column(sample, has_name_hint):
        return True
    if is_ordinary_category(header, sample):
        return False
    if is_header_match(header, _ID_HEADER) and (is_unique or len(distinct) > HIGH_CARDINALITY):
        return True
    if is_unique and (is_header_match(header, _NUMBER_HEADER) or "".join(sample).isdigit()):
        return True
    is_topic = header.lower() == "subject" and not sample[0][-1:].isdigit()  # and not a participant
    return (
        (has_hint and has_many_values and not is_topic)
        or _is_serial_column(sample, len(distinct), has_hint)
        or _compute_match_fraction(_PHONE_OR_HASH, sample) >= MIN_PHONE_FRACTION
        or _compute_match_fraction(_STREET_ADDRESS, sample) >= MIN_STREET_ADDRESS_FRACTION
    )


def _is_serial_column(sample: list[str], distinct_count: int, has_hint: bool) -> bool:
    """Detect codes such as "P700037". With fewer distinct values, each needs more digits."""
    if has_hint or distinct_count > HIGH_CARDINALITY:
        digit_count = 3
    elif distinct_count > LOW_CARDINALITY:
        digit_count = 4 if distinct_count > MEDIUM_CARDINALITY else 5
    else:
        return False
    pattern = rf"(?=.{{5}})(?=.*[A-Za-z#])[\w#/-]*\d{{{digit_count}}}[\w#/-]*"
    return _compute_match_fraction(pattern, sample) >= MIN_SERIAL_FRACTION


def _is_person_name_column(levels: list[str], has_hint: bool) -> bool:
    """Return whether most `levels` are full names, or nearly all are given names or surnames."""
    levels = [level.replace("_", " ") for level in levels] if has_hint else levels
    levels = list(dict.fromkeys(map(_extract_name_words, levels)))
    min_full_fraction = MIN_HINTED_NAME_FRACTION if has_hint else MIN_FULL_NAME_FRACTION
    min_full_count = max(MIN_FULL_NAME_COUNT, min_full_fraction * len(levels))
    unhinted_single_count = max(MIN_SINGLE_NAME_COUNT, MIN_SINGLE_NAME_FRACTION * len(levels))
    min_single_count = min_full_count if has_hint else unhinted_single_count
    names = [level for level in levels if re.fullmatch(_NAME_SHAPE, level)]
    if len(names) < min_single_count and sum(" " in name for name in names) < min_full_count:
        return False  # without the cost of loading Faker's lists
    names = [_remove_accents(_split_login(name) if name.islower() else name) for name in names]
    has_full_names = _count_full_names(names) >= min_full_count
    return has_full_names or _count_single_names(names, len(levels)) >= min_single_count


def _count_full_names(names: list[str]) -> float:
    """Count 1 for a leading given name; otherwise half for a given name and half for a surname.

    Return 0 if there are under three distinct first words, as in "Mark I" and "Mark II".
    """
    given_names, surnames = _load_names("first"), _load_names("last")
    count = 0.0
    first_words = set()
    for name in (name for name in names if " " in name):
        reordered = re.sub(_TITLE, "", " ".join(reversed(name.split(", "))))  # as in "hall, laura"
        first, *rest = re.findall(r"[\w\u0900-\u0e7f]{2,}", reordered) or [""]  # with vowel signs
        has_given_name = bool(given_names.intersection(rest) or re.match(_TITLE, name))
        has_surname = first in surnames or not (has_given_name or surnames.isdisjoint(rest))
        count += 1 if first in given_names else (has_given_name + has_surname) / 2
        first_words.add(first)
    return count if len(first_words) >= 3 else 0


def _count_single_names(names: list[str], level_count: int) -> int:
    """Count given names; or surnames, which resemble other words, if there are many levels."""
    given_names, surnames = _load_names("first"), _load_names("last")
    # A Chinese or Korean name has no space, and starts with a surname of one character.
    is_cjk_name = (name[0] in surnames and name[0] >= FIRST_CJK_CHARACTER for name in names)
    given_count = sum(is_cjk or name in given_names for name, is_cjk in zip(names, is_cjk_name))
    surname_count = len(surnames.intersection(names)) if level_count > MEDIUM_CARDINALITY else 0
    return max(given_count, surname_count)


def _extract_name_words(level: str) -> str:
    """Remove one number or code from `level`, and separate words that `.`, `,` or case delimit."""
    text = re.sub(r"(\b[A-Z]{1,3}-?)?\d[\d-]*", " ", level, count=1)
    text = re.sub(r"[#()\[\]]", " ", text)
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[.,])", " ", text)
    return " ".join(text.split()).strip(" -:,/|")


def _split_login(login: str) -> str:
    """Split `annlee`, `leeann` or `athompson` into a given name or an initial, and a surname."""
    given_names, surnames = _load_names("first"), _load_names("last")
    if login in given_names or login in surnames:
        return login
    for index in range(3, len(login) - 2):
        for first, last in permutations([login[:index], login[index:]]):
            if first in given_names and last in surnames:
                return f"{first} {last}"
    return f"{login[0]}. {login[1:]}" if len(login) > 4 and login[1:] in surnames else login


@cache
def _load_names(prefix: str) -> set[str]:
    """Load Faker's "first" or "last" names of every locale, except the cities of the time zones."""
    package = import_module("faker.providers.person")
    names: set[str] = set()
    for locale in iter_modules(package.__path__, f"{package.__name__}."):
        for attribute, value in vars(import_module(locale.name).Provider).items():
            if attribute.startswith(f"{prefix}_") and isinstance(value, tuple | list | dict):
                names.update(map(str, value))
    cities = {zone.rpartition("/")[2].lower() for zone in available_timezones()}
    return set(_remove_accents("\n".join(names)).splitlines()) - cities


def _remove_accents(text: str) -> str:
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))
    return unicodedata.normalize("NFC", letters)


def _compute_match_fraction(pattern: str, values: list[str] | np.ndarray) -> float:
    return sum(bool(re.fullmatch(pattern, str(value))) for value in values) / len(values)
