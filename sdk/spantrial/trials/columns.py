"""A batch as a RunTable: the same columns that a stored run has."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress
from operator import attrgetter

import numpy as np

from spantrial.trials.trials import CRASHES, UNGRADED, Trial, TrialBatch
from spantrial_evalrules.runs.table import RowText, RuleColumn, RunTable, Tasks
from spantrial_evalrules.stats.arrays import Bools, Floats, Ints
from spantrial_evalrules.verdict import ERROR, SCORED, UNSCORED, RuleSpec

MEASURE_FIELDS = {"duration": "duration_ms", "tokens": "tokens", "cost": "cost_usd"}
TRIALS_SAMPLED = 100


class _Measures(Mapping[str, Floats]):
    """Each is built when it is first read, since most comparisons of suites read none."""

    def __init__(self, trials: list[Trial], ungraded: Bools) -> None:
        self._trials, self._ungraded = trials, ungraded
        self._built: dict[str, Floats] = {}

    def __getitem__(self, name: str) -> Floats:
        if name not in self._built:
            self._built[name] = _measure(self._trials, MEASURE_FIELDS[name])
            self._built[name][self._ungraded] = np.nan
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(MEASURE_FIELDS)

    def __len__(self) -> int:
        return len(MEASURE_FIELDS)


def as_table(batch: TrialBatch, label: str = "", metric: str = "pass_rate") -> RunTable:
    """With a column for each grader. It has the graders' metrics if `metric` may be one."""
    trials, about = batch.trials, batch.provenance
    rows, every = np.arange(len(trials)), np.ones(len(trials), bool)
    status = [trial.status for trial in trials]
    ungraded = _is_among(status, set(UNGRADED))

    def text(shown: Ints, grader: str) -> list[RowText]:
        return [_row_text(trials[row], grader) for row in shown.tolist()]

    step = len(trials) // TRIALS_SAMPLED | 1  # odd, so that it meets first and later trials of tasks alike
    return RunTable(
        label=label,
        trace=rows,
        case=rows,
        turn=rows,
        conversation=rows,
        declared=every,
        complete=every,
        crashed=_is_among(status, set(CRASHES)),
        rules=_graders(batch, ungraded, with_metrics=metric not in ("pass_rate", "mean_score")),
        text=text,
        measures=_Measures(trials, ungraded),
        sampled_measures=_Measures(trials[::step], ungraded[::step]),
        trials=True,
        tasks=Tasks([trial.task_id for trial in trials], about.tasks),
        agent_version=about.agent_version,
        specs={about.spec_fingerprint: about.spec} if about.spec_fingerprint and about.spec else {},
        started=batch.started_at,
        ended=batch.completed_at,
    )


def _graders(batch: TrialBatch, ungraded: Bools, *, with_metrics: bool) -> list[RuleColumn]:
    trials, size = batch.trials, len(batch.trials)
    of_trials = [trial.outcomes for trial in trials]
    outcomes = list(chain.from_iterable(of_trials))
    rows = np.repeat(np.arange(size), np.fromiter(map(len, of_trials), np.intp, size))
    graders = [outcome.grader_id for outcome in outcomes]
    passed = np.fromiter([outcome.passed for outcome in outcomes], bool, len(outcomes))
    score = np.fromiter([outcome.score for outcome in outcomes], float, len(outcomes))
    undecided = compress(range(size), [trial.passed is None for trial in trials])
    errors = [(row, name) for row in undecided for name in trials[row].grader_errors]

    def column(name: str) -> RuleColumn:
        own = np.flatnonzero(_is_among(graders, {name}))

        judged = rows[own]

        def by_row(values: Floats) -> Floats:
            found = np.full(size, np.nan)
            found[judged] = values
            return found

        status, passes = np.full(size, UNSCORED), np.zeros(size, bool)
        status[judged], passes[judged] = SCORED, passed[own]
        status[ungraded] = status[[row for row, grader in errors if grader == name]] = ERROR
        given = [outcomes[at].metrics for at in own.tolist()] if with_metrics else []
        return RuleColumn(
            spec=RuleSpec(
                name=name,
                kind="python",
                runtime="python",
                fingerprint="",
                ceiling=name in batch.provenance.ceilings,
            ),
            rows=np.arange(size),
            status=status,
            passed=passes,
            score=by_row(score[own]),
            metrics={
                key: by_row(np.array([metrics.get(key) for metrics in given], float))
                for key in sorted({key for metrics in given for key in metrics})
            },
        )

    named = graders[:1] if _all_equal(graders) else graders
    names = batch.provenance.graders or dict.fromkeys([*named, *(name for _, name in errors)])
    return list(map(column, names))


def _is_among(values: Sequence[str], wanted: set[str]) -> Bools:
    if _all_equal(values):
        return np.full(len(values), values[0] in wanted)
    return np.fromiter(map(wanted.__contains__, values), bool, len(values))


def _all_equal(values: Sequence[str]) -> bool:
    """Most batches have one status and one grader, which spares a test of each value."""
    return bool(values) and values.count(values[0]) == len(values)


def _measure(trials: list[Trial], name: str) -> Floats:
    """A trial that has no tokens called no model, and so spent nothing."""
    values = _column(trials, name)
    return (
        values
        if name == "duration_ms"
        else np.where(np.isnan(values) & np.isnan(_column(trials, "tokens")), 0, values)
    )


def _column(trials: list[Trial], name: str) -> Floats:
    return np.array(list(map(attrgetter(name), trials)), float)


def _row_text(trial: Trial, grader: str) -> RowText:
    feedback = "".join(outcome.feedback for outcome in trial.outcomes if outcome.grader_id == grader)
    return RowText(trial.trace_id or "", trial.task_id, trial.task_id, trial.error_message or feedback)
