"""From each series to its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spantrial_evalrules.compare.cases import Pairs, pair_cases
from spantrial_evalrules.compare.conversations import lengths_differ, part_lengths, whole_conversations
from spantrial_evalrules.compare.late_scores import maturity
from spantrial_evalrules.compare.matching import Match
from spantrial_evalrules.compare.missing import sensitivity_check
from spantrial_evalrules.compare.open_sessions import Cutoff, before_cutoffs, cutoffs
from spantrial_evalrules.compare.options import RULE_METRICS, Options
from spantrial_evalrules.compare.sample_size import small_sample_advice, too_few
from spantrial_evalrules.compare.score_faults import flattered, mostly_late, not_yet_judged, score_fault
from spantrial_evalrules.compare.series import Series
from spantrial_evalrules.compare.tool_names import misnamed_tool
from spantrial_evalrules.compare.unpaired import Unpaired, unpaired
from spantrial_evalrules.durations import duration_text
from spantrial_evalrules.report.results import Design, Segment, Significance, Unit
from spantrial_evalrules.report.wording import Figures
from spantrial_evalrules.stats.arrays import Bools, mean
from spantrial_evalrules.stats.decision import (
    EXIT_CODES,
    Decision,
    Effect,
    decide,
    is_significant,
    min_units,
    reaches,
)
from spantrial_evalrules.stats.multiple import holm
from spantrial_evalrules.stats.paired import paired_effect, weighted_lower

# A second test of the same change runs at a fifth of the level. At the full level, runs with one busy input
# raised 6.5% false alarms.
SECOND_TEST_SHARE = 0.2
BUSY_FROM = 10  # sessions a side, from which a case's own spread can be trusted


@dataclass(frozen=True)
class Measured:
    series: Series
    effect: Effect
    pairs: Pairs | None = None
    unpaired: Unpaired | None = None  # of a paired design, all its traffic
    traffic: Effect | None = None
    refusal: str = ""  # why there can be no verdict
    check: Effect | None = None  # where whole conversations are compared, the second measure of them
    too_recent: int = 0  # conversations that are left out until those begun with them have ended
    score_delay: float = 0  # the seconds that a session's scores need to come
    same_length: bool = False  # parts of conversations are compared with those of their length


@dataclass(frozen=True)
class Assessment:
    measured: Measured
    significance: Significance
    traffic: Significance | None
    sensitive: bool  # something that more of the same evidence would not mend undid the verdict
    threshold: float
    segments: Sequence[Segment] = ()
    adjusted: Significance | None = None  # at the same mix of those segments


def assess(matched: Match, all_series: list[Series], options: Options) -> list[Assessment]:
    ends = cutoffs(matched)
    measured = [_measure(matched, series, ends, options) for series in all_series]
    p_values = (
        holm([m.effect.p_value if m.effect.enough else np.nan for m in measured]),
        holm([_second_p(m, m.traffic) for m in measured]),
        holm([_second_p(m, m.check) for m in measured]),
    )
    return [
        _assess(each, *map(float, ps), options=options) for each, *ps in zip(measured, *p_values, strict=True)
    ]


def significance(
    design: Design, effect: Effect, p_adjusted: float, options: Options, threshold: float
) -> Significance:
    return Significance(
        design=design,
        units=effect.a_units if design == "paired" else effect.a_units + effect.b_units,
        a_units=effect.a_units,
        b_units=effect.b_units,
        a_mean=options.sign * effect.a_mean + 0.0,
        b_mean=options.sign * effect.b_mean + 0.0,
        delta=effect.delta,
        ci_lower=effect.lower,
        ci_upper=effect.upper,
        p_value=effect.p_value,
        p_value_exact=effect.exact,
        p_adjusted=p_adjusted,
        significant=is_significant(effect, p_adjusted, options.level),
        verdict=decide(effect, p_adjusted, options.level, threshold),
    )


def _second_p(measured: Measured, second: Effect | None) -> float:
    if not (second and second.enough):
        return np.nan
    return second.p_value / (SECOND_TEST_SHARE if measured.effect.enough else 1)


def _measure(matched: Match, series: Series, ends: tuple[Cutoff, Cutoff], options: Options) -> Measured:
    series, young, delay, any_score = maturity(series)
    pairs, too_recent = paired_cases(matched, series, options), 0
    refusal = _refusal(matched, series) or (not_yet_judged(series) if young else "")
    if young and not refusal and (young[0].any() or young[1].any()):
        ends = cutoffs(matched, young)
        series, too_recent = before_cutoffs(series, ends), ends[0].later + ends[1].later
        pairs = pairs and pair_cases(series, matched.cases)
        refusal = _too_young(series, young, delay)
    elif pairs is None and not refusal:
        series, too_recent, delay = before_cutoffs(series, ends), ends[0].later + ends[1].later, 0
    if young and not refusal:
        refusal = score_fault(series, any_score=any_score, of_pass_rate=options.metric == "pass_rate")
    measured = _test(matched, series, pairs, options) if not refusal else None
    means = Effect(a_mean=mean(series.a.values), b_mean=mean(series.b.values))
    return replace(
        measured or Measured(series, means, pairs, refusal=refusal), too_recent=too_recent, score_delay=delay
    )


def _too_young(series: Series, young: tuple[Bools, Bools], delay: float) -> str:
    for side, own in (series.b, young[1]), (series.a, young[0]):
        if own.any() and not (len(side.rows) or len(side.unscored) or len(side.absent)):
            return (
                f"no conversation of {side.run.table.label} is {duration_text(delay)} old, "
                "which its scores need to come; ask again later"
            )
    return ""


def _test(matched: Match, series: Series, pairs: Pairs | None, options: Options) -> Measured:
    parts = part_lengths(series) if pairs is None and options.metric in RULE_METRICS else None

    def test(values: Series, pairs: Pairs | None) -> Measured:
        everything = None if pairs and matched.a.table.trials else unpaired(values, options.level, parts)
        overall = everything.effect(options.level) if everything else None
        if pairs:
            return Measured(values, effect_over_cases(values, pairs, options), pairs, everything, overall)
        assert overall
        return Measured(values, overall, None, everything, same_length=bool(parts))

    if options.metric not in RULE_METRICS or not lengths_differ(series):
        return test(series, pairs)
    whole, check = (
        test(each, pairs and pair_cases(each, matched.cases)) for each in whole_conversations(series)
    )
    return replace(whole, check=check.effect)


def effect_over_cases(series: Series, pairs: Pairs, options: Options) -> Effect:
    a, b, scale = pairs.a.mean[pairs.cases], pairs.b.mean[pairs.cases], series.scale
    return paired_effect(
        a,
        b,
        options.level,
        pass_fail=scale.pass_fail,
        single=all((side.count[pairs.cases] == 1).all() for side in (pairs.a, pairs.b)),
        extra_variance=pairs.extra_variance,
        worst_drop=mean(b) - scale.low if scale.bounded else 0,
    )


def paired_cases(matched: Match, series: Series, options: Options) -> Pairs | None:
    """None for an unpaired design."""
    if matched.live or options.pairing == "unpaired":
        return None
    if options.pairing == "paired" or matched.same_traces:
        return pair_cases(series, matched.cases)
    if not matched.cases_cover:
        return None
    pairs = pair_cases(series, matched.cases)
    return pairs if matched.declared or len(pairs.cases) >= min_units(options.level) else None


def _refusal(matched: Match, series: Series) -> str:
    a, b = matched.a.table.label, matched.b.table.label
    for table in matched.a.table, matched.b.table:
        if table.pruned and not len(table):
            return f"all {table.pruned:,} traces of {table.label} have been pruned"
    if series.left_out and (len(series.a.rows) or len(series.b.rows)):
        return "it rests on scores from users, which a replay does not get, so it is left out"
    if series.left_out:
        return "the rule applied to no trace on either side, and is left out"
    if series.only_in:
        return f"only {series.only_in} ran the rule; evaluate both versions with the same rules"
    if series.rule_changed and not matched.same_traces:
        return (
            f"the rule itself changed between the runs (its code, settings or a variable that it reads); "
            f"evaluate {a} again with the new rule"
        )
    if matched.b.shared.all() and not series.rule_changed:
        return f"every trace of {b} is also in {a}, and a trace is no evidence about itself"
    return misnamed_tool(series)


def _assess(
    measured: Measured, p_adjusted: float, traffic_p: float, check_p: float, *, options: Options
) -> Assessment:
    series, effect, pairs = measured.series, measured.effect, measured.pairs
    threshold = series.threshold(options)
    result = significance("paired" if pairs else "unpaired", effect, p_adjusted, options, threshold)
    verdict, reason, why = result.verdict, measured.refusal, None
    if verdict == "insufficient_evidence":
        reason = reason or too_few(series, effect, pairs, _unit(measured), options)
    elif verdict == "inconclusive":
        larger = replace(effect, safe_lower=effect.lower)
        if (at_best := decide(larger, p_adjusted, options.level, threshold)) != verdict:
            why = sensitivity_check(series, pairs, larger, at_best, options.level, threshold)
            reason = why or small_sample_advice(series, effect, pairs, _unit(measured), options)
    elif why := sensitivity_check(series, pairs, effect, verdict, options.level, threshold):
        verdict, reason = "inconclusive", why
    if measured.check:
        verdict, reason = _heed_check(measured, check_p, verdict, options) or (verdict, reason)
    if verdict != "regression" and (fell := _fell_after_rollout(measured, options)):
        verdict, reason, why = "inconclusive", fell, fell
    if EXIT_CODES[verdict] == 0 and (
        lost := mostly_late(series, threshold) or flattered(series, effect, verdict, options)
    ):
        verdict, reason, why = "inconclusive", lost, lost
    traffic = None
    if measured.traffic:
        traffic = significance("unpaired", measured.traffic, traffic_p, options, threshold)
        verdict, reason = _heed_traffic(measured, traffic, verdict, options) or (verdict, reason)
    return Assessment(
        measured,
        _with_method(replace(result, verdict=verdict, reason=reason), measured),
        traffic,
        bool(why),
        threshold,
    )


def _unit(measured: Measured) -> Unit:
    trials = measured.series.a.run.table.trials
    if measured.pairs:
        return "task" if trials else "case"
    if trials or not (measured.unpaired and measured.unpaired.samples.by_user):
        return "trial" if trials else "conversation"
    return "split key" if measured.series.b.run.randomised else "user"


def _with_method(result: Significance, measured: Measured) -> Significance:
    result = replace(result, unit=_unit(measured), whole_conversations=measured.check is not None)
    result = replace(result, too_recent=measured.too_recent, score_delay_seconds=measured.score_delay)
    if measured.pairs or not (found := measured.unpaired):
        return result
    return replace(
        result,
        timing=found.timing,
        a_outside=found.outside[0],
        b_outside=found.outside[1],
        history_hours=found.variation.history_hours,
        period_margin=found.variation.margin,
        same_length=measured.same_length,
    )


def _heed_check(
    measured: Measured, p_value: float, verdict: Decision, options: Options
) -> tuple[Decision, str] | None:
    assert measured.check
    threshold = measured.series.threshold(options)
    what = "failed turns in a conversation" if measured.series.scale.pass_fail else "failed conversations"
    if verdict != "regression" and decide(measured.check, p_value, options.level, threshold) == "regression":
        return "regression", f"there are more {what}, though this row's figures do not show it"
    if EXIT_CODES[verdict] == 0 and reaches(-measured.check.lower, threshold):
        return "inconclusive", f"a rise in {what} cannot be ruled out yet"
    return None


def _fell_after_rollout(measured: Measured, options: Options) -> str | None:
    """A canary that did well must not vouch for ever for a version that now fails with all the traffic.

    Nothing ran beside it to tell the version from the traffic, so this is no regression either.
    """
    series, found = measured.series, measured.unpaired
    if (
        measured.pairs
        or measured.same_length
        or not found
        or found.b_alone is None
        or not found.b_alone.any()
    ):
        return None
    level = SECOND_TEST_SHARE * options.level
    later = unpaired(replace(series, b=series.b.take(found.b_alone)), level).effect(level)
    if decide(later, later.p_value, level, series.threshold(options)) != "regression":
        return None
    a, b = series.a.run.table.label, series.b.run.table.label
    write = Figures(options.metric, later.a_mean, later.b_mean).value
    return (
        f"since {b} took all the traffic it is at {write(options.sign * later.b_mean)}, against "
        f"{write(options.sign * later.a_mean)} for {a}; give {a} some traffic again, to see whether "
        f"{b} is the cause"
    )


def _heed_traffic(
    measured: Measured, traffic: Significance, verdict: Decision, options: Options
) -> tuple[Decision, str] | None:
    """Pairing gives each case one vote, however much of the traffic it carries."""
    assert measured.pairs and measured.traffic
    threshold = measured.series.threshold(options)
    if traffic.verdict == "regression" and verdict != "regression":
        if why := sensitivity_check(
            measured.series, None, measured.traffic, "regression", options.level, threshold
        ):
            return "inconclusive", why
        return (
            "regression",
            "weighted by traffic it regressed, though the cases with one vote each do not show it",
        )
    if EXIT_CODES[verdict] != 0:
        return None
    if traffic.delta < 0 and reaches(-traffic.delta, threshold):
        return "inconclusive", "weighted by traffic it is worse by the threshold or more, which may be noise"
    if _busy_cases_may_have_dropped(
        measured.pairs, measured.series.scale.pass_fail, options.level, threshold
    ):
        return "inconclusive", "weighted by traffic, a drop of the threshold cannot be ruled out yet"
    return None


def _busy_cases_may_have_dropped(pairs: Pairs, pass_fail: bool, level: float, threshold: float) -> bool:
    weights = (pairs.a.count + pairs.b.count)[pairs.cases] * 1.0
    if weights.max() < max(2 * BUSY_FROM, 2 * np.median(weights)):
        return False
    a, b = pairs.trials
    known = np.minimum(a.count, b.count) >= BUSY_FROM
    variances = a.variance / a.count + b.variance / b.count + pass_fail * pairs.extra_variance / b.count**2
    return bool(known.any()) and reaches(
        -weighted_lower(pairs.moves, weights, known, variances, level), threshold
    )
