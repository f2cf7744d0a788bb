import numpy as np
import pytest

from xnn_lib.rules.rule import Condition, Rule
from xnn_lib.tables.columns import Column

AGE = Column("age", "number")
DAY = Column("day", "date")
JOB = Column("job", "category", levels=("admin.", "services", "a, b"))
VALUES = {
    "age": np.array([30, 31, 45, 46, np.nan]),
    "job": np.array([0, 1, 2, 3, np.nan]),
    "day": np.array([0, 86400, 86401, 1e9, np.nan]),
}


@pytest.mark.parametrize(
    "conditions, text, expected_rows",
    [
        ([Condition(AGE, "between", (30.0, 45.0))], "30 < age <= 45", [1, 2]),
        ([Condition(AGE, "<=", 30.0, True)], "(age <= 30 or missing)", [0, 4]),
        ([Condition(AGE, ">", 1e-10)], "age > 1e-10", [0, 1, 2, 3]),
        ([Condition(AGE, "missing")], "age is missing", [4]),
        ([Condition(JOB, "present")], "job is not missing", [0, 1, 2, 3]),
        ([Condition(JOB, "in", ("admin.", "services"))], "job in {admin., services}", [0, 1]),
        ([Condition(JOB, "not in", ("a, b",))], 'job != "a, b"', [0, 1, 3]),
        ([Condition(DAY, ">", 86400.0)], "day > 1970-01-02", [2, 3]),
        (
            [Condition(AGE, ">", 30.0), Condition(JOB, "in", ("admin.", "services"))],
            "age > 30 and job in {admin., services}",
            [1],
        ),
    ],
)
def test_rule_selects_rows_that_its_text_describes(conditions, text, expected_rows):
    rule = Rule(tuple(conditions))
    assert str(rule) == text
    assert np.flatnonzero(rule.match_rows(VALUES)).tolist() == expected_rows
