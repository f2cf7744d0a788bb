"""Find the rows that hold the sum or the mean of adjacent rows.

A *group* is a run of rows and the total that follows it. Its *evidence* is in bits: -log2 of the
probability that an ordinary row would match the sum or the mean as closely. A cell's *rarity* is
in bits too: -log2 of the frequency of similar cells in its column.
"""

import math
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MAX_NUMERIC_COLUMNS = 7  # that are checked
MAX_DEPTH = 6  # consecutive total rows
WINDOW_ROWS = 200  # a group with more rows must start the table or follow a rare row
END_ROW_COUNT = 1000  # rows at each end of a long table that decide whether all of it is parsed
MAX_DUPLICATE_GROUPS = 8  # so many groups without evidence are duplicate rows, and not totals
# Evidence, in bits.
MIN_EVIDENCE = 12  # of groups that cover all rows, together
MIN_PARTIAL_EVIDENCE = 22  # of groups that cover only some rows, together
MIN_UNMARKED_EVIDENCE = 10  # of the average group, if no label or blank distinguishes its total
MIN_INNER_EVIDENCE = 3  # of a subtotal directly above a total
NEGLIGIBLE_EVIDENCE = 1
EXACT_MATCH_EVIDENCE = 1e-3  # the minimum for an exact match, however probable
DUPLICATE_EVIDENCE = 1e-9  # of a row that equals the row above
LABEL_EVIDENCE = 2 * MIN_EVIDENCE  # added for a label such as "Total"
MISMATCH_PENALTY = 2  # for each column that is neither a sum nor a mean
SKIPPED_ROW_PENALTY = 2  # for each skipped outer total, since each try risks a false match
# Rarity, in bits.
HIGH_RARITY = 5  # a rarer row may end the previous group
EXTREME_RARITY = 7  # a row that is this rare is probably a total

_NUMBER = "^[^0-9]{0,6}[0-9][0-9.,'’ \xa0\u202f]*(e[-+]?[0-9]+)?[^0-9]{0,5}$"
_FLOAT = r"^-?(\d{0,20}\.)?\d{1,20}(e-?\d\d?)?$"
_LABEL = r"^(grand |sub-?)?(totals?|sum|average|mean)\W*$"  # only a hint, for very small numbers


class _Features(NamedTuple):
    """The features of each cell, as arrays of shape (rows, columns)."""

    values: np.ndarray  # NaN for text
    precision: np.ndarray  # the unit of the number's last digit
    duplicate_fraction: np.ndarray  # of the column's cells that equal this one
    rarity: np.ndarray
    is_label: np.ndarray

    def select_cells(self, index: Any) -> "_Features":
        return _Features(*(array[index] for array in self))


class _Group(NamedTuple):
    evidence: float
    row: int  # the total, which aggregates the rows from `start` to `row - 1`
    start: int


