"""The error and the warning about a user's input. Commands show them without a traceback."""

import warnings
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

MAX_LISTED_CHOICES = 20


class InputError(ValueError):
    """A table, file or parameter is invalid. The message names the cause and the fix."""


class InputWarning(UserWarning):
    """A fit made a decision about the input, such as dropping a column. The message names it."""

    report_text = ""  # the wording for the notes of a report, without any row's value; "" omits it


def find_closest_match(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice of which `name` may be a misspelling, ignoring case."""
    by_folded_name = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), by_folded_name, n=1)
    return by_folded_name[matches[0]] if matches else None


def suggest_choice(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that proposes the closest match to `name`, or else lists `choices`."""
    choices = list(dict.fromkeys(choices))
    if match := find_closest_match(name, choices):
        return f"Did you mean {match!r}?"
    listing = ", ".join(map(repr, choices[:MAX_LISTED_CHOICES]))
    return f"The choices are {listing}{', ...' if len(choices) > MAX_LISTED_CHOICES else '.'}"


def redirect_input_warnings(show_message: Callable[[str], None]) -> set[str]:
    """Replace `warnings.showwarning`, to pass each distinct `InputWarning` to `show_message` once.

    Return the set of messages shown so far. Clearing it lets them be shown again.
    """
    show_other_warning = warnings.showwarning
    shown_messages: set[str] = set()

    def show_warning(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if not issubclass(category, InputWarning):
            show_other_warning(message, category, *args, **kwargs)
        elif str(message) not in shown_messages:
            shown_messages.add(str(message))
            show_message(str(message))

    warnings.showwarning = show_warning
    return shown_messages
