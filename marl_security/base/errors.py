"""The one error that users' input can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file, the field and the mend."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A mend for a misspelt name."""
    known = sorted(choices)
    close = get_close_matches(word.lower(), known, n=1, cutoff=0.7)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
