"""The runs of a ranking: what their number does to the level, and what they are called."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeAlias

from spantrial_evalrules.compare.options import MAX_CONFIDENCE, Options
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.runs.table import RunTable

MOST_CANDIDATES = 20  # every two runs are compared

# Gives two runs ready to be compared, by their places in the order given. The baseline's is 0.
Pair: TypeAlias = Callable[[int, int], tuple[RunTable, RunTable]]


def for_each_of(candidates: int, options: Options) -> Options:
    """Bonferroni's correction, which unlike Holm's also gives intervals. Refuses what cannot be ranked."""
    if not 0 < candidates <= MOST_CANDIDATES:
        raise InvalidInput(f"A ranking takes 1 to {MOST_CANDIDATES} candidates, not {candidates:,}.")
    if options.by:
        raise InvalidInput("Segments are for two runs at a time; leave out `by`, or give one candidate.")
    if (confidence := round(1 - options.level / candidates, 12)) > MAX_CONFIDENCE:
        most = 1 - (1 - MAX_CONFIDENCE) * candidates
        raise InvalidInput(f"With {candidates} candidates, confidence can be at most {most:.4f}.")
    return replace(options, confidence=confidence)


def refuse_repeats(names: Sequence[object], identities: Sequence[Hashable]) -> None:
    for at, identity in enumerate(identities):
        if (first := identities.index(identity)) != at:
            alias = f", once as {names[first]}" if names[first] != names[at] else ""
            raise InvalidInput(f"{names[at]} is given twice{alias}; name each run once.")


def distinct_labels(*choices: Sequence[str | None]) -> list[str]:
    """The first of `choices` that tells all the runs apart. Each has a name or None for every run."""
    numbered = ["baseline", *(f"candidate {at}" for at in range(1, len(choices[0])))]
    own = [next(filter(None, names)) for names in zip(*choices, numbered, strict=True)]
    for names in (*choices, own):
        if all(names) and len(set(names)) == len(names):
            return list(map(str, names))
    return [f"{name} ({at + 1})" if own.count(name) > 1 else name for at, name in enumerate(own)]
