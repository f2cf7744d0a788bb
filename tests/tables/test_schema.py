import datetime

import numpy as np
import pandas as pd
import pytest

from xnn_lib.errors import InputError
from xnn_lib.tables.schema import Schema


def infer_column(values, **options):
    frame = pd.DataFrame({"x": values, "other": np.arange(len(values)) % 7})
    return Schema.learn(frame, **options).columns[0]


@pytest.mark.parametrize(
    "values, kind",
    [
        ([1.5, 2, np.nan], "number"),
        (pd.array([1, 2, None], "Int64"), "number"),
        (["1.5", " 2 ", "?"], "number"),
        (pd.to_timedelta([1, 2, None], "D"), "number"),
        (["007", "010", "12"], "category"),
        (["None", "NA", "low"], "category"),
        ([True, False, None], "category"),
        (pd.Categorical([1, 2, 3]), "category"),
        ([[1], [2], [1]], "category"),
        (["2024-01-31", "2024-02-01 10:00", ""], "date"),
        ([datetime.date(2024, 1, 1), datetime.date(2024, 1, 2), None], "date"),
        (pd.date_range("2024", periods=3, tz="Asia/Tokyo"), "date"),
        (pd.period_range("2024", periods=3, freq="M"), "date"),
        ([5, 5, 5], "ignored"),
        ([None, None, None], "ignored"),
    ],
)
def test_learn_infers_column_kind(values, kind):
    assert infer_column(pd.Series(values).repeat(20).reset_index(drop=True)).kind == kind


@pytest.mark.parametrize("convert_mask", [list, np.array])
def test_learn_accepts_categorical_mask(convert_mask):
    frame = pd.DataFrame(np.arange(90).reshape(30, 3) % 4)
    schema = Schema.learn(frame, categorical=convert_mask([False, False, True]))
    assert [column.kind for column in schema.columns] == ["number", "number", "category"]


@pytest.mark.parametrize(
    "categorical, message", [([True], "each of the 2 columns"), (["otherr"], "mean 'other'")]
)
def test_learn_rejects_invalid_categorical(categorical, message):
    with pytest.raises(InputError, match=message):
        infer_column([1, 2], categorical=categorical)


def test_learn_rejects_duplicate_column_name():
    with pytest.raises(InputError, match="More than one column is named 'a'"):
        Schema.learn(pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]))


def test_learn_rejects_ambiguous_dates():
    with pytest.raises(InputError, match="ambiguous.*to_datetime"):
        infer_column([f"3/{day}/2024" for day in range(1, 12)])


def test_learn_rejects_word_among_numbers():
    with pytest.raises(InputError, match="row 31 has 'refused'"):
        infer_column([*range(30), "refused"])


def test_learn_excludes_rare_category_from_levels():
    assert infer_column(["a"] * 1500 + ["b"] * 10 + ["c"] * 9).levels == ("a", "b")


def test_learn_limits_level_count():
    assert len(infer_column([f"v{i % 400}" for i in range(8000)]).levels) == 250


def test_learn_excludes_outliers_from_typical_range():
    assert infer_column([*np.linspace(18.5, 88.3, 1000), 2_500_000, -7]).typical_range == (15, 90)


def test_column_flags_values_far_outside_typical_range():
    column = infer_column(np.linspace(18.5, 88.3, 1000))
    is_out_of_range = column.is_out_of_range(np.array([3, 17, 100, 500, np.nan]))
    assert is_out_of_range.tolist() == [True, False, False, True, False]


@pytest.mark.parametrize(
    "values", [[1, 3], [1.0, 3.0], ["1", "3"], ["1.0", "3.0"], pd.array([1, 3], "Int8")]
)
def test_column_matches_numeric_level_in_any_dtype(values):
    column = infer_column([1, 2, 1, 3] * 10, categorical=["x"])
    assert column.parse_values(pd.Series(values)).tolist() == [0, 2]


def test_column_distinguishes_unseen_category_from_missing_value():
    column = infer_column([1, 2, 1, 3] * 10, categorical=["x"])
    np.testing.assert_array_equal(
        column.parse_values(pd.Series([9, None])), [column.other_code, np.nan]
    )


@pytest.mark.parametrize("values", [[True, False], [1, 0], [1.0, 0.0], ["TRUE", "false"]])
def test_column_matches_boolean_in_any_spelling(values):
    assert infer_column([True, True, False] * 10).parse_values(pd.Series(values)).tolist() == [0, 1]


def test_column_parses_date_in_any_dtype():
    dates = pd.Series(pd.to_datetime(["1970-01-02", "1969-12-31"]))
    column = infer_column(dates.repeat(5).to_numpy())
    utc_dates = dates.dt.tz_localize("UTC")
    for values in (dates, dates.astype("datetime64[ms]"), dates.astype(str), utc_dates):
        assert column.parse_values(values).tolist() == [86400, -86400]


def test_column_parses_date_in_training_order():
    column = infer_column([f"3/{day}/2024" for day in range(1, 31)])
    assert column.parse_values(pd.Series(["1/2/1970"])) == [86400]


def test_column_parses_two_digit_year_in_training_century():
    column = infer_column(pd.date_range("1930", "2000", periods=50))
    assert column.parse_values(pd.Series(["01-Jan-35"])) == [pd.Timestamp("1935").timestamp()]


def test_schema_matches_columns_by_name():
    frame = pd.DataFrame({"a": [1, 2], ("b", 1): [3, 4], 7: [5, 6]})
    parsed = Schema.learn(frame).parse_table(frame.iloc[:, ::-1].assign(extra="x"))
    assert [values.tolist() for values in parsed.values()] == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    "table, message",
    [
        ({"Age": [1]}, "lacks 'age'.*Did you mean 'Age'"),
        ({"age": [np.inf]}, "'age' contains infinity"),
        ({"age": ["old"]}, "'age' holds numbers.*'old'"),
        ({"age": []}, "empty"),
    ],
)
def test_schema_rejects_invalid_table(table, message):
    with pytest.raises(InputError, match=message):
        Schema.learn(pd.DataFrame({"age": [1, 2]})).parse_table(pd.DataFrame(table))
