"""How a report opens: one plain sentence, and then how the runs were compared."""

from collections.abc import Iterator
from math import isnan
from typing import NamedTuple

from spantrial_evalrules.durations import duration_text
from spantrial_evalrules.report.guard_wording import TOO_FEW_TRACES, guard_grounds
from spantrial_evalrules.report.results import EvalCompareRuleDelta, Findings, Side, Significance
from spantrial_evalrules.report.wording import Figures, counted, lead_rule, percent
from spantrial_evalrules.stats.decision import EXIT_CODES, Decision

CLAIMS: dict[Decision, str] = {
    "regression": "{b} is worse than {a} on {rules}",
    "improvement": "{b} is better than {a} on {rules}",
    "significant_below_threshold": "{b} differs from {a} on {rules}, but by less than the threshold",
    "equivalent_within_threshold": "{b} and {a} are the same, to within the threshold",
    "inconclusive": "It is not yet clear whether {b} is better or worse than {a} on {rules}",
    "insufficient_evidence": "There is too little evidence to compare {b} with {a}",
}
GROUPS_NAMED = 3
RULES_NAMED, SHARES_NAMED = 3, 6
DAYS_FROM_HOURS = 48
VISIBLE_GAP = 0.01
FEW_RECENT = 0.02  # as a share of the units; so few more sessions will not mend another fault


class Sentence(NamedTuple):
    claim: str
    grounds: str  # what changed, how sure that is, and what to do next

    def __str__(self) -> str:
        return f"{self.claim}: {self.grounds}."


def sentence(comparison: Findings) -> Sentence:
    rule = lead_rule(comparison)
    if comparison.split and comparison.split.mismatch and comparison.verdict != "regression":
        a, b = comparison.a.label, _named(comparison.b)
        return Sentence(f"{b} cannot be cleared against {a}, as the split is off", comparison.split.mismatch)
    if comparison.verdict != (rule.significance.verdict if rule else "insufficient_evidence") and (
        overruled := _overruled(comparison)
    ):
        return overruled
    if not rule:
        return Sentence(claim(comparison, comparison.verdict), "neither run has a rule")
    result = rule.significance
    grounds = result.reason or _figures(comparison, rule)
    if result.reason and result.verdict == "inconclusive":
        grounds = f"{_figures(comparison, rule)}, but {result.reason}"
    # A reason may carry its own advice, and a gate that was waived has none to give.
    if ";" not in grounds and comparison.exit_code == EXIT_CODES[comparison.verdict]:
        grounds += f", so {_next_step(comparison, result)}"
    return Sentence(claim(comparison, comparison.verdict), grounds)


def _overruled(comparison: Findings) -> Sentence | None:
    """Where something other than the rules decided."""
    status = "broken" if comparison.verdict == "regression" else "undecided"
    if not (guards := [guard for guard in comparison.guards if guard.status == status]):
        return None
    named = f"the guard{'s' * (len(guards) > 1)} {' and '.join(guard.guard for guard in guards)}"
    grounds = guards[0].reason or guard_grounds(guards[0])
    if ";" not in grounds and comparison.exit_code:
        more = "wait for more traffic" if comparison.drift else "get more evidence before you decide"
        grounds += f", so {_stop(comparison) if status == 'broken' else more}"
    b = _named(comparison.b)
    if status == "broken":
        return Sentence(f"{b} breaks {named}", grounds)
    return Sentence(f"{b} passes the rules, but it is not yet clear whether it keeps to {named}", grounds)


def alarms(comparison: Findings) -> Iterator[str]:
    """What the first sentence leaves out, and a reader must not miss."""
    if (rule := lead_rule(comparison)) and rule.significance.verdict == "regression":
        for guard in comparison.guards:
            if guard.status == "broken":
                yield f"It also breaks the guard {guard.guard}: {guard_grounds(guard)}."
    elif rule and EXIT_CODES[rule.significance.verdict] == 2:
        for guard in comparison.guards:
            if guard.reason and guard.reason != TOO_FEW_TRACES:
                yield f"The guard {guard.guard} is undecided too: {guard.reason}."
    if rule and comparison.metric == "pass_rate" and _never_passed(rule):
        a, b = comparison.a.label, comparison.b.label
        yield f"{b} fixes nothing: like {a}, it never passes {rule.rule_name}."
    if comparison.split and comparison.split.mismatch and comparison.verdict == "regression":
        yield f"The split is off, which may skew the figures: {comparison.split.mismatch}."
    for group in comparison.worse_groups[:GROUPS_NAMED]:
        yield f"{comparison.b.label} is worse for {group}."
    if comparison.worse_groups:
        more = len(comparison.worse_groups) - GROUPS_NAMED
        others = f", and {counted(more, 'more such group')}" * (more > 0)
        yield f"To see why{others}: spantrial explain {comparison.a.run_id} {comparison.b.run_id}"
    for rise in comparison.rises:
        yield f"Note that {guard_grounds(rise)}. A guard such as {rise.guard} would stop that."


def _never_passed(rule: EvalCompareRuleDelta) -> bool:
    return bool(rule.a_total and rule.b_total) and not (rule.a_passed or rule.b_passed or rule.b_errors)


def claim(comparison: Findings, verdict: Decision) -> str:
    judged = (rule for rule in comparison.per_rule if not rule.left_out)
    names = [rule.rule_name for rule in judged if rule.significance.verdict == verdict] or [
        str(comparison.rule_name)
    ]
    if len(names) > RULES_NAMED:
        names[RULES_NAMED - 1 :] = [f"{len(names) - RULES_NAMED + 1} other rules"]
    rules = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    a, b = comparison.a, comparison.b
    return CLAIMS[verdict].format(
        a=a.label if a.agent_id == b.agent_id else _named(a), b=_named(b), rules=rules
    )


