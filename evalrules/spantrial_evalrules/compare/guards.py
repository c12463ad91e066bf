"""Holding cost, tokens, errors and duration to their limits."""

from dataclasses import replace
from math import inf, isfinite, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from spantrial_evalrules.compare.cases import Pairs, pair_cases
from spantrial_evalrules.compare.conversations import conversation_totals, lengths_differ
from spantrial_evalrules.compare.guard_syntax import Limit, parse_guard
from spantrial_evalrules.compare.matching import Match
from spantrial_evalrules.compare.open_sessions import before_cutoffs, cutoffs
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.compare.series import Observed, Series, measure_series
from spantrial_evalrules.compare.significance import paired_cases
from spantrial_evalrules.compare.unpaired import equally_weighted, unpaired
from spantrial_evalrules.report.guard_wording import TOO_FEW_TRACES
from spantrial_evalrules.report.results import Guard, GuardStatus
from spantrial_evalrules.stats.arrays import Floats, mean
from spantrial_evalrules.stats.decision import RESIDUE, min_units
from spantrial_evalrules.stats.estimates import Distribution, Estimate, difference, positive_mean, ratio
from spantrial_evalrules.stats.sequential import BURN_IN, MARGIN_FOR_LOOKS, boundary, clock
from spantrial_evalrules.stats.unpaired import Scale, wilson

SPENDING = ("cost", "tokens")
UNKNOWN_ALLOWED = 0.02  # the share of traces whose spending may be unknown, beyond the other side's
# What is reported though no guard asks for it. Jitter of a few milliseconds is no rise.
WATCHED = parse_guard("cost<=+25%"), parse_guard("p95<=+25%")
NOTICEABLE_MS = 10.0
GLANCE = 2_000  # traces a side, which say whether a rise is worth testing


class Estimates(NamedTuple):
    a: Estimate = Estimate()
    b: Estimate = Estimate()
    units: int = 0  # of the side that has fewer


def check_guards(matched: Match, options: Options) -> list[Guard]:
    # Each interval errs towards a false alarm half as often as the level allows.
    level = options.level / max(len(options.guards) / 2, 1)
    return [_check(matched, parse_guard(guard), options, level) for guard in options.guards]


def unguarded_rises(matched: Match, options: Options) -> list[Guard]:
    """Cost and p95 duration, where they have clearly risen by over a quarter and nothing else says so."""
    covered = {(limit.measure, limit.quantile) for limit in map(parse_guard, options.guards)}
    rises = [
        _check(matched, limit, options, options.level)
        for limit in WATCHED
        if (limit.measure, limit.quantile) not in covered | {(options.metric, None)}
        and not (limit.measure == "duration" and matched.b.table.replay)  # it had neither real tools nor load
        and _may_have_risen(matched, limit)
    ]
    return [rise for rise in rises if rise.value > rise.limit and rise.ci_lower > 0]


