"""Export a scorecard as one query, which SQLite, DuckDB and PostgreSQL all run.

The query is a chain of common table expressions (CTEs). `xnn_read0` selects the raw fields, each
later `xnn_readN` applies one parsing step to every column, and `xnn_scores` is the model.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest

import numpy as np

from xnn_lib.errors import InputError
from xnn_lib.rules.rule import Condition, Slope
from xnn_lib.rules.scorecard import Scorecard
from xnn_lib.tables.columns import Column
from xnn_lib.xnnrules.export import sql_syntax as sql
from xnn_lib.xnnrules.export.sql_categories import list_category_steps
from xnn_lib.xnnrules.export.sql_dates import list_date_steps
from xnn_lib.xnnrules.export.sql_numbers import list_duration_steps, list_number_steps
from xnn_lib.xnnrules.export.target_description import TargetDescription, quote_for_comment

# Stops an engine from inlining each CTE into the next, which would repeat its work for every term.
OPTIMIZATION_FENCE = "LIMIT 9223372036854775807 OFFSET 0"
MAX_NAME_BYTES = 63  # PostgreSQL truncates a longer identifier
LIST_STEPS = {"number": list_number_steps, "duration": list_duration_steps, "date": list_date_steps}


def generate_query(
    scorecard: Scorecard,
    target: TargetDescription,
    table: str,
    keep: Sequence[str] = (),
    exposure: str | None = None,
    predictions: bool = False,
) -> str:
    """Return the query. The last four parameters are those of `RulesModel.to_sql`."""
    # Inside the CTEs, fields have generated aliases, which cannot clash with a column's name.
    aliases = {name: f"x{j}" for j, name in enumerate(scorecard.columns)}
    sources = {f"raw_{alias}": name for name, alias in aliases.items()}
    steps = {alias: _list_column_steps(scorecard, name, alias) for name, alias in aliases.items()}
    kept = {f"kept{i}": name for i, name in enumerate(keep)}
    totals = [_format_total(scorecard, k, aliases) for k in range(len(scorecard.intercepts))]
    score_fields = [*totals, *kept]
    if exposure is not None:
        sources["raw_exposure"] = exposure
        parsing_steps = list_number_steps(Column(exposure, "number"), "exposure", "raw_exposure")
        error = sql.format_error(exposure, "raw_exposure")
        steps["exposure"] = [*parsing_steps, sql.format_if("exposure > 0", "exposure", error)]
        score_fields.append("exposure")

    if target.classes:
        results = _format_class_results(target, predictions)
    else:
        score = _format_regression(scorecard, has_exposure=exposure is not None)
        results = {"score": score, "prediction": score} if predictions else {"score": score}
    _check_distinct_names([*keep, *results], [*keep, *results], "result columns")
    used_names = [*sources.values(), *keep]
    _check_distinct_names(used_names, {*used_names, *target.column_names}, "columns")

    ctes = _list_parsing_ctes(table, sources | kept, steps)
    ctes.append(_format_cte("xnn_scores", score_fields, f"xnn_read{len(ctes) - 1}"))
    fields = [f"{alias} AS {sql.quote_name(name)}" for alias, name in kept.items()]
    fields += [f"{value} AS {sql.quote_name(name)}" for name, value in results.items()]
    header = _format_header(target, exposure, predictions)
    return "\n".join([header, "WITH " + ",\n".join(ctes), _format_select(fields, "xnn_scores")])


def _format_header(target: TargetDescription, exposure: str | None, has_predictions: bool) -> str:
    score_name = "score_<class>" if len(target.classes) > 2 else "score"
    lines = [f"{score_name}: {target.describe_score()}"]
    if target.exposure_name:
        amount = f"the row's {quote_for_comment(exposure)}" if exposure else "one unit of exposure"
        lines[0] += f", for {amount}"
    if has_predictions:
        lines.append(f"prediction: {target.describe_prediction()}")
    if has_predictions and target.classes:
        lines.append("probability_<class>: the probability of that class, from 0 to 1")
    lines += [
        "The model is the subquery xnn_scores. The subqueries before it read the columns.",
        'A value that cannot be read stops the query. SQLite then says only "integer overflow".',
    ]
    return "\n".join(f"-- {line}" for line in lines)


def _format_select(fields: Sequence[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(fields) + f"\nFROM {source}"


def _format_cte(name: str, fields: Sequence[str], source: str) -> str:
    return f"{name} AS ({_format_select(fields, source)} {OPTIMIZATION_FENCE})"


def _list_parsing_ctes(table: str, sources: dict[str, str], steps: dict[str, list]) -> list[str]:
    """Return a CTE that selects `sources` (column names by alias), then one for each step."""
    # Unqualified, a misspelled name in double quotes would be a string to SQLite.
    fields = [f"t.{sql.quote_name(name)} AS {alias}" for alias, name in sources.items()]
    ctes = [_format_cte(sql.SOURCE_TABLE, fields or ["1 AS one"], f"{sql.quote_name(table)} AS t")]
    for i, stage in enumerate(zip_longest(*steps.values())):
        fields = [f"{step} AS {alias}" if step else alias for alias, step in zip(steps, stage)]
        ctes.append(_format_cte(f"xnn_read{i + 1}", [*fields, ", ".join(sources)], f"xnn_read{i}"))
    return ctes


def _list_column_steps(scorecard: Scorecard, name: str, alias: str) -> list[str]:
    """Return the steps that parse a column and impute its missing values."""
    column = scorecard.columns[name]
    if column.kind == "category":
        factors = (f for rule in scorecard.rules for f in rule.factors if f.column.name == name)
        levels = {level for f in factors if isinstance(f, Condition) for level in f.value or ()}
        steps = list_category_steps(column, sorted(levels), alias, f"raw_{alias}")
    else:
        steps = LIST_STEPS[column.value_type](column, alias, f"raw_{alias}")
    if name not in scorecard.imputed_values:
        return steps
    if column.kind == "category":
        imputed = sql.quote_text(column.levels[int(scorecard.imputed_values[name])])
    else:  # SQLite types each value, so without the cast a slope would use integer division
        imputed = sql.cast_double(sql.format_number(scorecard.imputed_values[name]))
    return [*steps[:-1], f"COALESCE({steps[-1]}, {imputed})"]


def _check_distinct_names(used: Sequence[str], names: Collection[str], description: str) -> None:
    """Raise InputError if a database would take a name in `used` for another of `names`."""
    for used_name in used:
        key = used_name.encode()[:MAX_NAME_BYTES].lower()
        matches = sorted(name for name in names if name.encode()[:MAX_NAME_BYTES].lower() == key)
        if len(matches) > 1:
            raise InputError(
                f"SQL cannot distinguish the {description} {matches[0]!r} and {matches[1]!r}, "
                f"since it ignores case and keeps {MAX_NAME_BYTES} bytes of a name. "
                "Rename one, or use to_python."
            )


def _format_total(scorecard: Scorecard, output: int, aliases: Mapping[str, str]) -> str:
    """Return the field that sums one output's intercept and terms, with a comment on each term."""
    lines = [sql.cast_double(sql.format_number(scorecard.intercepts[output]))]
    for index in np.flatnonzero(scorecard.output_indices == output).tolist():
        term = sql.format_number(scorecard.weights[index])
        tests = []
        for factor in scorecard.rules[index].factors:
            if isinstance(factor, Slope):
                term += f" * {_format_slope(factor, aliases[factor.column.name])}"
            else:
                tests.append(_format_condition(factor, aliases[factor.column.name]))
        if tests:  # a comparison with NULL is unknown, which CASE treats as false, like the model
            term = sql.format_if(" AND ".join(tests), term, "0")
        lines += [f"-- {quote_for_comment(scorecard.rules[index])}", f"+ {term}"]
    return "\n  ".join([*lines, f"AS total{output}"])