def method(comparison: Findings) -> Iterator[str]:
    """What the unit was, and how time was handled."""
    rule = lead_rule(comparison)
    if split := comparison.split:
        shares = [f"{stage.stated_share * 100:.3g}%" for stage in split.stages]
        shares = shares if len(shares) <= SHARES_NAMED else [shares[0], "...", shares[-1]]
        seen = "" if split.mismatch else ", and the shares seen agree"
        at = f"{comparison.b.label} at {', '.join(shares)}"
        yield f"The traffic was randomised by st.split, with {at}{seen}."
    yield from young_sessions(comparison)
    if not rule or not rule.significance.units:
        return
    result, a, b = rule.significance, comparison.a.label, comparison.b.label
    if result.design == "paired":
        yield f"The unit is the {result.unit}. Both versions had the same ones, whenever they ran."
    elif split:
        yield "The unit is the split's key."
    else:
        yield f"The unit is the {result.unit}{', since users come back' * (result.unit == 'user')}."
    if result.timing and min(result.a_units, result.b_units) > 1:
        yield from _time(comparison, rule)
    if result.too_recent and not result.score_delay_seconds:
        yield f"Left out while some are still open: the latest {counted(result.too_recent, 'conversation')}."
    if whole := [each.rule_name for each in comparison.per_rule if each.significance.whole_conversations]:
        yield (
            f"The conversations of {a} and {b} differ in length, so for {', '.join(whole)} "
            "each counts as one, and passes if all its turns do."
        )
    if parts := [each.rule_name for each in comparison.per_rule if each.significance.same_length]:
        yield (
            f"{a} and {b} served parts of the same conversations, so for {', '.join(parts)} "
            "parts are compared only with others of their length."
        )


def young_sessions(comparison: Findings) -> Iterator[str]:
    """Those that are left out because their scores may be yet to come."""
    for each in comparison.per_rule:
        if (delay := each.significance.score_delay_seconds) and each.significance.too_recent:
            left_out = counted(each.significance.too_recent, "conversation")
            age = duration_text(delay)
            yield (
                f"For {each.rule_name}, a conversation counts once it is {age} old, "
                f"which leaves out {left_out}."
            )


def _time(comparison: Findings, rule: EvalCompareRuleDelta) -> Iterator[str]:
    result, a, b = rule.significance, comparison.a.label, comparison.b.label
    if result.timing == "side_by_side":
        yield "The versions ran side by side, and are compared within the periods in which both ran."
        by_turn = comparison.metric == "pass_rate" and not (
            result.whole_conversations or result.same_length or result.too_recent
        )
        if by_turn and abs(rule.delta_pass_rate - result.delta) >= VISIBLE_GAP:
            yield (
                f"Over all periods, in which they met different traffic, {a} passed {rule.a_pass_rate:.1%} "
                f"and {b} {rule.b_pass_rate:.1%}."
            )
    elif not (hours := result.history_hours):
        yield (
            f"The versions ran one after the other, and the history of {a} is too short to show how much "
            "periods differ on their own. The interval leaves that out."
        )
    else:
        days = hours >= DAYS_FROM_HOURS
        history = counted(round(hours / 24), "day") if days else counted(round(hours), "hour")
        yield (
            f"The versions ran one after the other. The interval allows for how much periods differed over "
            f"{history} of {a}{'' if days else ', which is too short to show how much days differ'}."
        )


def _figures(comparison: Findings, rule: EvalCompareRuleDelta) -> str:
    result = rule.significance
    write, sign = (
        Figures(comparison.metric, result.a_mean, result.b_mean),
        1 if comparison.direction == "higher" else -1,
    )
    several = sum(not each.left_out for each in comparison.per_rule) > 1
    subject = rule.rule_name if several else comparison.metric.replace("_", " ")
    if isnan(result.ci_lower):
        return f"{subject} has no interval"
    if result.verdict == "inconclusive" and rule.b_errors > rule.a_errors:
        subject = f"leaving out {counted(rule.b_errors, 'error')} in {comparison.b.label}, {subject}"
    low, high = (write.change(end) for end in sorted([sign * result.ci_lower, sign * result.ci_upper]))
    bound = "at most " * (rule.ceiling and comparison.metric == "pass_rate")
    return (
        f"{subject} went from {bound}{write.value(result.a_mean)} to {bound}{write.value(result.b_mean)}, "
        f"a change of between {low} and {high} with {percent(comparison.confidence)} confidence"
    )


def _next_step(comparison: Findings, result: Significance) -> str:
    if comparison.exit_code == 0:
        return "it can go ahead"
    if comparison.exit_code == 1:
        return _stop(comparison)
    if result.period_margin >= comparison.threshold:
        return "run the versions side by side, since periods alone differ by more than the threshold"
    if comparison.sessions_needed:
        return f"wait for about {counted(comparison.sessions_needed, f'more {result.unit}')}"
    worth_the_wait = result.too_recent > FEW_RECENT * result.units * bool(result.reason)
    if worth_the_wait and result.score_delay_seconds:
        return "wait for the scores of the young conversations"
    if worth_the_wait and comparison.drift:
        return "wait for the open conversations to end"
    if comparison.next_command:
        return "recheck the tasks below" if comparison.recheck else "take the step below"
    return "do not decide yet" if result.reason else f"get more {result.unit}s before you decide"


def _stop(comparison: Findings) -> str:
    return "roll it back" if comparison.drift else "do not release it"


def _named(side: Side) -> str:
    return f"{side.agent_id} {side.label}" if side.agent_id else side.label
