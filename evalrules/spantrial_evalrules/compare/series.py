"""The values to compare: one series a rule, or one for a measure such as cost."""

from dataclasses import dataclass, field, replace

import numpy as np

from spantrial_evalrules.compare.matching import Keyed, Match
from spantrial_evalrules.compare.options import DEFAULT_THRESHOLD, MEASURES, RULE_METRICS, Options
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.runs.grades import Grades, grade, overruled
from spantrial_evalrules.runs.table import RuleColumn
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints, is_binary, mean
from spantrial_evalrules.stats.unpaired import Scale
from spantrial_evalrules.verdict import DELAY, ERROR, SCORED, UNSCORED, RuleSpec


@dataclass(frozen=True)
class Observed:
    """One side's values, signed so that higher is better."""

    run: Keyed
    rows: Ints
    values: Floats
    doubtful: Bools  # of `values`: from a trace that is incomplete or was cut short
    absent: Ints  # rows that should have a value and have none
    unscored: Ints = field(default_factory=lambda: np.empty(0, np.intp))  # rows that the rule passed over
    sources: Ints | None = None  # of `values`: equal for copies of one verdict, else 0
    still_open: int = 0  # conversations that began among these and have not ended

    def take(self, at: Bools | Ints) -> "Observed":
        """With only these of its values."""
        sources = None if self.sources is None else self.sources[at]
        return replace(
            self, rows=self.rows[at], values=self.values[at], doubtful=self.doubtful[at], sources=sources
        )

    def where(self, keep: Bools) -> "Observed":
        """`keep` has one entry for each row of the run."""
        absent, unscored = (rows[keep[rows]] for rows in (self.absent, self.unscored))
        return replace(self.take(keep[self.rows]), absent=absent, unscored=unscored)

    def eligible(self) -> "Observed":
        return self if self.run.eligible is None or self.run.eligible.all() else self.where(self.run.eligible)


@dataclass(frozen=True)
class Series:
    spec: RuleSpec
    a_grades: Grades
    b_grades: Grades
    a: Observed
    b: Observed  # without the traces that A has too, unless the rule changed
    scale: Scale
    rule_changed: bool = False
    only_in: str | None = None  # the label of the one run that had the rule

    @property
    def live(self) -> bool:
        return self.a.run.table.live or self.b.run.table.live

    @property
    def left_out(self) -> bool:
        sides = (self.a_grades, self.b_grades)
        if self.spec.reads_scores:
            traffic = [side.run.table.start is not None for side in (self.a, self.b)]
            scored = [DELAY in side.column.metrics for side in sides]
            if all(traffic) and self.spec.kind == "score":  # its scores are yet to come
                return False
            if traffic[0] != traffic[1] and scored == traffic:  # users give none to a replay
                return True
        return not (
            len(self.a.rows) or len(self.b.rows) or any(s.errors.any() or s.counted.any() for s in sides)
        )

    @property
    def unit(self) -> float:
        """What a default threshold of 0.03 is 3% of."""
        return 1.0 if self.scale.bounded or not len(self.a.values) else abs(mean(self.a.values)) or 1.0

    def threshold(self, options: Options) -> float:
        return DEFAULT_THRESHOLD * self.unit if options.threshold is None else float(options.threshold)


def all_rule_series(matched: Match, options: Options) -> list[Series]:
    """For a metric that is not every rule's, the pass rates, which flips and counts still need."""
    a_rules, b_rules = ({c.spec.name: c for c in run.table.rules} for run in (matched.a, matched.b))
    return [rule_series(matched, a_rules.get(name), b_rules.get(name), options) for name in a_rules | b_rules]


def select(matched: Match, rules: list[Series], options: Options) -> list[Series]:
    """The series that `options.metric` names."""
    if options.metric in RULE_METRICS:
        return rules
    known: dict[str, tuple[Series, str]] = {}
    for series in rules:
        for key in {**series.a_grades.column.metrics, **series.b_grades.column.metrics}:
            known[f"{series.spec.name}.{key}"] = series, key
    if options.metric in MEASURES:
        found = measure_series(matched, options.metric, options.sign)
        if not found.left_out:
            return [found]
        raise NotFound(
            f"Neither run recorded {options.metric}; compare on {listing([*RULE_METRICS, *known])}."
        )
    names = [name for name, (_, key) in known.items() if options.metric in (name, key)]
    if len(names) != 1:
        choices = listing(names or [*RULE_METRICS, *MEASURES, *known])
        raise NotFound(
            f"{'Ambiguous' if names else 'Unknown'} metric {options.metric!r}; use one of {choices}."
        )
    series, key = known[names[0]]
    if options.direction is None and _is_highest_in_failures(series, key):
        raise InvalidInput(
            f"{names[0]} is highest in failed trials, so say which direction is better: lower or higher."
        )
    a = _grader_metric(matched.a, series.a_grades, key, options.sign)
    b = _grader_metric(matched.b, series.b_grades, key, options.sign)
    b = b if series.rule_changed else _unshared(b)
    return [replace(series, a=a, b=b, scale=_scale(a, b, options.sign, may_be_bounded=True))]


