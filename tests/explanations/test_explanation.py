"""An `Explanation` small enough to check by hand: its tables, displays and metrics."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from xnn_lib.errors import InputError
from xnn_lib.explanations.explanation import Explanation
from xnn_lib.explanations.faithfulness import faithfulness, stability
from xnn_lib.explanations.mask_plots import mask_grid
from xnn_lib.explanations.plots import weight_matrix

MARKUP = r"<script>x</script> $\frac$ > 1"  # an HTML tag and invalid mathtext


@pytest.fixture
def explanation():
    """The scores are -1 + 2·1 - 1·3 = -2, then -1 + 2 = 1, then -1."""
    return Explanation(
        pd.Index(["a", "a", "c"]),
        ["yes"],
        ["age > 30", MARKUP],
        activations=np.array([[2.0, 1], [2, 0], [0, 0]]),
        holds=np.array([[1, 0], [1, 1], [0, 0]], bool),
        weights=np.array([[1.0], [-3]]),
        baseline=np.array([-1.0]),
        reference_class="no",
    )


@pytest.fixture
def html(explanation):
    return BeautifulSoup(explanation[0]._repr_html_(), "html.parser")


def test_to_frame_has_documented_columns(explanation):
    expected = "row position output rule holds activation weight contribution term"
    assert list(explanation.to_frame()) == expected.split()


def test_to_frame_lists_active_terms(explanation):
    frame = explanation.to_frame()
    assert frame[["row", "position", "rule", "holds", "contribution"]].to_numpy().tolist() == [
        ["a", 0, "baseline", True, -1],
        ["a", 0, "age > 30", True, 2],
        ["a", 0, MARKUP, False, -3],
        ["a", 1, "baseline", True, -1],
        ["a", 1, "age > 30", True, 2],
        ["c", 2, "baseline", True, -1],
    ]


@pytest.mark.parametrize("position, untrue_sections", [(0, [[(MARKUP, -3)]]), (1, [])])
def test_breakdown_separates_untrue_terms(explanation, position, untrue_sections):
    actual = list(explanation.build_breakdown(position).sections.values())
    assert actual == [[("baseline", -1), ("age > 30", 2)], *untrue_sections]


@pytest.mark.parametrize("output, expected", [(None, -2), ("no", 2)])
def test_breakdown_negates_score_for_reference_class(explanation, output, expected):
    assert explanation.build_breakdown(0, output).score == expected


def test_breakdown_rejects_unknown_output(explanation):
    with pytest.raises(InputError, match="'output'.*'maybe'"):
        explanation.build_breakdown(0, "maybe")


def test_indexing_rejects_position_out_of_range(explanation):
    with pytest.raises(IndexError, match="position .* got 99"):
        explanation[99]


def test_repr_lists_untrue_terms_last(explanation):
    assert repr(explanation[0]).splitlines()[-1].split(maxsplit=1) == ["-3.000", MARKUP]


def test_html_separates_untrue_terms(html):
    actual = [[cell.text for cell in table.select("td")] for table in html.select("table")]
    assert actual == [["baseline", "-1.000", "age > 30", "+2.000"], [MARKUP, "-3.000"]]


def test_html_states_untrue_fraction(html):
    assert "60%" in html.select("table")[1].th.text


def test_html_escapes_rule_text(html):
    assert not html.select("script")


def test_plot_hatches_untrue_terms(explanation):
    actual = [(bar.get_width(), bool(bar.get_hatch())) for bar in explanation.plot().containers[0]]
    assert actual == [(-1, False), (2, False), (-3, True)]


def test_plot_states_untrue_fraction(explanation):
    assert "60%" in explanation.plot().get_title("right")


def test_plots_disable_mathtext(explanation):
    axes = [
        explanation.plot(),
        weight_matrix(pd.DataFrame({MARKUP: [1.0]}, [MARKUP])),
        mask_grid({MARKUP: np.ones((2, 1, 1))}, [MARKUP])[0, 0],
    ]
    for ax in axes:
        ax.figure.canvas.draw()  # raises if MARKUP is parsed as mathtext
        assert any(r"$\frac$" in label.get_text() for label in ax.get_yticklabels())


def test_faithfulness_matches_hand_calculation(explanation):
    # The terms' absolute contributions are 4 and 3. Only the first rule has any true positives.
    expected = {
        "true_share": (0.4 + 1) / 2,
        "false_share": 0.6 / 2,
        "unlabelled_share": 0,
        "precision": 4 / 7,
        "recall": 4 / 7,
        "true_lines_agree": 2 / 3,
        "rules_agree": 2 / 3,
        "constant_agrees": 2 / 3,
    }
    assert faithfulness(explanation).to_dict() == pytest.approx(expected)


def test_stability_is_one_for_identical_explanations(explanation):
    assert stability([explanation, explanation]).tolist() == [1, 1]


def test_stability_matches_hand_calculation(explanation):
    holds = np.array([[0, 1], [0, 0], [1, 0]], bool)
    other = replace(explanation, holds=holds, baseline=np.array([0.5]))
    assert stability([explanation, other]).tolist() == pytest.approx([2 / 3, 4 / 7])
