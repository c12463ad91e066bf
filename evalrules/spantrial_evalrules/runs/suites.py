"""Runs over trials: lining up their tasks, and the row that says whether every grader passed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, repeat

import numpy as np

from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.runs.grades import grade
from spantrial_evalrules.runs.table import RuleColumn, RunTable
from spantrial_evalrules.stats.arrays import Ints
from spantrial_evalrules.verdict import ERROR, SCORED, UNSCORED, RuleSpec

HEADLINE = "graders"  # the kind of that row, and its name


def align_tasks(a: RunTable, b: RunTable, *, exclude: bool) -> tuple[RunTable, RunTable, list[str]]:
    """Both runs with their tasks as cases, and notes. They are comparable only if their tasks are the same.

    With `exclude`, tasks that differ are left out and not refused.
    """
    if not (a.tasks and b.tasks):
        return a, b, []
    by_content = bool(a.tasks.hashes and b.tasks.hashes)
    same_rows = a.tasks.ids == b.tasks.ids  # as a rule, and then half of the work is spared
    a_tasks = a.tasks.hashes if by_content else dict.fromkeys(a.tasks.ids, "")
    b_tasks = b.tasks.hashes if by_content else a_tasks if same_rows else dict.fromkeys(b.tasks.ids, "")
    notes = [] if by_content else ["tasks are aligned by id: their content was not recorded"]
    # A run that was sampled or pruned may lack any task, so there only an edit shows.
    a_known = {**b_tasks, **a_tasks} if (a.received or 0) > len(a) else a_tasks
    b_known = {**a_tasks, **b_tasks} if (b.received or 0) > len(b) else b_tasks
    shared = list(a_known)
    if a_known is not b_known and a_known != b_known:
        changes = differences(a_known, b_known)
        shared = [task for task, content in a_known.items() if b_known.get(task) == content]
        if not shared:
            raise InvalidInput(f"The runs share no unchanged task ({changes}); run both on one suite.")
        if not exclude:
            raise InvalidInput(
                f"The tasks changed ({changes}); run both versions on one suite, "
                "or compare the rest with --unmatched-tasks exclude."
            )
        notes.append(f"tasks excluded ({changes})")
    ranks = dict(zip(sorted(shared), count()))
    a_case = _ranks_of(a.tasks.ids, ranks)
    b_case = a_case if same_rows else _ranks_of(b.tasks.ids, ranks)
    a, b = (replace(run, case=case, turn=case).where(case >= 0) for run, case in ((a, a_case), (b, b_case)))
    return a, b, notes


def _ranks_of(tasks: Sequence[str], ranks: Mapping[str, int]) -> Ints:
    return np.fromiter(map(ranks.get, tasks, repeat(-1)), np.intp, len(tasks))


def differences(a: Mapping[str, str], b: Mapping[str, str]) -> str:
    """In words, how two sets of fingerprints by name differ."""
    kinds = {
        "edited": [name for name in a if name in b and a[name] != b[name]],
        "only in the baseline": [name for name in a if name not in b],
        "only in the candidate": [name for name in b if name not in a],
    }
    return "; ".join(f"{kind}: {listing(sorted(names))}" for kind, names in kinds.items() if names)


def headline(table: RunTable, name: str = HEADLINE) -> RuleColumn:
    """A trial passes if every grader that applies passes it, and its score is their mean."""
    counted, passes, scores, errors = (np.zeros(len(table)) for _ in range(4))
    for column in table.rules:
        grades = grade(table, column)
        counted[column.rows] += grades.counted
        passes[column.rows] += grades.passed
        scores[column.rows] += grades.score
        errors[column.rows] += grades.errors
    specs = sorted((column.spec for column in table.rules), key=lambda spec: spec.name)
    return RuleColumn(
        spec=RuleSpec(
            name=name,
            kind=HEADLINE,
            runtime="every grader passes",
            fingerprint=repr([(spec.name, spec.fingerprint) for spec in specs]),
            ceiling=any(spec.ceiling for spec in specs),
        ),
        rows=np.arange(len(table)),
        status=np.where(errors > 0, ERROR, np.where(counted > 0, SCORED, UNSCORED)),
        passed=passes == counted,
        score=scores / np.maximum(counted, 1),
    )
