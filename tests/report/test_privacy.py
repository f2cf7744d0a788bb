"""Insert personal values into a table, and search for them in all output of a report."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib import XNNRulesClassifier, load
from xnn_lib.cli import main
from xnn_lib.errors import InputError
from xnn_lib.report.holdout import make_holdout

IDENTIFIER_FORMATS = {
    "patient_id": "P7{:05}",
    "contact": "zq{}@example.org",
    "tel": "+44 20 7946 0{:03}",
    "Name": "Zqanna Zq{}é",
    "where": "{} Zqueen Street",
    "account_no": "8811{:03}",
}
EXTREME_VALUES = ["9876543", "1234567", "7654321", "9,876,543", "7,654,321"]


def make_visits(seed):
    """Return a table whose target depends mostly on the person, and each row's person."""
    rng = np.random.default_rng(seed)
    persons = rng.integers(rng.choice([12, 45, 100]), size=1200)
    table = pd.DataFrame(
        {name: map(template.format, persons) for name, template in IDENTIFIER_FORMATS.items()}
    )
    table["state"] = rng.choice(["Ohio", "Utah", "Iowa"], 1200)
    table["salary"] = rng.lognormal(10, 0.4, 1200).round(2)
    table.loc[5:6, "salary"] = [9_876_543, -1_234_567]
    table.loc[7:9, "state"] = "Zqrare"
    score = 2 * (persons % 2) + (table["state"] == "Ohio") + (table["salary"] > 25_000)
    table["y"] = np.where(score + rng.normal(0, 0.5, 1200) > 1.9, "ill", "well")
    if seed % 2:
        table["y"] = (1000 * (score + rng.normal(5, 0.5, 1200))).round()
        table.loc[11, "y"] = 7_654_321
    identifiers = rng.permutation(list(IDENTIFIER_FORMATS))[: rng.integers(1, 7)]
    return table[[*identifiers, "state", "salary", "y"]], persons


@pytest.mark.parametrize("seed", range(4))
def test_report_omits_personal_values(seed, tmp_path, capsys):
    table, _ = make_visits(seed)
    table.to_csv(tmp_path / "t.csv", index=False, encoding="cp1252")
    directory = tmp_path / "out"
    assert main(["report", str(tmp_path / "t.csv"), "--target", "y", "--out", str(directory)]) == 0
    printed = capsys.readouterr().out
    model = load(directory / "model.xnn")
    identifiers = [name for name in IDENTIFIER_FORMATS if name in table]
    for name in identifiers:
        assert f"{name} (identifier)" in printed
        assert f"{name} (identifier)" in model.to_html()
    secrets = [*np.unique(table[identifiers]), "Zqrare", *EXTREME_VALUES]
    for text in [printed, *(path.read_text("utf-8", "ignore") for path in directory.iterdir())]:
        assert [secret for secret in secrets if secret in text] == []
    assert "state" in model.scorecard_.columns


@pytest.mark.parametrize("seed", [0, 2])
def test_holdout_keeps_each_person_on_one_side(seed, prepare_table):
    table, persons = make_visits(seed)
    table["first_name"] = [f"F{i % 3}" for i in np.random.default_rng(0).permutation(1200)]
    holdout = make_holdout(prepare_table(table))
    assert holdout.test.any()
    assert not set(persons[holdout.test]) & set(persons[holdout.train])


def test_keep_makes_identifier_an_input(fit_table):
    table, _ = make_visits(0)
    name = table.columns[0]
    assert name in fit_table(table, keep=[name]).model.scorecard_.columns


def test_by_rejects_identifier(fit_table):
    table, _ = make_visits(0)
    name = table.columns[0]
    with pytest.raises(InputError, match=f"--by cannot use '{name}'"):
        fit_table(table, drop=[name], by=[name])


def test_saved_model_omits_categories_of_unused_column(tmp_path):
    X = pd.DataFrame({"x": range(200), "job": ["zqcook", "zqclerk"] * 100})
    model = XNNRulesClassifier(max_rules=1, teacher=False).fit(X, X["x"] > 70)
    model.save(tmp_path / "model.xnn")
    assert b"zq" not in (tmp_path / "model.xnn").read_bytes()
    refitted = load(tmp_path / "model.xnn").refit(X, X["x"] > 90)
    pd.testing.assert_frame_equal(refitted.rules_, model.refit(X, X["x"] > 90).rules_)
