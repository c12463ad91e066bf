"""The result of an explanation, which prints as its report."""

from dataclasses import dataclass
from typing import Any

import orjson

from spantrial_evalrules.errors import NotFound, listing
from spantrial_evalrules.explain import report
from spantrial_evalrules.explain.results import Account, Slice


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation(Account):
    """Where run B differs from run A and why, or what one run's failures share. Print it for the report.

    Attributes:
        a_label: What the report calls the baseline, as `b_label` is the candidate or the one run.
        one_run: Whether it sets one run's failures against its passes.
        metric: What was compared, with its `confidence`.
        rule_name: The rule that the behaviours are related to.
        overall: Of two runs, that rule's change over all requests, as the comparison has it.
        failure_rate: Of one run, the share of conversations that the rule failed.
        unit: What counts as one independent observation.
        conversations: Those that were scored, of which `searched` were read to find the groups.
        too_recent: Conversations that are left out until they, or their scores, are complete.
        slices: Groups of requests, and then behaviours, each with the most important first.
        hints: Of one run whose tasks or users repeat, behaviours that mark its failures but may not hold
            for other tasks or users. They are not findings, and `confidence` does not cover them.
        edits: Passages in which the system prompts and tool descriptions differ.
        spec_changes: The fields in which the specs differ.
        notes: What to bear in mind.
    """

    def __repr__(self) -> str:
        return report.to_text(self)

    def _repr_html_(self) -> str:
        return report.to_html(self, "explanation_cell.html")

    def slice(self, name: str | int) -> Slice:
        """The group that the report numbers `name`, such as 1 or "1.2"."""
        named = {each.name: each for each in self.numbered()}
        if str(name) not in named:
            raise NotFound(f"There is no group {name}; this explanation has: {listing(named)}.")
        return named[str(name)]

    def to_dict(self) -> dict[str, Any]:
        """The fields in JSON's types, as in the JSON report."""
        document: dict[str, Any] = orjson.loads(report.to_json(self))
        return document
