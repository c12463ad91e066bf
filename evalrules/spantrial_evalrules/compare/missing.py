"""Whether evidence that one side lacks could account for a verdict."""

from dataclasses import dataclass

import numpy as np

from spantrial_evalrules.compare.cases import CaseMeans, Pairs
from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.stats.arrays import Floats, Ints, mean
from spantrial_evalrules.stats.chance import differ_over_sessions, differ_within_cases
from spantrial_evalrules.stats.decision import EXIT_CODES, Decision, Effect, decide, reaches
from spantrial_evalrules.verdict import DELAY


def sensitivity_check(
    series: Series, pairs: Pairs | None, effect: Effect, verdict: Decision, level: float, threshold: float
) -> str | None:
    """Why the verdict cannot stand, if it would change were the excess all best or all worst values."""
    if EXIT_CODES[verdict] == 2:
        return None
    a, b = map(_Gaps, (series.a, series.b), _skipped(series, paired=pairs is not None))
    a_share, b_share = a.share, b.share
    if a_share == b_share:
        return None
    b_lacks = b_share > a_share
    lacking, other = (b, a) if b_lacks else (a, b)
    values = np.concatenate([series.a.values, series.b.values])
    worst, best = (
        (series.scale.low, series.scale.high) if series.scale.bounded else (values.min(), values.max())
    )
    toward = 1 if b_lacks else -1
    counterparts = (pairs.a if b_lacks else pairs.b) if pairs else None
    taken_as = float(np.clip(lacking.taken_as(counterparts, toward * effect.delta), worst, best))
    shifts = (toward * abs(b_share - a_share) * float(extreme - taken_as) for extreme in (worst, best))
    down, up = (effect.shifted(shift) for shift in sorted(shifts))
    if verdict in ("regression", "improvement"):
        stands = decide(up if verdict == "regression" else down, 0, level, threshold) == verdict
    else:
        could_drop = reaches(-min(down.lower, down.safe_lower), threshold)
        stands = not could_drop and decide(up, 0, level, threshold) != "improvement"
    if stands:
        return None
    noun = "trials" if series.a.run.table.trials else "traces"
    return (
        f"{lacking.side.run.table.label} lacks sound evidence for {lacking.share:.1%} of its {noun} "
        f"({lacking.causes}) and {other.side.run.table.label} for {other.share:.1%}, "
        "which is enough to change the verdict"
    )


@dataclass(frozen=True)
class _Gaps:
    """The evidence that one side lacks."""

    side: Observed
    skipped: float  # how many of its unscored rows the other side's rate says should have been scored

    @property
    def lost(self) -> float:
        """About how many values went with the spans that the SDK dropped."""
        table = self.side.run.table
        received = max(table.received or len(table), 1)
        return len(self.side.rows) * table.dropped_spans / max(table.spans_per_trace, 1) / received

    @property
    def unseen(self) -> float:
        return len(self.side.absent) + self.lost + self.skipped + self.side.still_open

    @property
    def share(self) -> float:
        return (self.unseen + int(self.side.doubtful.sum())) / (len(self.side.rows) + self.unseen)

    @property
    def causes(self) -> str:
        counts = {
            "errors": len(self.side.absent),
            "unscored beyond the other side's share": round(self.skipped),
            "incomplete or cut short": int(self.side.doubtful.sum()),
            "still open": self.side.still_open,
            "spans dropped": self.side.run.table.dropped_spans,
        }
        return ", ".join(f"{cause}: {count:,}" for cause, count in counts.items() if count)

    def taken_as(self, counterparts: CaseMeans | None, delta: float) -> float:
        """The mean that the estimate in effect assumes for the missing values."""
        side, average = self.side, float(self.side.values.mean())
        absent, unscored = (
            counterparts.mean[side.run.case[rows]] + delta if counterparts else np.full(len(rows), np.nan)
            for rows in (side.absent, side.unscored)
        )
        total = np.nan_to_num(absent, nan=average).sum() + side.values[side.doubtful].sum()
        total += (self.lost + side.still_open) * average
        total += self.skipped * np.nan_to_num(mean(unscored[~np.isnan(unscored)]), nan=average)
        return float(total / (self.unseen + side.doubtful.sum()))


def _skipped(series: Series, *, paired: bool) -> tuple[float, float]:
    """A version can leave a rule nothing to judge, as by giving no answer or recording no outcome.

    Many rules apply to only some traffic, so a gap counts only where chance does not explain it.
    """
    sides = series.a, series.b
    if not any(len(side.unscored) for side in sides):
        return 0, 0
    a_verdicts, b_verdicts = (len(side.unscored) + len(side.rows) + len(side.absent) for side in sides)
    # Some users always answer and some never do, and fewer may answer this month than last.
    by_user = not paired and any(DELAY in each.column.metrics for each in (series.a_grades, series.b_grades))
    (a, a_keys), (b, b_keys) = (
        _applied(s, paired, by_user) for s in (_together(*sides) if by_user else sides)
    )
    if not (differ_within_cases if paired else differ_over_sessions)(a, a_keys, b, b_keys):
        return 0, 0
    gap = float(b.mean() - a.mean())
    return max(gap, 0) * a_verdicts, max(-gap, 0) * b_verdicts


def unscored_shares(series: Series) -> list[float]:
    """Of each side, while B ran."""
    sides = _together(series.a, series.b)
    return [len(s.unscored) / max(len(s.unscored) + len(s.rows) + len(s.absent), 1) for s in sides]


def _together(a: Observed, b: Observed) -> tuple[Observed, Observed]:
    """A while B ran, if that is enough of A to go by."""
    a_start, b_start = a.run.table.start, b.run.table.start
    if a_start is None or b_start is None:
        return a, b
    meanwhile = a.where((a_start >= b_start.min()) & (a_start <= b_start.max()))
    enough = len(meanwhile.rows) + len(meanwhile.unscored) >= (len(b.rows) + len(b.unscored)) / 10 > 0
    return (meanwhile if enough else a), b


def _applied(side: Observed, paired: bool, by_user: bool) -> tuple[Floats, Ints]:
    """For each verdict, whether the rule applied, and its case, else its user or its session."""
    rows, run = np.concatenate([side.unscored, side.rows, side.absent]), side.run
    keys = run.case if paired else run.user[run.session] if by_user and run.user is not None else run.session
    return (np.arange(len(rows)) >= len(side.unscored)) * 1.0, keys[rows]
