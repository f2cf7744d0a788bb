"""Saving models, and loading the files of every release."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from xnn_lib import (
    InterpreTabNetClassifier,
    XNNRulesClassifier,
    XNNRulesRegressor,
    XNNTabClassifier,
    load,
)
from xnn_lib.errors import InputError
from xnn_lib.estimator import model_file
from xnn_lib.tables.columns import DropReason
from xnn_lib.tabnet.strict import StrictArchitecture

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
MANUAL_PATH = Path(__file__).parents[2] / "book" / "manual" / "model_file.md"


def collect_outputs(model, X):
    """Return the model's predictions and explanations, under the keys of `saved/*.json`."""
    outputs = {"predict": model.predict(X).tolist()}
    if hasattr(model, "predict_proba"):
        outputs["chances"] = model.predict_proba(X).round(8).tolist()
    if hasattr(model, "explain"):
        terms = model.explain(X).to_frame()[["rule", "holds", "contribution"]]
        outputs["rules"] = model.rules_["rule"].tolist()
        outputs["terms"] = terms.round(8).to_numpy().tolist()
    else:
        outputs["masks"] = model.masks(X).round(8).tolist()
        outputs["importances"] = model.feature_importances_.round(8).tolist()
    return outputs


def read_document(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["model"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xnn"


@pytest.fixture
def reload_model(path):
    def save_then_load(model):
        model.save(path)
        return load(path)

    return save_then_load


@pytest.fixture(scope="module")
def X(make_customers):
    return make_customers(400)[0]


@pytest.fixture(scope="module")
def fitted_models():
    return {}


@pytest.fixture
def model(make_classifier, make_customers, fitted_models):
    """A fitted classifier of each kind, which the tests share."""
    if make_classifier not in fitted_models:
        model = make_classifier(categorical=["calls"])
        if "max_epochs" in model.get_params():
            model.set_params(max_epochs=3)
        fitted_models[make_classifier] = model.fit(*make_customers(400)[:2])
    return fitted_models[make_classifier]


@pytest.fixture(scope="module")
def xnntab_model(make_customers):
    return XNNTabClassifier(max_epochs=1).fit(*make_customers(300)[:2])


@pytest.fixture
def saved_path(xnntab_model, path):
    xnntab_model.save(path)
    return path


def test_load_restores_outputs(model, reload_model, X):
    assert collect_outputs(reload_model(model), X) == collect_outputs(model, X)


def test_load_restores_parameters(model, reload_model):
    assert reload_model(model).get_params() == model.get_params()


def test_load_restores_fitted_attributes(model, reload_model):
    loaded = reload_model(model)
    assert vars(loaded).keys() == vars(model).keys()
    for name, value in vars(model).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(loaded, name), value, check_column_type=False)


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [1, "one"],
        [(0, 1), (1, 0)],
        np.array([1, 2], "int8"),
        pd.to_datetime(["2020", "2021"]),
        pd.cut([1, 9], 2),
    ],
    ids=str,
)
def test_load_restores_label_type(labels, reload_model):
    X = np.arange(60)[:, None] % 2
    model = XNNRulesClassifier(teacher=False).fit(X, pd.Series(labels).take(X[:, 0]))
    loaded = reload_model(model)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert loaded.predict(X).tolist() == model.predict(X).tolist()


def test_load_restores_network_after_parameter_change(saved_path, reload_model, X):
    model = load(saved_path).set_params(widths=(3,))
    loaded = reload_model(model)
    assert loaded.widths == (3,)
    assert collect_outputs(loaded, X[:20]) == collect_outputs(model, X[:20])


def test_load_restores_model_without_rules(reload_model):
    model = XNNRulesRegressor().fit(np.arange(40.0)[:, None], np.full(40, 7.0))
    assert reload_model(model).predict([[3]]).tolist() == [7]


def test_load_ignores_current_architecture_defaults(make_customers, reload_model, monkeypatch):
    X, y, _ = make_customers(200)
    with monkeypatch.context() as patch:
        patch.setattr(StrictArchitecture.__init__, "__defaults__", (7, 5))
        model = InterpreTabNetClassifier(strict=True, max_epochs=1).fit(X, y)
    loaded = reload_model(model)
    assert loaded.network_.selector[0].out_features == 5
    assert collect_outputs(loaded, X) == collect_outputs(model, X)


