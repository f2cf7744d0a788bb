from functools import partial

import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor
from xnn_lib.cli import main
from xnn_lib.report import bootstrap, model_fitting
from xnn_lib.report.data_preparation import prepare_data
from xnn_lib.report.holdout import make_holdout
from xnn_lib.report.report_options import parse_options


@pytest.fixture(scope="module", autouse=True)
def fast_reports():
    """Disable the teacher and most resamples, which take nearly all of a small report's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bootstrap, "RESAMPLE_COUNT", 20)
        for estimator in (XNNRulesClassifier, XNNRulesRegressor):
            patch.setattr(model_fitting, estimator.__name__, partial(estimator, teacher=False))
        yield


@pytest.fixture(scope="session")
def prepare_table():
    return lambda table, target="y", **options: prepare_data(
        table, parse_options(target, **options)
    )


@pytest.fixture(scope="session")
def fit_table(prepare_table):
    def fit_table(table, max_rules=5, **options):
        data = prepare_table(table, max_rules=max_rules, **options)
        return model_fitting.fit_on_holdout(data, make_holdout(data))

    return fit_table


@pytest.fixture
def customers(make_customers):
    X, y, _ = make_customers()
    return X.assign(y=y)


@pytest.fixture
def patients():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)).round(3), columns=["a", "b"])
    return table.assign(y=np.where(table["a"] + rng.normal(size=600) > 0.5, "ill", "well"))


@pytest.fixture(scope="session")
def age_header():
    return '</script><img src=x onerror="window.hacked=1"> $\\frac$ {age}'


@pytest.fixture(scope="session")
def make_awkward_customers(make_customers, age_header):
    """Customers with markup in a header, a formula and an umlaut as categories, and padded ids."""

    def make_table(row_count, seed):
        X, y, _ = make_customers(row_count, seed)
        X["customer_id"] = X["customer_id"].map("{:07}".format)
        X["plan"] = X["plan"].replace({'O\'Neil "pro"': "=1+1", "basic": "Käse"})
        return X.rename(columns={"age": age_header}), y

    return make_table


@pytest.fixture(scope="session")
def write_german_csv():
    options = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "encoding": "cp1252"}
    return partial(pd.DataFrame.to_csv, index=False, **options)


@pytest.fixture(scope="module")
def source_path(make_awkward_customers, write_german_csv, tmp_path_factory):
    X, y = make_awkward_customers(900, 0)
    X.loc[:8, "plan"] = "rare-secret"
    y[:9] = "left"
    path = tmp_path_factory.mktemp("report") / "my {file}.csv"
    write_german_csv(X.assign(Status=y), path)
    return path


@pytest.fixture(scope="module")
def report_directory(source_path, age_header):
    """The output of `xnn report` for `source_path`."""
    directory = source_path.parent / "out {x}"
    arguments = [str(source_path), "--target", "status", "--out", str(directory)]
    options = ["--threshold", "0.3", "--by", "plan", "--monotone", f"{age_header}=1"]
    assert main(["report", *arguments, *options]) == 0
    return directory
