"""Learn rules: select terms on the teacher targets, compare with hard labels, prune and convert."""

from itertools import islice

import numpy as np
from tqdm import trange

from xnn_lib.rules.rule import Condition, Rule, Slope, mask_special_codes
from xnn_lib.tables.labeled_rows import LabeledRows
from xnn_lib.xnnrules import hyperparameters
from xnn_lib.xnnrules.hyperparameters import HARD_LABEL_PENALTY_RATE, MIN_PENALTY_RATE
from xnn_lib.xnnrules.search.binned_terms import BinnedSlope, BinnedTable, Factor, Term, with_factor
from xnn_lib.xnnrules.search.newton_solver import GlmFit, fit_rule_weights
from xnn_lib.xnnrules.search.term_selection import TermSelector
from xnn_lib.xnnrules.search.training_data import TrainingData


def learn_rules(
    data: TrainingData, validation: LabeledRows | None, verbose: bool
) -> tuple[list[list[Rule]], GlmFit]:
    """Return each output's rules, and the fit that has their weights."""
    distilled = _select_terms(data, verbose)
    selector = _try_hard_labels(distilled) or distilled
    if validation is not None:
        selector.prune_terms(data.scaler.transform(validation))
    table = selector.table
    rules = [[_convert_term(term, table) for term in terms[1:]] for terms in selector.terms]
    return rules, fit_rule_weights(rules, selector.data, selector.fit.dispersion)


def _select_terms(data: TrainingData, verbose: bool) -> TermSelector:
    # A high label weight brings the labels' noise into the targets, so terms need more evidence.
    size_factor = min(len(data.real_rows) / hyperparameters.LOW_NOISE_ROW_COUNT, 1) ** 0.5
    low_noise_rate = hyperparameters.LOW_NOISE_PENALTY_RATE * data.teacher_r2**2 * size_factor
    penalty_rate = max(MIN_PENALTY_RATE, low_noise_rate)
    if data.teacher_predictions is None:
        penalty_rate = hyperparameters.NO_TEACHER_PENALTY_RATE
    selector = TermSelector(BinnedTable(data), penalty_rate)

    round_count = selector.schedule.round_count
    extra_round_count = max(0, data.constraints.max_rules - 50) // 8
    rounds = iter(trange(round_count + extra_round_count, desc="rules", disable=not verbose))
    if low_noise_rate > MIN_PENALTY_RATE:
        selector.run_rounds(islice(rounds, hyperparameters.HIGH_PENALTY_ROUND_COUNT))
        # If many joint terms are selected at the high rate, further ones are probably real too.
        if sum(len(term) > 1 for term in selector.terms[0]) >= hyperparameters.MIN_JOINT_TERM_COUNT:
            selector.set_penalty_rate(hyperparameters.RELAXED_PENALTY_RATE)
    selector.run_rounds(rounds)
    selector.merge_terms()
    selector.run_rounds(range(round_count, round_count + selector.schedule.final_round_count))
    return selector


def _try_hard_labels(distilled: TermSelector) -> TermSelector | None:
    """Continue selection on the hard labels, and return the result if it beats the teacher.

    Where a few sharp rules determine the target, a smooth teacher only adds spurious terms.
    """
    teacher_predictions = distilled.data.teacher_predictions
    if teacher_predictions is None:
        return None
    data = distilled.data.with_hard_labels(distilled.data.real_rows)
    selector = TermSelector(distilled.table.with_data(data), HARD_LABEL_PENALTY_RATE)
    selector.initialize_from(distilled)
    fit = selector.fit
    has_lower_loss = fit.compute_loss(fit.predict_targets()) < fit.compute_loss(teacher_predictions)
    if not has_lower_loss and not _is_exact_fit(fit):
        return None
    round_count = selector.schedule.round_count
    selector.run_rounds(range(round_count, round_count + 4))
    selector.merge_terms()
    is_accepted = _is_exact_fit(fit) or _is_better_than_teacher(selector, teacher_predictions)
    return selector if is_accepted else None


