"""A model that is trained on one format of a table predicts the same from any other."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from xnn_lib import XNNRulesRegressor, read_table
from xnn_lib.errors import InputError
from xnn_lib.report.predicting import predict_file

ROW_COUNT = 400


def format_as_text(X, decimal, date_format):
    marks = str.maketrans(",.", ".," if decimal == "," else ",.")
    minutes = X["wait"].dt.total_seconds() / 60
    return X.assign(
        fraction=X["fraction"].map(lambda value: str(value).translate(marks)),
        price=X["price"].map(lambda value: f"{value:,.2f}".translate(marks), na_action="ignore"),
        day=X["day"].dt.strftime(date_format),
        wait=[f"{value // 60:.0f}:{value % 60:02.0f}" for value in minutes],
        paid=X["paid"].map({True: "yes", False: "no"}),
    )


def write_workbook(X, path):
    """Store `X` as a spreadsheet would, with its zip codes converted to numbers."""
    X = X.astype({"zip": int}).astype(object).where(X.notna(), None)
    number_formats = {"fraction": "0%", "day": "d mmm yyyy", "wait": "[h]:mm"}
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, X.columns)
        for j, name in enumerate(X):
            cell_format = workbook.add_format({"num_format": number_formats.get(name, "General")})
            sheet.write_column(1, j, X[name].tolist(), cell_format)


FILE_WRITERS = {
    "plain.csv": lambda X, path: X.to_csv(path, index=False),
    "german.csv": lambda X, path: format_as_text(X, ",", "%d.%m.%Y").to_csv(
        path, index=False, sep=";", encoding="cp1252"
    ),
    "american.txt": lambda X, path: format_as_text(X, ".", "%m/%d/%y").to_csv(
        path, index=False, sep="\t", encoding="utf-16"
    ),
    "workbook.xlsx": write_workbook,
    "table.parquet": lambda X, path: X.to_parquet(path),
}
FRAME_CONVERTERS = {
    "pandas": lambda X: X,
    "float32": lambda X: X.astype({"fraction": "float32", "price": "float32", "paid": "int8"}),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda X: X.astype(object),
    "categories": lambda X: X.astype({"city": "category", "zip": "category", "paid": "category"}),
    "text": lambda X: format_as_text(X, ".", "%m/%d/%Y"),
    "pyarrow": lambda X: pa.table(X.assign(day=X["day"].dt.date)),
    "polars": lambda X: pl.from_pandas(X).with_columns(pl.col("day").cast(pl.Date)),
}
FORMATS = [*FILE_WRITERS, *FRAME_CONVERTERS]
DATE_ORDERS = {"german.csv": "dmy", "american.txt": "mdy", "text": "mdy"}


def has_ambiguous_dates(training_format, input_format):
    """A file can show its own order of day and month. A frame's rows are parsed independently."""
    orders = (DATE_ORDERS.get(training_format), DATE_ORDERS.get(input_format))
    return set(orders) == {"dmy", "mdy"} or (input_format == "text" and orders[0] is None)


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"fraction": rng.integers(0, 10, ROW_COUNT) / 10})
    is_missing = rng.random(ROW_COUNT) < 0.1
    X["price"] = np.where(is_missing, np.nan, rng.integers(0, 40, ROW_COUNT) * 100.25)
    X["day"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 400, ROW_COUNT), "D")
    X["wait"] = pd.to_timedelta(rng.integers(0, 2000, ROW_COUNT), "min")
    X["city"] = rng.choice(["Zürich", "São Paulo", "Cork, East", "None"], ROW_COUNT)
    X["zip"] = rng.choice(["01234", "00501", "90210"], ROW_COUNT)
    X["paid"] = rng.random(ROW_COUNT) < 0.4
    steps = [X["fraction"] > 0.3, X["price"] > 1500, X["day"] > "2023-07-01", X["wait"] > "10h"]
    steps += [X["city"] == "Zürich", X["zip"] == "01234", X["paid"]]
    return X, sum(float(weight) * step for weight, step in enumerate(steps, start=1))


@pytest.fixture(scope="module", params=[60, pytest.param(ROW_COUNT, marks=pytest.mark.slow)])
def inputs(request, dataset, tmp_path_factory):
    """Return the first rows of the dataset in each format, as a frame or a path."""
    X = dataset[0][: request.param]
    directory = tmp_path_factory.mktemp("inputs")
    for name, write_file in FILE_WRITERS.items():
        write_file(X, directory / name)
    frames = {name: convert(X) for name, convert in FRAME_CONVERTERS.items()}
    return frames | {name: directory / name for name in FILE_WRITERS}


@pytest.mark.parametrize("training_format", FORMATS)
def test_predict_is_independent_of_format(training_format, dataset, inputs, tmp_path):
    X, y = dataset
    if training_format in FILE_WRITERS:
        FILE_WRITERS[training_format](X, tmp_path / training_format)
        X_train = read_table(tmp_path / training_format)
    else:
        X_train = FRAME_CONVERTERS[training_format](X)
    model = XNNRulesRegressor(
        max_rules=7, max_conditions=1, teacher=False, slopes=False, categorical=["zip", "paid"]
    )
    expected = model.fit(X_train, y).predict(X_train)
    assert len(model.get_required_columns()) == 7
    assert np.abs(expected - y).mean() < 0.2
    model.save(tmp_path / "model.xnn")
    expected = expected[: len(inputs["pandas"])]

    def predict_from_format(name):
        if name in FRAME_CONVERTERS:
            return model.predict(inputs[name])
        predict_file(tmp_path / "model.xnn", inputs[name], tmp_path / "out.parquet", overwrite=True)
        return pd.read_parquet(tmp_path / "out.parquet")["prediction"]

    for name in FORMATS:
        if has_ambiguous_dates(training_format, name):
            with pytest.raises(InputError, match="two ways|day or month first|decimal mark ','"):
                predict_from_format(name)
        else:
            actual = predict_from_format(name)
            np.testing.assert_allclose(actual, expected, atol=1e-9, err_msg=name)