def _format_condition(condition: Condition, value: str) -> str:
    operator = condition.operator
    if operator in ("missing", "present"):
        test = f"{value} IS {'NULL' if operator == 'missing' else 'NOT NULL'}"
    elif operator == "=":
        test = f"{value} = {sql.format_number(condition.value)}"
    elif operator in ("in", "not in"):
        test = f"{value} {operator.upper()} {sql.quote_list(condition.value)}"
    else:
        ends = [(sign, end) for sign, end in zip((">", "<="), condition.bounds) if np.isfinite(end)]
        test = " AND ".join(f"{value} {sign} {sql.format_number(end)}" for sign, end in ends)
    if condition.column.special_codes and operator not in ("=", "missing"):
        test += f" AND NOT {_is_special_code(condition.column, value)}"
    return f"({test} OR {value} IS NULL)" if condition.or_missing else test


def _format_slope(slope: Slope, value: str) -> str:
    zero_at, one_at = sql.format_number(slope.zero_at), sql.format_number(slope.one_at)
    before, beyond = ("<=", ">=") if slope.one_at > slope.zero_at else (">=", "<=")
    cases = [f"WHEN {value} IS NULL THEN {int(slope.or_missing)}"]
    if slope.column.special_codes:
        cases.append(f"WHEN {_is_special_code(slope.column, value)} THEN 0")
    cases.append(f"WHEN {value} {before} {zero_at} THEN 0 WHEN {value} {beyond} {one_at} THEN 1")
    width = sql.format_number(slope.one_at - slope.zero_at)
    return f"CASE {' '.join(cases)} ELSE ({value} - {zero_at}) / {width} END"