def find_total_rows(table: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Return those of `rows` that are totals or subtotals, whether below or above their groups."""
    sample = table.iloc[rows[[0, len(rows) // 2, -1]]].to_numpy(object).T
    is_number = np.array([[bool(re.match(_NUMBER, str(x))) for x in column] for column in sample])
    numeric_columns = np.argsort(-is_number.sum(axis=1), kind="stable")[:MAX_NUMERIC_COLUMNS]
    columns = np.union1d(numeric_columns, [0])  # the first column may hold labels
    if len(rows) > 2 * END_ROW_COUNT:
        ends = table.iloc[rows[np.r_[:END_ROW_COUNT, -END_ROW_COUNT:0]], columns]
        if not _has_signs_of_totals(_compute_features(ends)):
            return rows[:0]
    table = table.iloc[rows]
    features = _drop_proportional_columns(_compute_features(table.iloc[:, columns]))
    is_total = np.zeros(len(rows), bool)
    while len(totals := _find_inner_totals(table, features, np.flatnonzero(~is_total))):
        is_total[totals] = True
    first_total = is_total.argmax()
    if first_total >= max(len(rows) - MAX_DEPTH, 2 * MAX_DEPTH):  # a tax or a median may follow it
        footer = np.arange(first_total, len(rows))
        is_marked, _ = _classify_labels(table, footer, np.arange(first_total))
        is_total[footer] |= is_marked
    return rows[is_total]


def _has_signs_of_totals(features: _Features) -> bool:
    """Return whether the first or last row is rare or near the mean, or any row is a total."""
    errors = np.ma.masked_invalid(features.values[:, None] - features.values[[0, -1]])
    is_near_mean = abs(errors.mean(axis=0)) < 0.1 * abs(errors).mean(axis=0)  # (2, columns)
    if features.rarity[[0, -1]].max() >= EXTREME_RARITY or (is_near_mean.mean(axis=1) > 0.7).any():
        return True
    return bool(_find_groups(features) or _find_groups(features.select_cells(np.s_[::-1])))


@np.errstate(all="ignore")
def _drop_proportional_columns(features: _Features) -> _Features:
    """Drop each multiple of an earlier column: a tax adds up wherever the price does."""
    values = features.values[:WINDOW_ROWS]
    ratios = np.ma.masked_invalid(values[:, :, None] / values[:, None, :])
    is_typical_ratio = abs(ratios / np.ma.median(ratios, axis=0) - 1) < 0.02
    is_proportional = (is_typical_ratio.mean(axis=0) > 0.8).filled(False)  # (columns, columns)
    return features.select_cells(np.s_[:, ~np.tril(is_proportional, -1).any(axis=1)])


def _find_inner_totals(table: pd.DataFrame, features: _Features, rows: np.ndarray) -> np.ndarray:
    """Return the innermost totals among `rows`, in the direction that has more of them."""
    candidates = [rows[:0]]
    for order in (rows, rows[::-1]):
        if groups := _find_groups(features.select_cells(order)):
            totals = order[[group.row for group in groups]]
            is_marked, is_ordinary = _classify_labels(table, totals, rows)
            is_certain = np.mean([group.evidence for group in groups]) >= MIN_UNMARKED_EVIDENCE
            candidates.append(totals[is_marked | (is_certain & ~is_ordinary)])
    return max(candidates, key=len)


def _classify_labels(
    table: pd.DataFrame, candidates: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which candidates have a distinctive label or blank, and which a data row's label."""
    data_rows = np.setdiff1d(rows, candidates)
    is_marked, is_ordinary = np.zeros((2, len(candidates)), bool)
    for _, column in table.items():
        texts = column.iloc[candidates].map(str).str.strip()
        is_text = ~texts.str.match(_NUMBER).to_numpy(bool)
        if not is_text.any():
            continue
        counts = column.iloc[data_rows].map(str).str.strip().value_counts()
        is_distinctive = (texts.map(texts.value_counts()) > texts.map(counts).fillna(0)).to_numpy()
        # Among mostly unique names, a new name is no evidence, but a blank is.
        has_names = len(counts) > len(data_rows) / 2 and not re.match(_NUMBER, counts.index[0])
        is_marked |= is_distinctive & ((texts == "").to_numpy() if has_names else is_text)
        is_ordinary |= ~is_distinctive & is_text
    return is_marked, is_ordinary


def _parse_numbers_leniently(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's number, or NaN, and the unit of its last digit.

    Unlike `parse_number`, this needs no specification and ignores any affix, since a column's
    notation can be inferred only after its totals are dropped.
    """
    texts = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "")
    texts = pc.replace_substring_regex(texts, r"^\D*[-−(]|^(.*)-$", r"-\1")  # (5) and 5- are -5
    texts = pc.replace_substring_regex(texts, r"^(-?)\D*[a-z]\.?|\D+$|[^-\d.,e]", r"\1")  # affixes
    for mark in ",.":  # a thousands separator if it can be one in every cell
        grouped = rf"^([^{mark}]*|-?[1-9]\d?\d?([{mark}]\d\d\d)+([.,]\d+)?)$"
        if pc.all(pc.match_substring_regex(texts, grouped)).as_py():
            texts = pc.replace_substring(texts, mark, "")
    texts = pc.replace_substring(texts, ",", ".")
    texts = pc.if_else(pc.match_substring_regex(texts, _FLOAT), texts, "nan")
    decimal_counts = pc.binary_length(pc.replace_substring_regex(texts, r"^[^.]*\.?", ""))
    return np.asarray(texts.cast(pa.float64())), 0.1 ** np.asarray(decimal_counts)


def _compute_features(cells: pd.DataFrame) -> _Features:
    features = np.empty((5, *cells.shape))
    for j, (_, column) in enumerate(cells.items()):
        column = column.map(str) if column.dtype == object else column
        indices, distinct = pd.factorize(column.astype("string[pyarrow]").fillna("").array)
        texts = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(distinct)))
        values, precision = (array[indices] for array in _parse_numbers_leniently(texts))
        counts = np.bincount(indices)[indices]
        is_blank = np.asarray(pc.equal(texts, ""))[indices]
        rarity = _compute_rarity(values, indices, is_blank)
        is_label = np.asarray(pc.match_substring_regex(texts, _LABEL))[indices] & (counts == 1)
        features[..., j] = values, precision, (counts - 1) / len(indices), rarity, is_label
    return _Features(*features)


def _compute_rarity(values: np.ndarray, indices: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """Bin blanks as 0, text as 1 to 4 by how it differs from its neighbors, and numbers from 5."""
    differs = {shift: indices != np.roll(indices, shift) for shift in (1, -1, 5, -5)}
    isolation = sum(differs[distance] & differs[-distance] for distance in (1, 5))
    text_bins = np.where(is_blank, 0, 1 + isolation + (np.bincount(indices) == 1)[indices])
    magnitudes = np.nan_to_num(abs(values), posinf=0)
    relative_magnitudes = np.maximum(magnitudes / (magnitudes.mean() or 1), 1)
    number_bins = 5 + np.log2(relative_magnitudes).astype(int) // 2  # a bin spans a factor of 4
    bins = np.where(np.isfinite(values), number_bins, text_bins)
    return -np.log2(np.bincount(bins)[bins] / len(bins))


@np.errstate(all="ignore")
def _find_groups(features: _Features) -> list[_Group]:
    """Return adjacent groups, from the last row up, as far as the evidence for them suffices."""
    search = _GroupSearch(features)
    groups: list[_Group] = []
    evidence: list[float] = []
    end = row_count = len(features.values)
    while end > 1 and (len(groups) != MAX_DUPLICATE_GROUPS or sum(evidence) > NEGLIGIBLE_EVIDENCE):
        group = search.find_last_group(end)
        is_unconfirmed = sum(evidence[:MAX_DUPLICATE_GROUPS]) < NEGLIGIBLE_EVIDENCE
        if not group.evidence or (is_unconfirmed and search.is_recurrence(group)):
            break
        groups.append(group)
        evidence.append(group.evidence)
        end = group.start
    if groups and end <= 1:  # they cover the table
        skipped_row_count = row_count - 1 - groups[0].row
        if sum(evidence) >= MIN_EVIDENCE + SKIPPED_ROW_PENALTY * skipped_row_count:
            return groups
    return groups[: (np.cumsum(evidence[::-1]) >= MIN_PARTIAL_EVIDENCE).sum()]


class _GroupSearch:
    """Scores a row as the total of the rows above it."""

    def __init__(self, features: _Features) -> None:
        self.features = features
        self.is_number = abs(features.values) < 1e100  # so that its square is finite
        self.values = np.where(self.is_number, features.values, 0)
        self.row_rarity = features.rarity.max(axis=1)
        self.rare_starts = np.flatnonzero(self.row_rarity > HIGH_RARITY) + 1
        terms = np.stack([self.is_number, self.values, abs(self.values), self.values**2])
        self.suffix_sums = terms[:, ::-1].cumsum(axis=1)[:, ::-1]

    def find_last_group(self, end: int) -> _Group:
        """Return the best group whose total is shortly before `end`, skipping outer totals."""
        best = _Group(evidence=0, row=0, start=0)
        for row in range(end - 1, max(end - 1 - MAX_DEPTH, 0), -1):
            group = self._find_group_ending_at(row)
            min_evidence = max(EXTREME_RARITY - self.row_rarity[row], MIN_INNER_EVIDENCE)
            is_inner = row == best.row - 1 and group.evidence > min_evidence
            is_previous_group = group.evidence > 0 and row < best.start
            if is_previous_group or (best.evidence > MIN_EVIDENCE and not is_inner):
                break
            if is_inner or group.evidence > best.evidence:
                best = group
        return best

    def is_recurrence(self, group: _Group) -> bool:
        """Return whether most nearby rows match likewise, as in a Fibonacci or doubling series."""
        column = self._compute_evidence(group.row, np.array([group.start])).argmax()
        nearby_rows = range(max(group.row - 5, 2), min(group.row + 5, len(self.values)))
        match_count = 0
        for row in nearby_rows:
            starts = np.clip([group.start, group.start + row - group.row], 0, row)  # fixed, sliding
            if self._compute_evidence(row, starts)[:, column].max() > EXACT_MATCH_EVIDENCE:
                match_count += 1
        return match_count > max(len(nearby_rows) / 2, 1)

    def _find_group_ending_at(self, row: int) -> _Group:
        is_repeated = (self.values[row] == self.values[row - 1])[self.is_number[row]]
        if self.values[row].any() and is_repeated.all():
            return _Group(DUPLICATE_EVIDENCE, row, row - 1)  # a duplicate, or the total of one row
        rare_starts = self.rare_starts[: np.searchsorted(self.rare_starts, row)][-WINDOW_ROWS:]
        starts = np.concatenate([[0], rare_starts, np.arange(max(row - WINDOW_ROWS, 0), row)])
        evidence = self._compute_evidence(row, starts).sum(axis=1)
        evidence += np.clip(evidence, 0, min(self.row_rarity[row], HIGH_RARITY))
        if self.features.is_label[row].any() and evidence[0] > 0 and row > 1:
            evidence[0] += LABEL_EVIDENCE
        # A correction for multiple comparisons: many starts are tried, but few follow a rare row.
        penalties = np.maximum(1.5 * np.log2(row - starts) + 1 - self.row_rarity[starts - 1], 0)
        evidence -= np.where(starts > 0, penalties, 0)
        return _Group(evidence.max(), row, starts[evidence.argmax()])

    def _compute_evidence(self, row: int, starts: np.ndarray) -> np.ndarray:
        """Return the evidence (starts, columns) that `row` is the sum or mean from each start."""
        sums = self.suffix_sums[:, starts] - self.suffix_sums[:, [row]]
        count, total, absolute_total, square_total = sums
        value = self.values[row]
        errors = abs(np.stack([total, total / count]) - value)  # (2, starts, columns): sum, mean
        first_neighbor = max(row - 3, 0)

        neighbor_precision = self.features.precision[first_neighbor:row].min(axis=0)
        precision = np.maximum(self.features.precision[row], neighbor_precision) + 1e-9 * abs(value)
        is_match = errors < precision * [np.sqrt(count), count > 0]  # rounding errors add in a sum

        # An ordinary value matches with probability (width of a match) / (width of its range).
        millionths = self.values[first_neighbor : row + 1].T * 1e6
        step = np.array([math.gcd(*map(round, column)) / 1e6 for column in millionths])
        match_width = 2 * errors + step + 1e-6 * abs(value)
        # This is 0 if one term dominates the sum.
        sum_range = np.clip(absolute_total - np.sqrt(square_total), 0, abs(value))
        neighbor_distance = abs(self.values[first_neighbor:row] - value).mean(axis=0)
        std = np.sqrt(abs(square_total / count - (total / count) ** 2))
        mean_range = np.fmin(np.minimum(neighbor_distance, abs(value)), std)
        duplicate_fraction = self.features.duplicate_fraction[row]
        probability = np.maximum(match_width / [sum_range, mean_range], duplicate_fraction)

        min_evidence = np.where(errors < 1e-9, EXACT_MATCH_EVIDENCE, 0)
        evidence = np.fmax(-np.log2(probability) - 1, min_evidence)  # 1 bit for trying both
        return np.where(is_match, evidence, -MISMATCH_PENALTY).max(axis=0) * self.is_number[row]
