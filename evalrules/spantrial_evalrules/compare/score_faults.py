"""Signs that a rule is not reading the scores that were meant for it, so that its rates would mislead."""

import numpy as np

from spantrial_evalrules.compare.late_scores import SILENT_FROM
from spantrial_evalrules.compare.options import RULE_METRICS, Options
from spantrial_evalrules.compare.series import Observed, Series
from spantrial_evalrules.durations import duration_text
from spantrial_evalrules.errors import nearest
from spantrial_evalrules.report.wording import counted
from spantrial_evalrules.runs.grades import Grades
from spantrial_evalrules.runs.table import RunTable, ScoreCounts
from spantrial_evalrules.stats.arrays import Bools
from spantrial_evalrules.stats.chance import BEYOND_CHANCE
from spantrial_evalrules.stats.decision import Decision, Effect, decide, reaches
from spantrial_evalrules.verdict import DELAY, LATE, OUTCOME_SCORE

ALIKE_FROM = 20  # so many verdicts that are all alike are more likely the rule's doing than the agent's
EVENTS_BELOW = 0.9  # a score that fewer sessions than this have may be sent only when something happens
_CHECK_TIMES = "check the scores' time zone, and give each its time, or it counts from its arrival"


def score_fault(series: Series, *, any_score: bool, of_pass_rate: bool) -> str:
    """Why there can be no verdict. `series` has the sessions that are old enough for their scores."""
    if series.spec.kind == "score" and (unread := _unreadable(series)):
        return unread
    if not any_score:
        return _none_has_come(series)
    return _one_side_unmatched(series) or (_one_possible_verdict(series) if of_pass_rate else "")


def not_yet_judged(series: Series) -> str:
    for side, grades in _sides(series):
        table = side.run.table
        if len(table.waiting) and len(table) and not len(grades.column.rows):
            return f"the conversations of {table.label} are still being judged; ask again shortly"
    return ""


def late_scores(series: Series) -> str:
    """A note on the scores that `within` keeps out."""
    counts = [_with(LATE, grades).sum() for _, grades in _sides(series)]
    if not (series.spec.within_seconds and any(counts)):
        return ""
    a, b = series.a.run.table.label, series.b.run.table.label
    return (
        f"{counted(int(counts[0]), 'score')} of {a} and {counts[1]:,} of {b} came over "
        f"{duration_text(series.spec.within_seconds)} after their conversation, and do not count"
    )


def mostly_late(series: Series, threshold: float) -> str | None:
    """Why a pass cannot stand, if `within` hides a difference, as it does in a batch that has no times."""
    if not series.spec.within_seconds:
        return None
    sides = _sides(series)
    late = [int(np.isin(side.rows, grades.column.rows[_with(LATE, grades)]).sum()) for side, grades in sides]
    a_share, b_share = (count / max(len(side.rows), 1) for count, (side, _) in zip(late, sides, strict=True))
    if (
        sum(late) <= sum(_with(DELAY, grades).sum() for _, grades in sides)
        or abs(b_share - a_share) < threshold
    ):
        return None
    a, b = series.a.run.table.label, series.b.run.table.label
    return (
        f"most scores came too late to count, for {a_share:.0%} of {a} and {b_share:.0%} of {b}; "
        f"{_CHECK_TIMES}; or lengthen within="
    )


def flattered(series: Series, effect: Effect, verdict: Decision, options: Options) -> str | None:
    """Why a pass cannot stand, if it would change were the scores that match no trace one version's.

    Where no score means a pass, they may be B's bad news. Where it means a failure, A's good news.
    """
    if not series.spec.reads_scores or options.metric not in RULE_METRICS:
        return None
    sides, threshold = _sides(series), series.threshold(options)
    for (side, grades), passes in zip(sides, (False, True), strict=True):
        table, column = side.run.table, grades.column
        by_default = column.rows[~_with(DELAY, grades) & (column.passed == passes)]
        room = np.isin(side.rows, by_default[~table.crashed[by_default]]).sum()
        if not (room and table.start is not None and table.unmatched_scores):
            continue
        counts = table.unmatched_scores().get(_name(series), ScoreCounts())
        found = [each.column.passed[_with(DELAY, each)] for _, each in sides]
        contrary = max((np.mean(each != passes) for each in found if len(each)), default=1)
        sampled = min(len(table) / max(table.received or 0, 1), 1)
        lost = min(_beyond_the_usual(counts) * contrary * sampled, room)
        worst = effect.shifted(-float(lost) / len(side.rows))
        if verdict == "improvement":
            stands = decide(worst, 0, options.level, threshold) == verdict
        else:
            stands = not reaches(-min(worst.lower, worst.safe_lower), threshold)
        if lost and not stands:
            return (
                f"scores named {_name(series)} may not be reaching {table.label}, which could change the "
                f"verdict; {_check_ids(counts.unmatched)}"
            )
    return None


