import gc
import os

# Tests run in parallel, and oversubscribed threads slow torch many times over.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")
gc.set_threshold(50_000)  # the default spends much time scanning the large libraries' objects

import shutil  # noqa: E402

import matplotlib.pyplot as plt  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import pytest  # noqa: E402
from scipy.special import expit  # noqa: E402

import xnn_lib  # noqa: E402
from xnn_lib.datasets import load_dataset  # noqa: E402

CLASSIFIERS = {
    "XNNTab": lambda **parameters: xnn_lib.XNNTabClassifier(max_epochs=12, **parameters),
    "XNNRules": lambda **parameters: xnn_lib.XNNRulesClassifier(max_rules=10, **parameters),
    "TabNet": lambda **parameters: xnn_lib.TabNetClassifier(max_epochs=8, **parameters),
    "InterpreTabNet": lambda **parameters: xnn_lib.InterpreTabNetClassifier(**parameters),
    "strict": lambda **parameters: xnn_lib.InterpreTabNetClassifier(
        strict=True, max_epochs=12, **parameters
    ),
}


@pytest.fixture(params=CLASSIFIERS)
def make_classifier(request):
    return CLASSIFIERS[request.param]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def adult():
    X, y = load_dataset("adult")
    return X[:6000], y[:6000], X[-3000:], y[-3000:]


@pytest.fixture(scope="session")
def make_customers():
    """Return a factory of (X, y, true log-odds) for a synthetic dataset with every column type."""

    def make_dataset(n_rows=1500, seed=0):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(
            {
                "customer_id": rng.permutation(n_rows) + 10_000,
                "age": rng.integers(18, 80, n_rows),
                "income": np.where(
                    rng.random(n_rows) < 0.1, np.nan, rng.lognormal(10, 0.5, n_rows).round(2)
                ),
                "plan": rng.choice(["basic", "plus", 'O\'Neil "pro"', "None"], n_rows),
                "member": rng.random(n_rows) < 0.4,
                "joined": pd.Timestamp("2020-01-01")
                + pd.to_timedelta(rng.integers(0, 1200, n_rows), "D"),
                "calls": pd.array(rng.poisson(2, n_rows), "Int64"),
                "note": [f"note number {i} of {seed}" for i in range(n_rows)],
            }
        )
        score = (
            2.5 * (X["age"] > 50)
            + 2 * X["plan"].str.startswith("O")
            - 2 * X["member"]
            + 2.5 * X["income"].isna()
            + 1.5 * (X["joined"] > "2022-01-01")
            - 2
        )
        y = pd.Series(np.where(rng.random(n_rows) < expit(score), "left", "stayed"), name="status")
        return X, y, score

    return make_dataset


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or os.environ.get("XNN_CHROMIUM")):
        if os.environ.get("CI"):
            pytest.fail("Chromium is not installed.")
        pytest.skip("needs chromium on PATH, or XNN_CHROMIUM")
    with sync_playwright() as playwright:
        offline_flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=offline_flags)


@pytest.fixture
def page(browser):
    """Yield a page that blocks network requests, and lists them and any error in `problems`."""
    page = browser.new_page()
    page.problems = []

    def block_request(route):
        page.problems.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(("file:", "data:")), block_request)
    page.on("requestfailed", lambda request: page.problems.append(request.url))
    page.on("pageerror", lambda error: "THEBE" in str(error) or page.problems.append(str(error)))
    yield page
    page.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")
