"""`make_report` and `xnn predict`: a model of the user's table, and predictions for new rows."""

from typing import Any

__all__ = ["make_report"]  # noqa: F822


def __getattr__(name: str) -> Any:
    """Import `make_report` on first use, so that `xnn predict` does not load matplotlib."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from xnn_lib.report.pipeline import make_report

    return make_report