def _may_have_risen(matched: Match, limit: Limit) -> bool:
    figures, both_trials = [], matched.a.table.trials and matched.b.table.trials
    for run in matched.a, matched.b:
        values = (run.table.sampled_measures or run.table.measures).get(limit.measure, np.empty(0))
        if limit.quantile:
            values = np.sort(values[:: len(values) // GLANCE + 1])
        if not len(values := values[values >= 0]):
            return False
        figures.append(values[int(limit.quantile * len(values))] if limit.quantile else values.mean())
        if not (limit.quantile or both_trials):
            figures.append(values.sum() / (run.session.max() + 1))
    least = NOTICEABLE_MS if limit.quantile else 0
    sides = zip(figures[: len(figures) // 2], figures[len(figures) // 2 :], strict=True)
    return any(b - a > max(a * limit.value / 2, least) for a, b in sides)


def _check(matched: Match, limit: Limit, options: Options, level: float) -> Guard:
    series = measure_series(matched, limit.measure, 1)
    paired = limit.kind != "level" and paired_cases(matched, series, options) is not None
    if not paired:
        series = before_cutoffs(series, cutoffs(matched))
    unknown = [_unknown_share(side) * (limit.measure in SPENDING) for side in (series.a, series.b)]
    whole = limit.measure in SPENDING and limit.kind == "relative" and lengths_differ(series)
    if whole:
        series = conversation_totals(series)
    if not len(series.b.rows) or not (len(series.a.rows) or limit.kind == "level"):
        a, b, units = Estimates()
    else:
        a, b, units = _paired(series, limit, matched, level) if paired else _unpaired(series, limit, level)

    gap = unknown[1] if limit.kind == "level" else unknown[1] - unknown[0]
    if gap > UNKNOWN_ALLOWED:
        b = Estimate(b.value, b.low * (1 - gap), inf)
    elif gap < -UNKNOWN_ALLOWED:
        a = Estimate(a.value, a.low * (1 + gap), inf)
    tested = b if limit.kind == "level" else difference(a, b)
    if limit.kind == "relative":
        tested = Estimate(*(end - 1 for end in ratio(a, b)))
    needed = BURN_IN if series.live else min_units(level)
    if units < needed:
        tested = Estimate(tested.value)
    residue = RESIDUE * abs(limit.value)
    status: GuardStatus = "undecided"
    if tested.high <= limit.value + residue or tested.low > limit.value + residue:
        status = "broken" if tested.low > limit.value + residue else "held"
    value, lower, upper = (end if isfinite(end) else nan for end in tested)
    return Guard(
        guard=limit.guard,
        status=status,
        measure=limit.measure,
        quantile=limit.quantile,
        kind=limit.kind,
        limit=limit.value,
        a_value=a.value,
        b_value=b.value,
        value=value,
        ci_lower=lower,
        ci_upper=upper,
        per_conversation=whole,
        reason=_why_undecided(series, limit, Estimates(a, b, units), needed, gap) * (status == "undecided"),
    )


def _unknown_share(side: Observed) -> float:
    """A crash has no usage to report, and the rules and the error rate count it."""
    crashed = side.run.table.crashed
    unknown = np.count_nonzero(~crashed[side.absent]) + np.count_nonzero(side.doubtful & ~crashed[side.rows])
    return int(unknown) / max(len(side.rows) + len(side.absent), 1)


def _why_undecided(series: Series, limit: Limit, found: Estimates, needed: int, gap: float) -> str:
    a, b = series.a.run.table.label, series.b.run.table.label
    prices = "; `spantrial prices` sets a model's price" * (limit.measure == "cost")
    for side in [series.b] if limit.kind == "level" else [series.b, series.a]:
        if not len(side.rows) and not len(side.run.table.waiting) and len(side.run.table):
            tokens = side.run.table.measures.get("tokens")
            if limit.measure in SPENDING and tokens is not None and not (tokens > 0).any():
                return f"no trace of {side.run.table.label} has a model call with its tokens"
            return f"no trace of {side.run.table.label} has its {limit.measure}{prices}"
    if abs(gap) > UNKNOWN_ALLOWED:
        return f"{abs(gap):.0%} of the traces of {b if gap > 0 else a} lack their {limit.measure}{prices}"
    if found.units < needed or (limit.quantile and found.b.high == inf):
        return TOO_FEW_TRACES
    if limit.kind == "relative" and not found.a.value:
        return f"it is 0 in {a}, so no percentage of it can hold; give the limit as an amount, such as +1pt"
    return ""


def _unpaired(series: Series, limit: Limit, level: float) -> Estimates:
    sides = series.a, series.b
    if share := limit.quantile:
        series = _exceedances(series, [_plain_quantile(side.values, share) for side in sides])
    # A level is about all of B's traffic, and not only the periods that it shared with A.
    found = equally_weighted(series) if limit.kind == "level" else unpaired(series, level)
    a, b = found.samples[:2]
    if (units := b.units if limit.kind == "level" else min(a.units, b.units)) < 2:
        return _without_intervals(sides, share, units)
    size = b.size if limit.kind == "level" else clock(a, b)
    z = boundary(size, level) if series.live else -float(stdtrit(units - 1, level / 2))
    margin = found.variation.margin * (MARGIN_FOR_LOOKS if series.live else 1)

    def estimate(at: int, margin: float) -> Estimate:
        own, other = (b, a) if at else (a, b)
        if not own.units:
            return Estimate()
        if limit.measure == "error_rate":
            return Estimate(own.mean, *wilson(own.mean, own.size, z)).widened(margin)
        if not share:
            return positive_mean(own, other if other.units else own, z).widened(margin)
        values = Distribution(sides[at].values, found.weights[at] if found.weights else None)
        bounded = values.estimate(share, own.size, z, margin)
        # Only the baseline's tail is guessed at, so that a small sample can break a guard and not hold one.
        guess = values.beyond_the_top
        return bounded._replace(high=guess) if not at and bounded.high == inf and guess > 0 else bounded

    return Estimates(estimate(0, margin), estimate(1, 0), units)


def _paired(series: Series, limit: Limit, matched: Match, level: float) -> Estimates:
    """Each case has one vote. A is taken as exact, and B's interval holds the noise of the pairs."""
    pairs = pair_cases(series, matched.cases)
    if (units := len(pairs.cases)) < 2:
        return _without_intervals((series.a, series.b), limit.quantile, units)
    if not (share := limit.quantile):
        a, b = (mean(side.mean[pairs.cases]) for side in (pairs.a, pairs.b))
        reach = _reach(pairs, b / a if a and limit.kind == "relative" else 1, level)
        return Estimates(Estimate(a, a, a), Estimate(b, max(b - reach, 0), b + reach), units)
    shared = np.bincount(pairs.cases, minlength=matched.cases)
    of_a, of_b = (
        Distribution(side.observed.values, shared[side.codes] / side.count[side.codes])
        for side in (pairs.a, pairs.b)
    )
    a, b = of_a.quantile(share), of_b.quantile(share)
    reach = _reach(pair_cases(_exceedances(series, [a, b]), matched.cases), 1, level)
    return Estimates(
        Estimate(a, a, a), Estimate(b, of_b.quantile(share - reach), of_b.quantile(share + reach)), units
    )


def _reach(pairs: Pairs, factor: float, level: float) -> float:
    """Half the t interval of the mean of B minus `factor` times A."""
    moves, units = pairs.b.mean[pairs.cases] - factor * pairs.a.mean[pairs.cases], len(pairs.cases)
    squares = float(moves.var()) * units + pairs.extra_variance
    return -float(stdtrit(units - 1, level / 2)) * sqrt(squares / (units - 1) / units)


def _exceedances(series: Series, cuts: list[float]) -> Series:
    """Whether each value is above its side's cut. How these agree says how much a quantile can be trusted."""
    a, b = (
        replace(side, values=(side.values > cut) * 1.0)
        for side, cut in zip((series.a, series.b), cuts, strict=True)
    )
    return replace(series, a=a, b=b, scale=Scale(pass_fail=True))


def _plain_quantile(values: Floats, share: float) -> float:
    return float(np.quantile(values, share, method="inverted_cdf")) if len(values) else nan


def _without_intervals(sides: tuple[Observed, Observed], share: float | None, units: int) -> Estimates:
    a, b = (_plain_quantile(side.values, share) if share else mean(side.values) for side in sides)
    return Estimates(Estimate(a), Estimate(b), units)
