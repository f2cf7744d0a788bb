import re

import pytest

from xnn_lib import InterpreTabNetClassifier, TabNetClassifier, XNNTabClassifier
from xnn_lib.estimator.docstrings import compose_docstring

ESTIMATOR_CLASSES = [XNNTabClassifier, TabNetClassifier, InterpreTabNetClassifier]


def list_section_entries(estimator_class, heading):
    section = estimator_class.__doc__.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    return re.findall(r"^    (\w+) \(.+?\): ", section, re.MULTILINE)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_docstring_lists_every_parameter_once(estimator_class):
    actual = list_section_entries(estimator_class, "Args")
    assert sorted(actual) == sorted(estimator_class().get_params())


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_docstring_lists_every_fitted_attribute(estimator_class, make_customers):
    model = estimator_class(max_epochs=1).fit(*make_customers(100)[:2])
    expected = {name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name)}
    assert set(list_section_entries(estimator_class, "Attributes")) == expected


def test_compose_docstring_accepts_stripped_docstring():
    assert not compose_docstring()(type("Estimator", (), {"__doc__": None})).__doc__
