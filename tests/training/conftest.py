import pytest


@pytest.fixture
def make_brief_classifier(make_classifier):
    """Like `make_classifier`, with two epochs for each network."""

    def make_estimator(**params):
        estimator = make_classifier(**params)
        return estimator.set_params(max_epochs=2) if hasattr(estimator, "max_epochs") else estimator

    return make_estimator
