"""What a webhook is told: that a version is worse, or that it is safe to ramp up."""

from dataclasses import asdict
from typing import Any

from spantrial_collector.evaluation.monitors.models import Stored
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.report.guard_wording import guard_grounds
from spantrial_evalrules.report.results import EvalCompareRuleDelta

REGRESSION, SAFE_TO_RAMP = "regression", "safe_to_ramp"
GUARD_FIELDS = ("guard", "status", "a_value", "b_value", "value", "ci_lower", "ci_upper")


def is_newly_safe(result: Comparison, earlier: list[dict[str, Any]]) -> bool:
    """Once for a version, and in a split again at each larger share, when its evidence has doubled.

    Otherwise what 5% of the traffic showed would clear 25%, 50% and all of it within a minute.
    """
    rules = [rule for rule in result.per_rule if not rule.left_out]
    # That the agent answered is no ground for a larger share.
    if result.exit_code or all(rule.ceiling for rule in rules):
        return False
    share, units = result.split.b_share if result.split else None, _units(rules)
    return share != 1 and all(
        (share or 0) > (alert["b"]["share"] or 0) and units >= 2 * alert["b"]["units"] for alert in earlier
    )


def alert_body(alert_id: str, event: str, monitor: Stored, result: Comparison) -> dict[str, Any]:
    """Names and figures only: no text of any trace, and no rule's reason."""
    counted = [rule for rule in result.per_rule if not rule.left_out]
    rules = [rule for rule in counted if event == SAFE_TO_RAMP or rule.significance.verdict == "regression"]
    guards = [guard for guard in result.guards if event == SAFE_TO_RAMP or guard.status == "broken"]
    # The rates that were compared. Those over all traffic may even have risen, if it got easier.
    figures = [f"{r.rule_name} {r.significance.a_mean:.1%} to {r.significance.b_mean:.1%}" for r in rules]
    figures += [f"{guard.guard} is {guard.status} ({guard_grounds(guard)})" for guard in guards]
    claim = "is worse than" if event == REGRESSION else "is safe to ramp up, against"
    text = f"{monitor.agent_id} {result.b.label} {claim} {result.a.label}: {', '.join(figures)}"
    a, b = (
        {"agent_version": s.agent_version, "run_id": s.run_id, "sessions": s.sessions}
        for s in (result.a, result.b)
    )
    return {
        "id": alert_id,
        "event": event,
        # Chat services show `text`, and read what is in angle brackets as a link or a mention.
        "text": text.replace("<=", "≤").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
        "monitor": monitor.name,
        "agent_id": monitor.agent_id,
        "a": a,
        "b": b | {"units": _units(counted), "share": result.split.b_share if result.split else None},
        "rules": [
            {
                "rule_name": rule.rule_name,
                "a_pass_rate": rule.significance.a_mean,
                "b_pass_rate": rule.significance.b_mean,
            }
            | {key: getattr(rule.significance, key) for key in ("delta", "ci_lower", "ci_upper")}
            for rule in rules
        ],
        "guards": [{key: value for key, value in asdict(g).items() if key in GUARD_FIELDS} for g in guards],
    }


def _units(rules: list[EvalCompareRuleDelta]) -> int:
    """Of the rule that has the least evidence."""
    return min((rule.significance.b_units for rule in rules), default=0)