@pytest.mark.parametrize(
    "corrupt, message",
    [
        (lambda data: data[:-9], "truncated"),
        (lambda data: data[:5], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: pickle.dumps([1]), "not a model file"),
        (lambda data: safetensors.numpy.save({"w": np.ones(2)}), "not a model of this library"),
        (lambda data: data.replace(b'"version":"3"', b'"version":"7"'), "newer.*Upgrade"),
        (lambda data: data.replace(b'"version":"3"', b'"version":"x"'), "damaged.*version.*'x'"),
        (lambda data: data.replace(b'"version":"3"', b'"unknown":"3"'), "damaged.*version"),
        (lambda data: data.replace(b'"weights":{', b'"weightz":{'), "checksum"),
        (lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:], "checksum"),
    ],
)
def test_load_rejects_corrupt_file(saved_path, corrupt, message):
    saved_path.write_bytes(corrupt(saved_path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load(saved_path)


def test_failed_save_keeps_existing_file(saved_path, xnntab_model, monkeypatch):
    expected = saved_path.read_bytes()

    def simulate_full_disk(path, data):
        path.touch()
        raise OSError("no space")

    monkeypatch.setattr(Path, "write_bytes", simulate_full_disk)
    with pytest.raises(OSError, match="no space"):
        xnntab_model.save(saved_path)
    assert saved_path.read_bytes() == expected
    assert list(saved_path.parent.iterdir()) == [saved_path]


def test_save_omits_user_attributes(saved_path, reload_model):
    model = load(saved_path)
    model.notes_ = object()
    assert not hasattr(reload_model(model), "notes_")


@pytest.mark.parametrize(
    "location, expected",
    [
        (["schema"], "columns named"),
        (
            ["schema", "columns", 0],
            "name kind storage gap_share other_share special special_share usual levels reason "
            "notation",
        ),
        (
            ["schema", "columns", 0, "notation"],
            "format unit grouped whole percent short_years layouts zoned folds_spelling",
        ),
        (["scorecard", "rules", 0, 0], "column operator value or_missing"),
    ],
    ids=["schema", "column", "notation", "condition"],
)
def test_save_writes_pinned_keys(location, expected, path):
    load(SAVED_DIRECTORY / "v2_rules_classifier.xnn").save(path)
    entry = read_document(path)
    for key in location:
        entry = entry[key]
    assert list(entry) == expected.split()


def test_saved_reasons_keep_released_names():
    expected = """empty constant identifier mostly_unique rare_levels free_text row_number dropped
        holds_out weight exposure"""
    assert {model_file.SAVED_REASONS[reason] for reason in DropReason} == set(expected.split())


def collect_nested_keys(value):
    keys = set()
    json.loads(json.dumps(value), object_hook=keys.update)
    return keys


def test_manual_lists_every_saved_key(path):
    saved_keys = set()
    for released_path in SAVED_DIRECTORY.rglob("*.xnn"):
        load(released_path).save(path)
        document = read_document(path)
        sections = ("schema", "architecture", "scorecard", "labels", "errors")
        saved_keys |= set(document)
        saved_keys |= collect_nested_keys([document.get(section) for section in sections])
        saved_keys |= collect_nested_keys(list(document.get("encoder", {}).values()))
        saved_keys |= set(re.findall("[a-z_]+", " ".join(safetensors.numpy.load_file(path))))
    quoted_names = re.findall(r"`([\w.$]+)`", MANUAL_PATH.read_text(encoding="utf-8"))
    documented_keys = {key for name in quoted_names for key in name.split(".")}
    assert len(saved_keys) > 50
    assert saved_keys - documented_keys == set()


@pytest.fixture(scope="module")
def released_rows():
    return pd.read_csv(SAVED_DIRECTORY / "rows.csv", keep_default_na=False, na_values=[""])


@pytest.mark.parametrize(
    "released_path", sorted(SAVED_DIRECTORY.glob("*.xnn")), ids=lambda path: path.stem
)
@pytest.mark.parametrize("should_resave", [False, True])
def test_load_reads_released_format(released_path, should_resave, released_rows, reload_model):
    """Never regenerate these files. A new format version adds its own."""
    expected = json.loads(released_path.with_suffix(".json").read_text(encoding="utf-8"))
    model = reload_model(load(released_path)) if should_resave else load(released_path)
    for name, actual in collect_outputs(model, released_rows).items():
        assert np.shape(actual) == np.shape(expected[name])
        assert np.array(actual, object).ravel().tolist() == pytest.approx(
            np.array(expected[name], object).ravel().tolist(), abs=1e-6
        )


def test_load_rejects_corrupt_tensor_name_in_format_2(path):
    data = (SAVED_DIRECTORY / "v2_xnntab.xnn").read_bytes()
    path.write_bytes(data.replace(b'"weights":{', b'"weightz":{'))
    with pytest.raises(InputError, match="damaged.*'weights'"):
        load(path)
