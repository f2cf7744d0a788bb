"""The train/test split, which keeps duplicates and rows that share an identifier on one side."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from xnn_lib.errors import InputError
from xnn_lib.report.data_preparation import PreparedData
from xnn_lib.report.report_options import MIN_GROUP_SIZE
from xnn_lib.tables.category_levels import format_level
from xnn_lib.tables.labeled_rows import assign_folds

FOLD_COUNT = 5
TEST_FRACTION, TRAIN_FRACTION = 0.2, 0.8
MIN_SPLIT_ROW_COUNT = 5  # on each side
MAX_GROUP_GROWTH = 1.5  # of the largest group, when an identifier joins groups
PLACEHOLDER_PATTERN = r"-\d+|\D*0[0\W]*|[9\W]{3,}|\W*|n/?a|none|null|unknown|guest|anonymous"
MIN_PLACEHOLDER_RATIO = 5  # of a placeholder's row count to the median identifier's


@dataclass(frozen=True)
class Holdout:
    train: np.ndarray  # (rows,) booleans
    test: np.ndarray
    groups: np.ndarray
    description: str = ""
    grouping_note: str = ""  # the part of `description` that says what forms a group

    def get_validation_error(self, data: PreparedData) -> str:
        """Return why this split of `data` is unusable, or ""."""
        train, test = data.y[self.train], data.y[self.test]
        if min(len(train), len(test)) < MIN_SPLIT_ROW_COUNT:
            return f"that leaves {len(train)} rows to train on and {len(test)} to test on"
        if data.is_classification and (train.nunique() < data.y.nunique() or test.nunique() < 2):
            return "that leaves a class on one side only"
        return ""


def make_holdout(data: PreparedData) -> Holdout:
    """Choose the test rows: the latest by `options.date`, or else a random fold of groups."""
    groups, grouping_note = _link_rows(data)
    if date_column := data.options.date:
        dates = data.table[date_column]
        if dates.dtype.kind not in "Miuf" or dates.isna().any():
            raise InputError(f"--date needs a date or a number in every row of {date_column!r}.")
        holdout = split_by_mask(mask_latest_rows(dates), groups)
        if unused_count := int((~holdout.train & ~holdout.test).sum()):
            grouping_note += (
                f" So {unused_count:,} earlier row(s) were not used for training or testing."
            )
        description = f"the latest rows by {date_column}.{grouping_note}"
    else:
        y = pd.factorize(data.y, sort=True)[0] if data.is_classification else data.y.to_numpy(float)
        fold_count = int(np.clip((groups.max() + 1) // 2, 3, FOLD_COUNT))  # two groups a fold
        folds = assign_folds(y, fold_count, data.options.seed, groups)
        # Take the first fold within 0.05 of the size: a large group can dominate a fold.
        size_errors = [abs(np.mean(folds == fold) - TEST_FRACTION) for fold in range(fold_count)]
        is_test = folds == np.argmin(np.maximum(size_errors, 0.05))
        holdout = Holdout(~is_test, is_test, groups)
        size = "fifth" if abs(is_test.mean() - TEST_FRACTION) < 0.02 else f"{is_test.mean():.0%}"
        description = f"a random {size} of the table.{grouping_note}"
    if problem := holdout.get_validation_error(data):
        raise InputError(f"The test rows would be {description} But {problem}.")
    return replace(holdout, description=description, grouping_note=grouping_note)


def mask_latest_rows(dates: pd.Series) -> np.ndarray:
    """Mask the latest fifth of the rows, or the latest date if ties leave that fifth empty."""
    is_latest = (dates.rank(method="min") > TRAIN_FRACTION * dates.count()).to_numpy()
    return is_latest if is_latest.any() else (dates == dates.max()).to_numpy()


def split_by_mask(is_test: np.ndarray, groups: np.ndarray) -> Holdout:
    """Test on `is_test`, and train on the groups that have no test row."""
    return Holdout(~np.isin(groups, groups[is_test]), is_test, groups)


def _link_rows(data: PreparedData) -> tuple[np.ndarray, str]:
    """Return a group for each row, and sentences that say which rows the groups join."""
    groups = np.arange(len(data.y))
    criteria = []
    caveats = ""
    if (data.duplicate_codes >= 0).any():
        groups = _merge_groups(groups, data.duplicate_codes)
        criteria.append("are equal in every input column")
    # The finest first: a patient before the doctor whom many patients share.
    names = [*data.identifier_columns, *data.key_columns]
    names.sort(key=lambda name: -data.table[name].nunique())
    for name in dict.fromkeys(filter(None, [data.options.group, *names])):
        is_requested = name == data.options.group
        is_placeholder = _mask_placeholders(data.table[name], data.X) & (not is_requested)
        codes = np.where(is_placeholder, -1, pd.factorize(data.table[name])[0])
        max_code_size = np.bincount(codes[codes >= 0]).max(initial=0)
        if max_code_size < 2:
            continue
        merged = _merge_groups(groups, codes)
        # Shared first names and surnames can chain most of a table into one group.
        largest_size = max(max_code_size, np.bincount(groups).max())
        size_limit = max(len(codes) / 3, MAX_GROUP_GROWTH * largest_size)
        if is_requested or (merged.max() >= FOLD_COUNT and np.bincount(merged).max() <= size_limit):
            groups = merged
            criteria.append(f"have the same {name}")
            if row_count := int(is_placeholder.sum()):
                caveats += f" A placeholder for {name}, on {row_count:,} rows, did not link them."
            continue
        if not data.options.group:
            _reject_predictive_identifier(data, name, codes)
        caveats += f" Rows with the same {name} may be on both sides: it leaves too few groups."
    summary = f" Rows that {', or '.join(criteria)} were kept on one side." if criteria else ""
    return groups, summary + caveats


def _reject_predictive_identifier(data: PreparedData, name: str, codes: np.ndarray) -> None:
    """Raise if a column that cannot link its rows is a key, or explains half of the variance."""
    targets = data.encoded_targets
    within_variance = targets[codes >= 0].groupby(codes[codes >= 0]).var().mean().sum()
    if name in data.key_columns or within_variance < targets.var().sum() / 2:
        role = "is an identifier that" if name in data.identifier_columns else "repeats values and"
        raise InputError(
            f"Column {name!r} {role} largely determines the target, but keeping its "
            "rows together leaves too few groups to test on. Name the column whose values "
            f"will be new with --group, or use {name!r} as an input with --keep."
        )


def _mask_placeholders(identifiers: pd.Series, X: pd.DataFrame) -> np.ndarray:
    """Mask a very frequent value such as 0, 99999 or "none", unless its rows share an attribute."""
    counts = identifiers.value_counts()
    top_counts = counts.iloc[:1000]
    texts = pd.Series([format_level(value) for value in top_counts.index], dtype=object)
    formats = texts.str.contains(r"\d") + 2 * texts.str.contains("@")  # a bit for each property
    is_suspect = texts.str.fullmatch(PLACEHOLDER_PATTERN, case=False)
    is_suspect |= formats != formats.mode()[0]
    min_count = max(MIN_GROUP_SIZE, MIN_PLACEHOLDER_RATIO * counts.iloc[1:].median())
    is_placeholder = np.zeros(len(identifiers), bool)
    for value in top_counts.index[is_suspect & (top_counts.to_numpy() > min_count)]:
        has_value = (identifiers == value).to_numpy(bool, na_value=False)
        constant_columns = X.columns[(X[has_value].nunique() == 1) & X[has_value].notna().all()]
        if (X[constant_columns].nunique() < len(counts) / 2).all():
            is_placeholder |= has_value
    return is_placeholder


def _merge_groups(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Merge the groups that share a code other than -1."""
    has_code = codes >= 0
    code_nodes = groups.max() + 1 + codes  # the graph's nodes are the groups, then the codes
    edges = groups[has_code], code_nodes[has_code]
    graph = coo_array((np.ones(has_code.sum(), bool), edges), shape=(code_nodes.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][groups]
