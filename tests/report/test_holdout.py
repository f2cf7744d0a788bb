"""Which rows the report keeps on one side of its split, and how it describes that."""

import numpy as np
import pandas as pd
import pytest

from xnn_lib.errors import InputError
from xnn_lib.report.data_preparation import prepare_data
from xnn_lib.report.holdout import make_holdout
from xnn_lib.report.report_options import ReportOptions


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def split_table(table, **options):
    return make_holdout(prepare_data(table, ReportOptions("y", **options)))


def find_shared_values(values, holdout):
    return set(values[holdout.train]) & set(values[holdout.test])


def make_measurements(rng, row_count):
    table = pd.DataFrame(rng.normal(size=(row_count, 4)).round(2), columns=list("abcd"))
    return table.assign(y=rng.integers(2, size=row_count))


def make_visits(rng, patient_count=150, visit_count=15):
    patient = rng.permutation(np.repeat(np.arange(patient_count), visit_count))
    labels = rng.integers(2, size=patient_count)[patient]
    return make_measurements(rng, len(patient)).assign(y=labels), patient


@pytest.mark.parametrize("column_count", [1, 4, 8, 12])
@pytest.mark.parametrize("is_one_hot", [False, True])
def test_rows_equal_by_coincidence_are_not_linked(rng, column_count, is_one_hot):
    X = pd.DataFrame(rng.choice(list("abc"), (4000, column_count))).add_prefix("c")
    X = pd.get_dummies(X) if is_one_hot else X
    holdout = split_table(X.assign(y=rng.integers(2, size=len(X))))
    assert holdout.description == "a random fifth of the table."


@pytest.mark.parametrize("copy_count", [2, 15])
def test_duplicates_are_linked_whatever_their_labels(rng, copy_count):
    table = pd.concat([make_measurements(rng, 200)] * copy_count, ignore_index=True)
    holdout = split_table(table.assign(y=rng.integers(2, size=len(table))))
    assert not find_shared_values(table.index % 200, holdout)


def test_duplicates_of_categorical_rows_are_linked(rng):
    X = pd.DataFrame(rng.choice(list("abcd"), (500, 12))).add_prefix("c")
    table = pd.concat([X.assign(y=rng.integers(2, size=500))] * 2, ignore_index=True)
    assert not find_shared_values(table.index % 500, split_table(table))


@pytest.fixture
def block_holdout(rng):
    table = make_measurements(rng, 3000)
    table.loc[:299, list("abcd")] = -9
    table.iloc[300:400] = table.iloc[400:500].to_numpy()
    return split_table(table)


def test_large_block_is_split(block_holdout):
    assert 0.1 < block_holdout.test[:300].mean() < 0.3


def test_duplicates_beside_large_block_are_linked(block_holdout):
    np.testing.assert_array_equal(block_holdout.groups[300:400], block_holdout.groups[400:500])


@pytest.mark.parametrize("seed", range(3))
def test_dominant_customer_stays_in_training_rows(rng, seed):
    customer = np.r_[np.zeros(800, int), np.repeat(np.arange(1, 401), 3)]
    table = make_measurements(rng, 2000).assign(customer_id=10_000 + customer)
    assert not split_table(table, seed=seed).test[:800].any()


@pytest.mark.parametrize(
    "placeholder, encode", [(0, int), (-1, int), (99_999, int), ("unbekannt", "C{:05}".format)]
)
def test_placeholder_does_not_link_rows(rng, placeholder, encode):
    ids = [encode(i) for i in np.repeat(np.arange(1, 401), 3)]
    holdout = split_table(make_measurements(rng, 2000).assign(user_id=[placeholder] * 800 + ids))
    assert "A placeholder for user_id, on 800 rows" in holdout.description


def test_customer_zero_with_own_attribute_is_linked(rng):
    customer = np.r_[np.zeros(300, int), np.repeat(np.arange(1, 401), 3)]
    table = make_measurements(rng, 1500).assign(customer_id=customer, a=rng.random(401)[customer])
    assert not find_shared_values(customer, split_table(table))


def test_unlinked_identifier_is_described(rng):
    agents = rng.choice(["Ann Lee", "David Roy", "Elif Kaya"], 500)
    holdout = split_table(make_measurements(rng, 500).assign(agent=agents))
    assert "same agent may be on both sides" in holdout.description


def test_unlinked_identifier_that_determines_target_is_rejected(rng):
    agents = rng.choice(["Ann Lee", "David Roy", "Elif Kaya"], 500)
    with pytest.raises(InputError, match="'agent' is an identifier.*--group"):
        split_table(make_measurements(rng, 500).assign(agent=agents, y=agents == "Ann Lee"))


@pytest.mark.parametrize(
    "options", [{}, {"group": "age"}, {"date": "joined"}, {"drop": ["patient_nbr"]}]
)
def test_linked_rows_never_straddle_split(customers, options):
    customers["patient_nbr"] = customers.index // (1 if "group" in options else 2)
    copies = customers[:300].assign(
        customer_id=range(300), patient_nbr=range(9000, 9300), note=None
    )
    table = pd.concat([customers, copies], ignore_index=True)
    holdout = split_table(table, **options)
    train, test = table[holdout.train], table[holdout.test]
    assert 200 < len(test) < 500
    assert train.merge(test, on=["age", "income", "joined", "calls"]).empty
    for name in ("patient_nbr", options.get("group", "customer_id")):
        assert not find_shared_values(table[name], holdout)
    if "date" in options:
        assert train["joined"].max() < test["joined"].min()


