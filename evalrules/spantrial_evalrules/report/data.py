"""The report for programs. It holds every field that the others print."""

from dataclasses import replace
from typing import Any, TypeVar

import orjson

from spantrial_evalrules.report.ranking_results import RankingFindings
from spantrial_evalrules.report.results import Findings

F = TypeVar("F", bound=Findings)

FLIPS_INCLUDED = 1000  # `flips_regressed` and `flips_fixed` count them all


def loaded(comparison: F) -> F:
    """With plain lists where it had lazy ones, so that it can be sent or stored."""
    return replace(
        comparison,
        flips=comparison.flips[:FLIPS_INCLUDED],
        per_task=comparison.per_task[:],
        worse_groups=list(comparison.worse_groups),
    )


def to_json(comparison: Findings | RankingFindings) -> str:
    """The report as JSON, in which NaN is null.

    Args:
        comparison: The result of a comparison or a ranking.
    """
    whole = loaded(comparison) if isinstance(comparison, Findings) else comparison
    return orjson.dumps(whole, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()


def to_dict(comparison: Findings | RankingFindings) -> dict[str, Any]:
    document: dict[str, Any] = orjson.loads(to_json(comparison))
    return document
