"""The parser gives manually computed values, at training and at prediction."""

import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from xnn_lib import read_table
from xnn_lib.errors import InputError
from xnn_lib.tables.format_inference import Notation
from xnn_lib.tables.schema import Schema

TIMESTAMPS = pd.Series(pd.date_range("2022-01-01 08:15", periods=60, freq="131h", unit="us"))


def infer_column(values):
    return Schema.learn(pd.DataFrame({"x": values})).columns[0]


@pytest.fixture
def read_cells(tmp_path):
    def read_column(cells, **options):
        pd.DataFrame({"x": cells, "y": 1}).to_csv(tmp_path / "table.csv", index=False)
        return read_table(tmp_path / "table.csv", **options)["x"]

    return read_column


@pytest.fixture
def read_workbook_cells(tmp_path):
    def read_column(cells, **options):
        path = tmp_path / "table.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "m/d/yyyy"}) as workbook:
            workbook.add_worksheet().write_column(0, 0, ["x", *cells])
        return read_table(path, **options)["x"]

    return read_column


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y/%m/%d %H:%M",
        "%d%b%Y:%H:%M:%S",
        "%d%b%y:%H:%M",
        "%A, %B %d, %Y %I:%M %p",
        "%d/%m/%Y, %H:%M",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%b-%d %H:%M:%S.%f",
        "%B %dth, %Y at %I:%M%p",
    ],
)
def test_read_table_parses_timestamp_format(date_format, read_cells):
    assert read_cells(TIMESTAMPS.dt.strftime(date_format)).tolist() == TIMESTAMPS.tolist()


@pytest.mark.parametrize("zone, hours", [(" UTC", 0), ("Z", 0), ("+02:00", -2), (" -0530", 5.5)])
def test_read_table_keeps_time_zone(zone, hours, read_cells):
    expected = (TIMESTAMPS + pd.Timedelta(hours=hours)).dt.tz_localize("UTC")
    assert read_cells(TIMESTAMPS.astype(str) + zone).tolist() == expected.tolist()


@pytest.mark.parametrize("cells", [["08.2023", "10.2023"], ["8.2023", "10.2024"]])
def test_read_table_parses_dotted_months(cells, read_cells):
    assert read_cells(cells)[0] == pd.Timestamp("2023-08-01")


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["1.2000", "2.2000"], [1.2, 2.2]),
        (["2.434", "0", "3.000"], [2.434, 0, 3]),
        (["2.434", "7", "1.5"], [2.434, 7, 1.5]),
        (["2,434", "700"], [2434, 700]),
        (["$.50", "$2"], [0.5, 2]),
        (["1.1.9", "1.1.10", "2.0.0"], ["1.1.9", "1.1.10", "2.0.0"]),
        (["1/2000", "1/4000"], ["1/2000", "1/4000"]),
        (["2020-1", "2020-2"], ["2020-1", "2020-2"]),
    ],
)
def test_read_table_leaves_ordinary_values(cells, expected, read_cells):
    assert read_cells(cells).tolist() == expected


@pytest.mark.parametrize(
    "cells, message",
    [
        (["2.434", "700", "12"], "'2.434' can be read in two ways"),
        (["1.1.10", "1.2.10", "2.3.11"], "'1.1.10' may be a code"),
        ([*map(str, range(10, 40)), "12²"], "row 31 has '12²'"),
        (["2022-01-02", "2022-12-01", "13/01/2022"], "swapped their day and month"),
    ],
)
def test_read_table_rejects_ambiguous_values(cells, message, read_cells):
    with pytest.raises(InputError, match=message):
        read_cells(cells)


@pytest.mark.parametrize("marker", ["\\N", "..", "---", "#NV", "#¡VALOR!", "#DIV/0!", "n.a.", "*"])
def test_read_table_finds_missing_value_marker(marker, read_cells):
    assert read_cells(["1.5", marker, "2"]).isna().tolist() == [False, True, False]


def test_decimal_option_applies_to_text_cells_only(read_workbook_cells):
    assert read_workbook_cells(["2.434", 2.434, "7"], decimal=",").tolist() == [2434, 2.434, 7]


def test_read_table_accepts_date_cells_beside_text_dates(read_workbook_cells):
    dates = read_workbook_cells([datetime(2022, 1, 20), "13/01/2022"])
    assert dates.dt.day.tolist() == [20, 13]


@pytest.mark.parametrize(
    "training, text, message",
    [
        (np.arange(100), "5k", "no unit"),
        (np.arange(100), "40%", "no unit"),
        (np.arange(100), "1:30", "no unit"),
        (np.arange(100) * 500, "15.000", "decimal mark or a thousands separator"),
        (np.arange(100) / 7, "1,234", "decimal mark or a thousands separator"),
        ([f"{i}%" for i in range(50)], "12", "the unit '%' is missing"),
        ([f"${i}" for i in range(50)], "€5", "the unit '\\$'"),
        ([f"{i} kg" for i in range(30)], "3 lb", "'3 lb'.*the unit 'kg'"),
        (TIMESTAMPS, "01/02/2022", "day or month first"),
        (TIMESTAMPS, "2022-01-01 08:00+02:00", "training values had none"),
        (TIMESTAMPS.dt.tz_localize("Asia/Tokyo"), "2022-01-01 08:00", "has no time zone"),
    ],
)
def test_column_rejects_text_outside_specification(training, text, message):
    with pytest.raises(InputError, match=message):
        infer_column(training).parse_values(pd.Series([text]))


def test_column_with_time_zone_parses_any_zone():
    column = infer_column(TIMESTAMPS.dt.tz_localize("Asia/Tokyo"))
    assert column.parse_values(pd.Series([pd.Timestamp("1970-01-01 03:00+02:00")])) == [3600]


@pytest.mark.parametrize("training_zone, new_zone", [("Asia/Tokyo", None), (None, "Asia/Tokyo")])
def test_column_rejects_timestamps_with_other_zone_awareness(training_zone, new_zone):
    column = infer_column(TIMESTAMPS.dt.tz_localize(training_zone))
    with pytest.raises(InputError, match="time zone"):
        column.parse_values(TIMESTAMPS.dt.tz_localize(new_zone))


def test_schema_counts_blank_category_as_missing():
    column = infer_column(["a", "b", "", " ?"] * 20)
    assert column.levels == ("a", "b")
    assert column.missing_fraction == 0.5


def test_column_can_be_pickled_after_parsing():
    column = infer_column(["İzmir", "Bursa", "Bursa"] * 20)
    column.parse_values(pd.Series(["Bursa"]))
    assert pickle.loads(pickle.dumps(column)).parse_values(pd.Series(["İZMİR"])) == [1]


def test_notation_reads_attributes_saved_as_json():
    saved = {"format": "dmy", "short_years": True, "layouts": ["%Y %b %d"], "unknown_key": 1}
    expected = Notation("dmy", has_two_digit_years=True, extra_date_formats=("%Y %b %d",))
    assert Notation.from_attributes(saved) == expected


def test_schema_drops_column_of_blank_text():
    frame = pd.DataFrame({"x": ["", "?"] * 20, "y": np.arange(40) % 7})
    assert Schema.learn(frame).columns[0].reason == "empty"