def _beyond_the_usual(counts: ScoreCounts) -> float:
    """Some scores never match, such as those of tickets that a person took. Earlier ones show how many."""
    now, earlier = counts.unmatched + counts.matched, counts.unmatched_earlier + counts.matched_earlier
    if counts.unmatched < SILENT_FROM:
        return 0
    if not counts.matched_earlier:
        return counts.unmatched
    pooled = (counts.unmatched + counts.unmatched_earlier) / (now + earlier)
    rise = counts.unmatched / now - counts.unmatched_earlier / earlier
    is_chance = rise <= BEYOND_CHANCE * np.sqrt(pooled * (1 - pooled) * (1 / now + 1 / earlier))
    usual = counts.matched * counts.unmatched_earlier / counts.matched_earlier
    return 0 if counts.unmatched_earlier and is_chance else counts.unmatched - usual


def _sides(series: Series) -> list[tuple[Observed, Grades]]:
    return [(series.a, series.a_grades), (series.b, series.b_grades)]


def _name(series: Series) -> str:
    return str(series.spec.config["score"]) if series.spec.kind == "score" else OUTCOME_SCORE


def _with(metric: str, grades: Grades) -> Bools:
    values = grades.column.metrics.get(metric)
    return np.zeros(len(grades.column.rows), bool) if values is None else np.isfinite(values)


def _unreadable(series: Series) -> str:
    """As when a scale has no threshold, or a category no labels that pass."""
    sides = _sides(series)
    if sum(grades.errors.sum() - _with(DELAY, grades).sum() for _, grades in sides) <= 0:
        return ""
    side, grades = next(each for each in sides if each[1].errors.any())
    [text] = side.run.table.text(grades.column.rows[grades.errors][:1], series.spec.name)
    return f"the rule cannot read its scores, since {text.reason}"


def _none_has_come(series: Series) -> str:
    name, within = _name(series), series.spec.within_seconds
    unmatched = _unmatched(series.a.run.table)
    said, hints = f"no score named {name} has come for these conversations", []
    if name in unmatched and within:
        said += f" within {duration_text(within)}"
        hints.append(_CHECK_TIMES)
    if count := unmatched.get(name):
        hints.append(_check_ids(count))
    if near := nearest(name, (each for each in unmatched if each != name)):
        hints.append(f"there are scores named {near}")
    return "; ".join([said, *(hints or ["`spantrial scores` lists those that have"])])


def _one_side_unmatched(series: Series) -> str:
    """A version that writes its ids another way gets no bad news, and would look flawless."""
    sides = _sides(series)
    for (own, own_grades), (other, grades) in sides, sides[::-1]:
        if _with(DELAY, own_grades).any() or _with(LATE, own_grades).any():
            continue
        share = _with(DELAY, grades).sum() / max(len(other.rows) + len(other.unscored), 1)
        if share * (len(own.rows) + len(own.unscored)) < SILENT_FROM:
            continue
        if (count := _unmatched(own.run.table).get(_name(series), 0)) >= SILENT_FROM:
            return f"no score named {_name(series)} has reached {own.run.table.label}; {_check_ids(count)}"
    return ""


def _unmatched(table: RunTable) -> dict[str, int]:
    counts = table.unmatched_scores() if table.unmatched_scores else {}
    return {name: each.unmatched for name, each in counts.items()}


def _check_ids(unmatched: int) -> str:
    return f"check the ids of the {counted(unmatched, 'score')} of that name with no trace"


def _one_possible_verdict(series: Series) -> str:
    values, config = np.append(series.a.values, series.b.values), series.spec.config
    if len(values) < ALIKE_FROM:
        return ""
    all_grades = [grades for _, grades in _sides(series)]
    passed = np.concatenate([grades.column.passed[_with(DELAY, grades)] for grades in all_grades])
    if len(passed) and not values.any():
        if series.spec.kind != "score":
            return "every outcome of both versions is a failure; send the successes too"
        events = ', or give absent="pass" if only bad news is sent' * (config.get("absent") == "unscored")
        return (
            f"no conversation of either version passes; check good= and threshold= against the scores{events}"
        )
    is_event = 0 < len(passed) < EVENTS_BELOW * len(values)
    if is_event and passed.all() and config.get("absent") == "pass" and config.get("good") is True:
        return (
            f"a conversation passes both with {_name(series)} and without it; "
            'give good=False if it is bad news, or leave out absent="pass"'
        )
    return ""
