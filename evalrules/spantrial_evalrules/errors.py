"""Errors that users can act on. Each message is one line that names the cause and what would be valid."""

from collections.abc import Iterable

CHOICES_SHOWN = 12


class SpantrialError(Exception):
    """Base of every error that spantrial raises on purpose."""


class InvalidInput(SpantrialError, ValueError):
    """An argument, a file or a request that cannot be used."""


class NotFound(InvalidInput, LookupError):
    """A name or an id that matches nothing."""


class Unavailable(SpantrialError):
    """The store or the collector cannot do the work now; the same call may succeed later."""


def listing(choices: Iterable[object]) -> str:
    """`choices` as text, short enough for a one-line message."""
    names = [" ".join(str(choice).split()) for choice in choices]
    more = f" and {len(names) - CHOICES_SHOWN} more" if len(names) > CHOICES_SHOWN else ""
    return ", ".join(names[:CHOICES_SHOWN]) + more if names else "none"


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The one of `choices` that differs from `name` by no more than a slip, if any does."""
    from difflib import get_close_matches  # only errors need it

    spellings = {choice.casefold(): choice for choice in sorted(choices)}
    return next((spellings[near] for near in get_close_matches(name.casefold(), spellings, 1, 0.8)), None)
