"""The labels of the what-if form, and of the explanation that it mirrors."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from xnn_lib import XNNRulesClassifier
from xnn_lib.explanations.widgets import what_if


@pytest.fixture(scope="module")
def X():
    return pd.DataFrame({"age": np.arange(600) % 60})


@pytest.fixture(scope="module")
def model(X):
    y = np.array(["young", "adult", "old"])[X["age"] // 20]
    return XNNRulesClassifier(max_rules=2, teacher=False).fit(X, y)


def test_what_if_presents_index_label_as_name(model, X, page):
    page.set_content(what_if(model, X[3:4]))
    assert page.locator("label").first.text_content().endswith("example named 3")


def test_what_if_term_heading_follows_predicted_class(model, X, page):
    page.set_content(what_if(model, X[3:4]))
    assert "score for young" in page.locator("summary").inner_text()
    page.locator("[name=age]").fill("55")
    assert "score for old" in page.locator("summary").inner_text()


def test_explanation_term_heading_names_predicted_class(model, X):
    html = BeautifulSoup(model.explain(X.iloc[[3, 55]])._repr_html_(), "html.parser")
    first, second = html.select("summary")
    assert "score for young" in first.text
    assert "score for old" in second.text