def _is_special_code(column: Column, value: str) -> str:
    return f"{value} IN ({', '.join(map(sql.format_number, column.special_codes))})"


def _format_regression(scorecard: Scorecard, has_exposure: bool) -> str:
    score = "EXP(total0)" if scorecard.link == "log" else "total0"
    if has_exposure:
        score += " * exposure"
    cases = [f"WHEN {score} < 0 THEN 0"] if scorecard.has_floor else []
    if scorecard.has_ceiling:
        cases.append(f"WHEN {score} > 1 THEN 1")
    return f"CASE {' '.join(cases)} ELSE {score} END" if cases else score


def _format_class_results(target: TargetDescription, has_predictions: bool) -> dict[str, str]:
    """Return the expression of each of a classifier's result columns, by name."""
    names = [f"score_{label}" for label in target.classes] if len(target.classes) > 2 else ["score"]
    totals = [f"total{k}" for k in range(len(names))]
    results = dict(zip(names, totals))
    if not has_predictions:
        return results

    logits = ["0", *totals] if len(totals) == 1 else totals
    odds = [[f"EXP({other} - {logit})" for other in logits if other != logit] for logit in logits]
    probabilities = [f"1 / (1 + {' + '.join(terms)})" for terms in odds]
    if all(isinstance(label, int) for label in target.classes):
        labels = [str(label).upper() for label in target.classes]  # integers, or TRUE and FALSE
    elif all(isinstance(label, float) for label in target.classes):
        labels = [sql.format_number(label) for label in target.classes]
    else:
        labels = [sql.quote_text(str(label)) for label in target.classes]

    cases = []
    remaining = list(range(len(labels)))
    if target.threshold is not None:
        k = remaining.pop(list(target.classes).index(target.positive))
        threshold = sql.format_number(target.threshold)
        cases.append(f"WHEN {probabilities[k]} >= {threshold} THEN {labels[k]}")
    while len(remaining) > 1:  # an argmax, in which a tie goes to the earlier class
        k = remaining.pop(0)
        is_max = " AND ".join(f"{logits[k]} >= {logits[other]}" for other in remaining)
        cases.append(f"WHEN {is_max} THEN {labels[k]}")
    results["prediction"] = f"CASE {' '.join(cases)} ELSE {labels[remaining[0]]} END"
    return results | dict(zip((f"probability_{label}" for label in target.classes), probabilities))