def test_date_split_counts_discarded_rows(rng):
    table = make_measurements(rng, 500).assign(day=range(500), user_id=np.arange(500) % 400)
    assert "100 earlier row(s) were not used" in split_table(table, date="day").description


@pytest.mark.parametrize(
    "encode", [lambda i: i + 1, lambda i: 10_000 + i * 37 % 9001, lambda i: f"K-{i}"]
)
@pytest.mark.parametrize("noise", [0, 0.1])
def test_unnamed_key_is_dropped(rng, encode, noise):
    table, patient = make_visits(rng)
    table["y"] ^= rng.random(len(table)) < noise
    data = prepare_data(table.assign(Fallnummer=[encode(i) for i in patient]), ReportOptions("y"))
    assert data.identifier_columns == ["Fallnummer"]


@pytest.mark.parametrize("options", [{}, {"drop": ["weight"]}])
def test_attribute_that_acts_as_key_links_rows(rng, options):
    table, patient = make_visits(rng)
    holdout = split_table(table.assign(weight=rng.normal(80, 9, 150)[patient]), **options)
    assert not find_shared_values(patient, holdout)


def test_key_of_words_is_rejected_until_declared(rng):
    table, patient = make_visits(rng, 52)
    table["Firma"] = ["xq" + chr(97 + i // 26) + chr(97 + i % 26) for i in patient]
    split_table(table, keep=["Firma"])
    with pytest.raises(InputError, match="'Firma' has 52 repeated values.*--group.*--keep"):
        split_table(table)


@pytest.mark.parametrize(
    "compute_target", [lambda x: x > 40, lambda x: np.sin(x / 8), lambda x: x % 30 < 15]
)
def test_quantity_that_determines_target_is_not_key(rng, compute_target):
    x = rng.integers(100, size=2000)
    assert (
        prepare_data(pd.DataFrame({"x": x, "y": compute_target(x)}), ReportOptions("y")).key_columns
        == ()
    )


def test_period_that_determines_target_is_not_key(rng):
    table, index = make_visits(rng, 40)
    table["Quartal"] = [f"{2010 + i // 4}Q{i % 4 + 1}" for i in index]
    assert prepare_data(table, ReportOptions("y")).key_columns == ()


def test_small_table_of_noise_has_no_key(rng):
    X = pd.DataFrame(rng.integers(50, size=(120, 200))).add_prefix("c")
    assert prepare_data(X.assign(y=rng.integers(2, size=120)), ReportOptions("y")).key_columns == ()


@pytest.fixture
def frequency_table():
    levels = [list("abcd"), list("mf"), ["young", "old"], [0, 1]]
    index = pd.MultiIndex.from_product(levels, names=["ward", "sex", "age", "y"])
    table = index.to_frame(index=False)
    return table.assign(n=np.where((table["sex"] == "f") == table["y"], 80, 20))


@pytest.mark.parametrize("extra", [{}, {"id": range(32)}])
def test_frequency_table_is_split_by_observation(frequency_table, extra):
    holdout = split_table(frequency_table.assign(**extra), weight="n")
    assert (holdout.test.sum(), len(set(holdout.groups))) == (320, 1600)


def test_fractionally_weighted_pattern_keeps_its_outcomes_together(frequency_table):
    table = pd.concat([frequency_table.assign(year=i) for i in range(3)], ignore_index=True)
    holdout = split_table(table.assign(n=table["n"] / 7), weight="n")
    assert not find_shared_values(table.index // 2, holdout)


def test_repeated_export_of_dense_table_is_linked(rng):
    X = pd.MultiIndex.from_product([range(4)] * 4, names=list("abcd")).to_frame(index=False)
    table = pd.concat([X.assign(y=rng.integers(2, size=256))] * 2, ignore_index=True)
    assert not find_shared_values(table.index % 256, split_table(table))


@pytest.mark.parametrize("header", ["Patientennummer", "Akte"])
def test_few_long_codes_link_rows(rng, header):
    table, patient = make_visits(rng, 18, 40)
    table[header] = rng.integers(100_000, 999_999, 18)[patient]
    assert not find_shared_values(patient, split_table(table))


@pytest.mark.parametrize("header", ["case_no", "Proband"])
def test_key_numbered_by_class_is_dropped(rng, header):
    table, patient = make_visits(rng, 120, 6)
    table = table.assign(**{header: patient + 1}, y=patient >= 60)
    assert prepare_data(table, ReportOptions("y")).identifier_columns == [header]


def test_few_round_prices_are_not_key(rng):
    table, tier = make_visits(rng, 12, 40)
    assert (
        prepare_data(table.assign(price=199_999 + 50_000 * tier), ReportOptions("y")).key_columns
        == ()
    )


@pytest.mark.parametrize("patient_count", [100, 150])
def test_subject_measurements_link_rows_as_inputs(rng, patient_count):
    table, patient = make_visits(rng, patient_count, 8)
    table["age"] = rng.integers(20, 80, patient_count)[patient]
    table["height"] = rng.normal(170, 9, patient_count).round(1)[patient]
    data = prepare_data(table, ReportOptions("y"))
    assert data.dropped_columns == {}
    assert not find_shared_values(patient, make_holdout(data))
