"""Which columns are identifiers, and which ordinary columns must not be mistaken for one."""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

from xnn_lib.tables.columns import DropReason
from xnn_lib.tables.schema import Schema

INDEX = np.arange(600)
GIVEN_NAMES = ["Laura", "José", "Priya", "Mohammed", "Zoë", "Hiroshi", "Olga", "Thomas"]
SURNAMES = ["Hall", "García", "Kumar", "Okafor", "Müller"]


def infer_column(name, values, **options):
    frame = pd.DataFrame({name: values, "other": np.arange(len(values)) % 7})
    return Schema.learn(frame, **options).columns[0]


def repeat_levels(levels):
    return np.resize(levels, len(INDEX))


def format_levels(template, count=12):
    return repeat_levels([template.format(i) for i in range(count)])


IDENTIFIERS = [
    ("CustomerId", INDEX),
    ("patient_nbr", INDEX // 3),
    ("Unnamed: 0", INDEX),
    ("order_no", 10**5 + INDEX**2),
    ("row_num", np.random.default_rng(0).permutation(700)[:600]),
    ("id", INDEX % 12),
    ("patientid", INDEX % 12),
    ("patient_id", 2001 + INDEX % 12),
    ("customer_id", 10_000 + INDEX % 6),
    ("Account No", 4000 + INDEX % 12 * 7),
    ("phone", 5_550_000 + INDEX % 12),
    ("a", format_levels("person{}@example.org")),
    ("b", format_levels("+44 20 7946 09{:02}")),
    ("c", format_levels("(555) 010-99{:02}")),
    ("d", format_levels("555-12{:02}")),
    ("e", format_levels("P7000{:02}")),
    ("f", format_levels("{} Example Street")),
    ("Customer", format_levels("Acme {}")),
    ("Subject", format_levels("s{}")),
    ("full_name", format_levels("N{}")),
    ("Name of patient", format_levels("N{}")),
    ("What is your name?", format_levels("N{}")),
    ("Address line 1", format_levels("Hauptstrasse {}")),
    ("Policy Number", format_levels("POL-1{}")),
    ("email", pd.Categorical(format_levels("p{}@example.org"))),
    ("Anschrift", repeat_levels(["Stumpfgasse 3", "Heinzstraße 25-75", "Am Waldweg 7a"])),
    ("g", repeat_levels(["Via Roma 3", "Calle Mayor, 12", "8 rue de la Paix"])),
    ("created_by", repeat_levels(["ann_lee", "david_roy", "elif_kaya"])),
    ("Vorname", repeat_levels(GIVEN_NAMES)),
    ("product_owner", repeat_levels(["Ann Lee", "David Roy", "Elif Kaya"])),
    ("负责人", repeat_levels(["王伟", "李秀英", "张敏", "刘洋", "陈静", "杨磊", "赵丽"])),
]
ORDINARY_COLUMNS = [
    ("paid", INDEX),
    ("type_id", INDEX % 8),
    ("price_index", INDEX / 7),
    ("price_index", INDEX**2),
    ("family_member_num", INDEX % 7),
    ("passenger_num", 1 + INDEX % 179),
    ("address", INDEX % 40),
    ("date_id", pd.date_range("2020", periods=600).strftime("%Y%m%d").astype(int)),
    ("years_at_address", format_levels("{}")),
    ("version", format_levels("10.0.19003.{}")),
    ("product", format_levels("SKU100{:02}")),
    ("product_name", format_levels("Widget {}x")),
    ("admission_type_id", format_levels("{}")),
    ("year", format_levels("FY20{:02}")),
    ("a", repeat_levels([f"{2017 + i // 4}Q{i % 4 + 1}" for i in range(28)])),
    ("b", repeat_levels([f"{2017 + i // 52}-W{i % 52 + 1:02}" for i in range(55)])),
    ("c", repeat_levels([f"{year}-{year + 1}" for year in range(2001, 2020)])),
    ("d", pd.Categorical(repeat_levels(pd.date_range("2020", periods=30).astype(str)))),
    ("band", format_levels("1{0:02}00-1{0:02}99")),
    ("salary_band", repeat_levels(["15001-25000", "25001-45000", "45001-75000", "Over 75000"])),
    ("bracket", repeat_levels(["11 001 - 44 725", "44 726 - 95 375", "95 376 - 182 100"])),
    ("standard", repeat_levels(["ISO27001", "ISO14001", "ISO45001"])),
    ("owner", repeat_levels(["First Owner", "Second Owner", "Third Owner"])),
    ("name", repeat_levels(["basic", "plus", "pro"])),
    ("customer_code", repeat_levels(["A", "B", "C"])),
    ("student", repeat_levels(["yes", "no"])),
    ("account", repeat_levels(["current", "savings", "none", "loan"])),
    ("branch", repeat_levels(["Austin", "Charlotte", "Madison", "Lincoln", "Dallas", "Orlando"])),
    ("brand", repeat_levels(["Calvin Klein", "Hugo Boss", "Ralph Lauren"])),
    *(
        ("x", repeat_levels(levels.split("|")))
        for levels in [
            "San Jose|Santa Ana|Santa Clara|San Diego|Los Angeles|Santa Rosa|St. Louis",
            "Paris|London|Sydney|Florence|Sofia|Victoria|Adelaide|Milan",
            "Austin|Boston|Charlotte|Dallas|Denver|Houston|Phoenix|Madison|Orlando|Seattle",
            "Austin, TX|Dallas, TX|Charlotte, NC|Miami, FL",
            "Calvin Klein|Hugo Boss|Ralph Lauren|Nike|Adidas|Zara|Gap|Puma",
            "Ford|Honda|Toyota|Mercedes|Suzuki|Nissan|Kia|Tesla",
            "January|February|March|April|May|June|July|August",
            "Red|Green|Silver|Blue|Black|White|Brown|Gold",
            "Sales Manager|Data Analyst|Senior Engineer|Head Chef|Art Director",
            "Ward A|Ward B|Ward C|Ward D",
            "Jan 2020 - Mar 2020|Apr 2020 - Jun 2020|Jul 2020 - Sep 2020|Oct 2020 - Dec 2020",
            "Ward 1|Ward 2|Ward 3|Hall 1|Hall 2|Hall 3|Lane 1|Lane 2",
            "blue_collar|self_employed|management|technician|services|retired|housemaid",
            "Mark I|Mark II|Mark III",
        ]
    ),
]


@pytest.mark.parametrize("name, values", IDENTIFIERS)
def test_schema_drops_identifier(name, values):
    assert infer_column(name, values).reason == DropReason.IDENTIFIER


@pytest.mark.parametrize("name, values", IDENTIFIERS)
def test_keep_overrides_identifier(name, values):
    assert infer_column(name, values, keep=name).kind != "ignored"


@pytest.mark.parametrize("name, values", ORDINARY_COLUMNS)
def test_schema_uses_ordinary_column(name, values):
    assert infer_column(name, values).reason is None


def test_schema_drops_column_of_rare_levels():
    column = infer_column("state", format_levels("s{}", 86), least=10)
    assert column.reason == DropReason.RARE_LEVELS


def test_schema_drops_mostly_unique_text():
    assert infer_column("comment", [f"text {i}" for i in INDEX]).reason == DropReason.MOSTLY_UNIQUE


@pytest.mark.parametrize("convert_case", [str, str.upper, str.lower])
@pytest.mark.parametrize(
    "template", ["{0} {1}", "{1}, {0}", "{1} {0}", "Dr. {0} {1}", "Mrs {1}", "{0[0]}. {1}"]
)
def test_schema_drops_person_names_without_header(template, convert_case):
    names = [convert_case(template.format(*name)) for name in product(GIVEN_NAMES, SURNAMES)]
    assert infer_column("x", repeat_levels(names)).reason == DropReason.IDENTIFIER


@pytest.mark.parametrize(
    "template",
    [
        "{0} {1} ({2})",
        "{2} - {0} {1}",
        "{1}, {0} ({2})",
        "{0} {1} #{2}",
        "{0} {1} (E{2})",
        "{0}{1}",
    ],
)
@pytest.mark.parametrize("start", [2001, 4322])
def test_schema_drops_person_names_beside_numbers(template, start):
    pairs = enumerate(zip(GIVEN_NAMES, SURNAMES * 2), start)
    names = [template.format(first, last, number) for number, (first, last) in pairs]
    assert infer_column("x", repeat_levels(names)).reason == DropReason.IDENTIFIER


@pytest.mark.parametrize("template", ["{0}{1}", "{1}{0}", "{0[0]}{1}", "{0[0]}.{1}", "{0}.{1}7"])
def test_schema_drops_logins(template):
    logins = [template.format(*name).lower() for name in zip(GIVEN_NAMES, SURNAMES * 2)]
    assert infer_column("x", repeat_levels(logins)).reason == DropReason.IDENTIFIER


def test_schema_does_not_import_faker_for_ordinary_columns():
    script = """if True:
        import sys, pandas as pd
        from xnn_lib.tables.schema import Schema
        Schema.learn(pd.DataFrame({"a": ["low", "medium", "high"] * 20, "b": range(60)}))
        sys.exit("faker" in sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
