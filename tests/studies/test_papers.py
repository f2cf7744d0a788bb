import pytest

from xnn_lib.studies.papers import printed_explanation


@pytest.mark.parametrize("number, expected", [(4, [9, 16, 20]), (5, [6, 7, 10, 14, 19, 20])])
def test_printed_explanation_flags_rules_that_do_not_hold(number, expected):
    terms = printed_explanation(number)
    assert terms.index[~terms["holds"]].tolist() == expected
