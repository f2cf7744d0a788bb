"""Figures quoted from the papers. Any output that shows them must attribute them to the paper."""

import tomllib
from io import StringIO
from pathlib import Path

import pandas as pd


def quoted(paper: str, item: str) -> pd.DataFrame:
    """Load a table of a paper's figures from `papers.toml`.

    Args:
        paper (str): "xnntab", "interpretabnet" or "tabnet".
        item (str): A key in that paper's section, such as "table_1".

    Returns:
        pandas.DataFrame: The table, indexed by its first column.

    Raises:
        KeyError: If `papers.toml` has no such paper or item.

    >>> from xnn_lib.studies.papers import quoted
    >>> float(quoted("xnntab", "table_3").loc["churn", "rows"])
    10000.0
    """
    papers = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return pd.read_csv(StringIO(papers[paper][item]), index_col=0)


def printed_explanation(number: int) -> pd.DataFrame:
    """Check an explanation that the XNNTab paper prints against the row that it explains.

    Args:
        number (int): The paper's table, 4 or 5.

    Returns:
        pandas.DataFrame: One row per feature, with its `rule`, whether that rule `holds` for the
        explained row, its `activation`, and its contribution to the `log-odds`.
    """
    terms = quoted("xnntab", f"table_{number}").join(quoted("xnntab", "table_2")["rule"])
    row = quoted("xnntab", "people").loc[[number]]
    terms["holds"] = [pd.notna(rule) and bool(row.eval(rule).iloc[0]) for rule in terms["rule"]]
    terms["log-odds"] = terms["activation"] * (terms["weight_1"] - terms["weight_0"])
    return terms[["rule", "holds", "activation", "log-odds"]].fillna("no rule")
