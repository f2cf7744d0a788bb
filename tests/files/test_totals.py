"""Totals and subtotals are found by arithmetic, and ordinary rows are never mistaken for them."""

import re

import numpy as np
import pandas as pd
import pytest

from xnn_lib import read_table
from xnn_lib.files.totals import find_total_rows

NUMBER_FORMATS = {
    "plain": "{:.2f}".format,
    "rounded": "{:.0f}".format,
    "dollars": "${:,.2f}".format,
    "accounting": "({:,.2f})".format,
    "euros": lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
    "spaces": lambda value: f"{value:,.2f} zł".translate(str.maketrans(",.", "\xa0,")),
    "float": float,
}


def make_summarized_table(group_sizes, aggregate="sum", label="Razem", format_number=float):
    """Return a table and its mask of totals. Nested lists of sizes give nested groups."""
    rng = np.random.default_rng(0)
    rows = []

    def append_group(size):
        if isinstance(size, list):
            values = np.vstack([append_group(part) for part in size])
        else:
            values = rng.lognormal(6, 1, (size, 2))
            rows.extend([False, "shop", *map(format_number, row)] for row in values)
        rows.append([True, label, *map(format_number, getattr(values, aggregate)(axis=0))])
        return values

    append_group(group_sizes)
    table = pd.DataFrame(rows, columns=["is_total", "name", "sales", "costs"])
    return table.iloc[:, 1:], table["is_total"].to_numpy()


def find_total_indices(table):
    return find_total_rows(table, np.arange(len(table))).tolist()


@pytest.mark.parametrize("step", [1, -1], ids=["below", "above"])
@pytest.mark.parametrize("aggregate", ["sum", "mean"])
@pytest.mark.parametrize(
    "group_sizes",
    [12, [8, 5, 9], [[4, 1, 6], [7], [3, 5, 1]], [[400, 300], [350, 450, 250]], 2500],
    ids=str,
)
def test_find_total_rows_finds_every_level(group_sizes, aggregate, step):
    table, is_total = make_summarized_table(group_sizes, aggregate)
    assert find_total_indices(table[::step]) == np.flatnonzero(is_total[::step]).tolist()


@pytest.mark.parametrize("name", NUMBER_FORMATS)
def test_find_total_rows_parses_formatted_numbers(name):
    table, is_total = make_summarized_table([9, 12, 7], format_number=NUMBER_FORMATS[name])
    assert find_total_indices(table) == np.flatnonzero(is_total).tolist()


@pytest.mark.parametrize(
    "group_sizes, aggregate", [([6, 9], "sum"), ([5] * 400, "sum"), (2500, "mean")], ids=range(3)
)
def test_find_total_rows_needs_no_label(group_sizes, aggregate):
    table, is_total = make_summarized_table(group_sizes, aggregate)
    assert find_total_indices(table[["sales", "costs"]]) == np.flatnonzero(is_total).tolist()


def test_find_total_rows_handles_identical_groups():
    group = [*(["shop", i] for i in range(1, 31)), ["", 465]]
    table = pd.DataFrame([*([*group, *group, ["", 930]] * 2), ["", 1860]])
    assert find_total_indices(table) == np.flatnonzero(table[0] == "").tolist()


def make_fibonacci_series(first, second, length):
    series = [first, second]
    while len(series) < length:
        series.append(series[-1] + series[-2])
    return series


ORDINARY_COLUMNS = {
    "coincidental sum": [1, 0, 2, 1, 4],
    "zeros": [0] * 30,
    "constant": [1250.75] * 30,
    "index": list(range(1, 31)),
    "sawtooth": [1, 2, 3] * 10,
    "duplicates": np.repeat(np.random.default_rng(0).lognormal(5, 1, 20).round(2), 2),
    "running total": np.random.default_rng(0).lognormal(5, 1, 30).round(2).cumsum(),
    "refund": [19.99, 523.17, -523.17, 0],
    "round prices": [9.99, 50, 100, 200, 300],
    "fibonacci": make_fibonacci_series(1, 1, 60),
    "short fibonacci": make_fibonacci_series(12_347, 45_119, 6),
    "doubling": [1237, *(1237 * 2**i for i in range(25))],
}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", ORDINARY_COLUMNS)
def test_find_total_rows_ignores_ordinary_column(name, step):
    assert find_total_indices(pd.DataFrame({"x": ORDINARY_COLUMNS[name][::step]})) == []


def test_find_total_rows_ignores_random_counts():
    rng = np.random.default_rng(0)
    shapes = rng.integers([3, 1], [15, 4], (100, 2))
    tables = [pd.DataFrame(rng.poisson(rng.choice([1, 3, 10]), shape)) for shape in shapes]
    assert [table for table in tables if find_total_indices(table)] == []


@pytest.mark.parametrize(
    "content",
    [
        "firm,sales,staff\nShell,250,7\nBP,310,9\nTotal,180,\n",
        "name,age,score\nAnn,31,7\nBob,45,9\nMax,28,\n",
        "health,visits\naverage,1\npoor,1\naverage,2\n",
    ],
)
def test_read_table_keeps_row_with_summary_word(content, tmp_path):
    (tmp_path / "table.csv").write_text(content, encoding="utf-8")
    assert len(read_table(tmp_path / "table.csv")) == 3


def test_read_table_notes_dropped_totals(tmp_path):
    table, _ = make_summarized_table([8, 5], format_number=NUMBER_FORMATS["euros"])
    table.to_csv(tmp_path / "table.csv", sep=";", index=False)
    (note,) = read_table(tmp_path / "table.csv").attrs["notes"]
    assert re.match(r"3 row.*totals.*row 9 ", note)


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_find_total_rows_ignores_proportional_columns(seed, has_labels):
    rng = np.random.default_rng(seed)
    units = rng.integers(1, 10, 300)
    table = pd.DataFrame({"region": rng.choice(list("ABCD"), 300), "units": units})
    table = table.assign(net=(units * 9.99).round(2), tax=(units * 1.8981).round(2))
    assert find_total_indices(table if has_labels else table.iloc[:, 1:]) == []


def test_find_total_rows_drops_footer_after_total():
    table, _ = make_summarized_table(40, label="Subtotal")
    subtotal = table.iloc[-1, 1:]
    table.loc[41] = ["VAT", *subtotal * 0.19]
    table.loc[42] = ["Total", *subtotal * 1.19]
    assert find_total_indices(table) == [40, 41, 42]