def measure_series(matched: Match, name: str, sign: int) -> Series:
    """Duration, tokens, cost or error_rate, which need no rule."""

    def observe(run: Keyed) -> Observed:
        table = run.table
        recorded = table.crashed * 1.0 if name == "error_rate" else table.measures.get(name, np.empty(0))
        # A trace with no model call cost nothing, but a run with none at all was not instrumented.
        if name in ("tokens", "cost") and not (recorded > 0).any():
            recorded = recorded[:0]
        rows, unknown = np.flatnonzero(np.isfinite(recorded)), np.flatnonzero(np.isnan(recorded))
        doubtful = (table.crashed | ~table.complete)[rows]
        return Observed(run, rows, sign * recorded[rows].astype(float), doubtful, unknown).eligible()

    spec = RuleSpec(name=name, kind="measure", runtime="recorded", fingerprint=name)
    a, b, none = (
        observe(matched.a),
        _unshared(observe(matched.b)),
        grade(matched.a.table, _no_verdicts(spec)),
    )
    return Series(spec, none, none, a, b, _scale(a, b, sign, may_be_bounded=name == "error_rate"))


def rule_series(matched: Match, a: RuleColumn | None, b: RuleColumn | None, options: Options) -> Series:
    only_in = None if a and b else (matched.a if a else matched.b).table.label
    spec = next(column.spec for column in (b, a) if column)
    a, b = a or _no_verdicts(spec), b or _no_verdicts(spec)
    a_grades, b_grades = _grade_both(matched, a, b)

    def observe(run: Keyed, grades: Grades) -> Observed:
        values = grades.score if options.metric == "mean_score" else grades.passed
        rows = grades.column.rows[grades.counted]
        doubtful = ~run.table.complete[rows] & ~run.table.crashed[rows]
        errors = grades.errors
        absent, unscored = grades.column.rows[errors], grades.column.rows[~grades.counted & ~errors]
        sources = (
            None if grades.column.source is None else (grades.column.source * ~grades.crashed)[grades.counted]
        )
        return Observed(
            run, rows, values[grades.counted] * 1.0, doubtful, absent, unscored, sources
        ).eligible()

    changed = a.spec.fingerprint != b.spec.fingerprint
    a_seen, b_seen = observe(matched.a, a_grades), observe(matched.b, b_grades)
    pass_fail = options.metric != "mean_score" or (is_binary(a_seen.values) and is_binary(b_seen.values))
    spec = replace(spec, ceiling=a.spec.ceiling or b.spec.ceiling)
    b_seen = b_seen if changed else _unshared(b_seen)
    return Series(spec, a_grades, b_grades, a_seen, b_seen, Scale(pass_fail=pass_fail), changed, only_in)


def _grade_both(matched: Match, a: RuleColumn, b: RuleColumn) -> list[Grades]:
    """A crash fails a rule on both sides alike: if either run shows that the rule applies to that case."""
    sides = (matched.a, a), (matched.b, b)
    if not any(run.table.crashed.any() for run, _ in sides):
        return [grade(run.table, column) for run, column in sides]
    cases = np.concatenate([run.case[column.rows[column.status == SCORED]] for run, column in sides])
    applies = np.bincount(cases, minlength=matched.cases) > 0
    applies |= any(UNSCORED in overruled(run.table, c) and (c.status == SCORED).any() for run, c in sides)
    return [grade(run.table, column, applies[run.case[column.rows]]) for run, column in sides]


def _grader_metric(run: Keyed, grades: Grades, key: str, sign: int) -> Observed:
    column = grades.column
    values = column.metrics.get(key, np.full(len(column.rows), np.nan))
    known = np.isfinite(values) & (column.status != ERROR) & ~grades.crashed
    rows, absent = column.rows[known], column.rows[~known & (run.table.crashed[column.rows] | grades.errors)]
    return Observed(
        run, rows, sign * values[known].astype(float), ~run.table.complete[rows], absent
    ).eligible()


def _is_highest_in_failures(series: Series, key: str) -> bool:
    """As an error or a count of mistakes is. Taking higher as better would call a rise an improvement."""
    sides = [side for side in (series.a_grades, series.b_grades) if key in side.column.metrics]
    values = np.concatenate([side.column.metrics[key][side.counted] for side in sides])
    passed = np.concatenate([side.passed[side.counted] for side in sides])
    good, bad = values[passed & np.isfinite(values)], values[~passed & np.isfinite(values)]
    return bool(len(good) and len(bad) and bad.min() > good.max())


def _no_verdicts(spec: RuleSpec) -> RuleColumn:
    none = np.empty(0, np.intp)
    return RuleColumn(spec=spec, rows=none, status=none, passed=none.astype(bool), score=none.astype(float))


def _unshared(b: Observed) -> Observed:
    """A trace is never evidence about itself."""
    return b.where(~b.run.shared) if b.run.shared.any() else b


def _scale(a: Observed, b: Observed, sign: int, *, may_be_bounded: bool) -> Scale:
    values = sign * np.concatenate([a.values, b.values])
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    bounded = may_be_bounded and low == 0 and high <= 1
    # With no known top, leave room above the largest value seen.
    low, high = (0, 1) if bounded else (2 * low, 2 * high or 1)
    low, high = sorted((sign * low, sign * high))
    return Scale(low, high, pass_fail=bounded and is_binary(values), bounded=bounded)
