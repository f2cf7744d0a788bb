"""Format numbers for display."""

import pandas as pd


def format_signed(value: float) -> str:
    """Format with a sign and up to 12 significant digits; a small value has at least 2 decimals."""
    value = float(f"{value:.12g}")
    return f"{value:+,.2f}" if round(value, 2) == value and abs(value) < 100 else f"{value:+,.12g}"


def format_number(value: float) -> str:
    """Format with three significant digits, or as an integer if `abs(value)` is 100 or more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_percent(fraction: float) -> str:
    """Format as a whole percentage that is never rounded to 0% or 100%. NaN gives ""."""
    if 0 < fraction <= 0.005:
        return "<1%"
    if 0.995 <= fraction < 1:
        return ">99%"
    return "" if pd.isna(fraction) else f"{fraction:.0%}"