def _is_exact_fit(fit: GlmFit) -> bool:
    """Return whether all classes are correct, or all errors are under half a standard deviation."""
    return bool(np.abs(fit.predict_targets() - fit.data.targets).max() < 0.5 * fit.dispersion**0.5)


def _is_better_than_teacher(selector: TermSelector, teacher_predictions: np.ndarray) -> bool:
    """Return whether the terms have the lower loss, and the teacher cannot predict their errors."""
    predictions = selector.fit.predict_targets()
    loss = selector.fit.compute_loss(predictions)
    teacher_loss = selector.fit.compute_loss(teacher_predictions)
    residuals = selector.data.targets - predictions
    products = selector.data.weights * (residuals * (teacher_predictions - predictions)).sum(axis=1)
    z_score = products.sum() / (np.linalg.norm(products) or 1)
    # The terms are evaluated on their training rows, with an optimism of about their penalty.
    factor_count = sum(len(term) for terms in selector.terms for term in terms)
    optimism = selector.base_penalty_rate * factor_count
    margin = hyperparameters.HARD_LABEL_LOSS_MARGIN
    if optimism + margin < teacher_loss / 100:  # the rows could support many more terms than these
        return loss < teacher_loss and z_score < 3
    return loss + optimism + margin < teacher_loss and z_score < 1


def _convert_term(term: Term, table: BinnedTable) -> Rule:
    """Convert a term to its most readable rule.

    A single factor is stated from its minority side, and "or missing" only where it adds a row.
    """

    def compute_support(term: Term) -> float:
        return table.compute_activations([term], is_real_only=True).sum(dtype=np.float64)

    if len(term) == 1 and compute_support(term) > len(table.data.real_rows) / 2:
        term = (table.invert_factor(term[0]) or term[0],)
    for factor in term:
        simplified = with_factor(term, _exclude_missing(factor, table))
        if compute_support(simplified) == compute_support(term):
            term = simplified
    return Rule(tuple(_convert_factor(factor, table) for factor in term))


def _exclude_missing(factor: Factor, table: BinnedTable) -> Factor:
    if isinstance(factor, BinnedSlope):
        return factor._replace(includes_missing=0)
    mask = bytearray(factor.bin_mask)
    mask[table.get_missing_bin(factor.column_index)] = 0
    return factor._replace(bin_mask=bytes(mask))


def _convert_factor(factor: Factor, table: BinnedTable) -> Condition | Slope:
    """Convert a factor from bin indices to the column's units."""
    j = factor.column_index
    column = table.columns[j]
    if isinstance(factor, BinnedSlope):
        start, end = table.knots[j][[factor.zero_knot, factor.one_knot]].tolist()
        return Slope(column, start, end, bool(factor.includes_missing))
    mask = bytearray(factor.bin_mask)
    regular_bin_count = table.get_missing_bin(j)
    if table.is_special_code(factor):
        return Condition(column, "=", column.special_codes[len(mask) - regular_bin_count - 2])
    if column.kind == "category":
        # With no rare categories, list the shorter side: `sex = Male`, not `sex != Female`.
        included_count = sum(mask[: column.other_code])
        if not column.other_fraction and 0 < included_count < len(column.levels):
            mask[column.other_code] = included_count > len(column.levels) / 2
        return table.bins.make_condition(j, bytes(mask))
    condition = table.bins.make_condition(j, bytes(mask))
    is_two_way_split = regular_bin_count == 2 and condition.operator in ("<=", ">")
    if is_two_way_split and column.name not in table.data.constraints.monotone:
        x = mask_special_codes(column, table.data.real_rows.values[column.name])
        if set(np.unique(x[~np.isnan(x)])) == {0, 1}:  # `Debtor = 1`, not `Debtor > 0`
            return Condition(column, "=", float(condition.operator == ">"), condition.or_missing)
    return condition
