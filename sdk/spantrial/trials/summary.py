"""What one run's reports say."""

from collections import Counter
from collections.abc import Iterator
from math import isnan
from typing import Any

from spantrial.trials.columns import as_table
from spantrial.trials.replay.stubs import stubs_line
from spantrial.trials.trial_files import RESULTS_FORMAT, VERSION
from spantrial.trials.trials import CRASHES, Trial, TrialBatch
from spantrial.trials.users import OFF_SCRIPT_ADVICE
from spantrial_evalrules.plaintext import SHORT_FINGERPRINT
from spantrial_evalrules.report.blocks import Command, Heading, Lines, Section, Table
from spantrial_evalrules.report.wording import Figures, counted, shortened
from spantrial_evalrules.runs.grades import grade

COUNTS = ("total_count", "gradable_count", "passed_count", "pass_rate", "mean_score")
BLAMED = {"infra_error": "infrastructure", "diverged": "diverged", "off_script": "off script"}
ERRORS_SHOWN = 5
REASON_SHOWN = 200
_RATE, _SCORE = Figures("pass_rate"), Figures("mean_score")


def results(batch: TrialBatch) -> dict[str, Any]:
    """The figures without the trials. A rate over nothing is NaN."""
    tasks = batch.by_task()
    k = max(task.gradable_count for task in tasks.values()) or 1
    errors = Counter(error for trial in batch.trials for error in _errors(trial))
    return {
        "format": RESULTS_FORMAT,
        "version": VERSION,
        "batch_id": batch.batch_id,
        "eval_set": batch.provenance.eval_set,
        "agent_version": batch.provenance.agent_version,
        "spec_fingerprint": batch.provenance.spec_fingerprint,
        "started_at": batch.started_at,
        "completed_at": batch.completed_at,
        **_counts(batch),
        "agent_error_count": sum(trial.status in CRASHES for trial in batch.trials),
        "grader_error_count": batch.grader_error_count,
        "infra_error_count": batch.infra_error_count,
        "diverged_count": sum(trial.status == "diverged" for trial in batch.trials),
        "off_script_count": sum(trial.status == "off_script" for trial in batch.trials),
        "stubs_to_write": batch.provenance.stubs_to_write,
        "k": k,
        "pass_at_k": batch.pass_at_k(k),
        "pass_hat_k": batch.pass_hat_k(k),
        "graders": list(_graders(batch)),
        "errors": [{"message": message, "count": count} for message, count in errors.most_common()],
        "tasks": [{"task_id": name, **_counts(task), "why": _why(task)} for name, task in tasks.items()],
    }


def outline(found: dict[str, Any], most_tasks: int | None = None) -> list[Section]:
    """With `most_tasks`, only that many of the tasks that did not always pass."""
    spec = found["spec_fingerprint"] and f"[{found['spec_fingerprint'][:SHORT_FINGERPRINT]}]"
    title = " ".join(filter(None, [found["eval_set"], found["agent_version"], spec]))
    size = f"{counted(found['total_count'], 'trial')} of {counted(len(found['tasks']), 'task')}"
    graders = [[grader["name"], *_cells(grader)] for grader in found["graders"]]
    header = ["passed", "pass rate", "mean score"]
    sections: list[Section] = [
        [Heading(f"{title}: {size}"), Lines(list(_headline(found)))],
        [Table(["grader", *header], graders, {1, 2, 3})],
    ]
    tasks = sorted(found["tasks"], key=lambda task: -1 if isnan(task["pass_rate"]) else task["pass_rate"])
    if most_tasks:
        tasks = [task for task in tasks if task["passed_count"] < task["total_count"]]
    rows = [[shortened(task["task_id"], 60), *_cells(task), task["why"]] for task in tasks[:most_tasks]]
    if rows:
        more = [Lines([f"and {len(tasks) - len(rows):,} more"])] * (len(tasks) > len(rows))
        sections.append([Table(["task", *header, "first failure"], rows, {1, 2, 3}), *more])
    if errors := found["errors"][:ERRORS_SHOWN]:
        sections.append([Heading("Errors"), Lines([f"{e['count']:,} x {e['message']}" for e in errors])])
    if stubs := stubs_line(found["stubs_to_write"]):
        sections.append([Command("Next:", stubs)])
    return sections


def _headline(found: dict[str, Any]) -> Iterator[str]:
    passed, rate, score = _cells(found)
    yield f"pass rate {rate} ({passed}), mean score {score}"
    if (k := found["k"]) > 1:
        yield f"pass@{k} {found['pass_at_k']:.3f}, pass^{k} {found['pass_hat_k']:.3f}"
    if crashes := found["agent_error_count"]:
        yield f"agent errors and time-outs, counted as failures: {crashes:,}"
    for kind, key in (("grader", "grader_error_count"), ("infrastructure", "infra_error_count")):
        if found[key]:
            yield f"{kind} errors, counted apart: {found[key]:,}"
    yield from left_the_recording(found["diverged_count"], found["off_script_count"])


def left_the_recording(diverged: int, off_script: int) -> Iterator[str]:
    if diverged:
        yield f"{counted(diverged, 'trial')} had no sound answer to a call, and so no grade"
    if off_script:
        yield f"{counted(off_script, 'trial')} went off script, and so had no grade; {OFF_SCRIPT_ADVICE}"


def _counts(batch: TrialBatch) -> dict[str, float]:
    return {name: getattr(batch, name) for name in COUNTS}


def _cells(counts: dict[str, Any]) -> list[str]:
    passed = f"{counts['passed_count']:,}/{counts['gradable_count']:,}"
    return [passed, _RATE.value(counts["pass_rate"]), _SCORE.value(counts["mean_score"])]


def _graders(batch: TrialBatch) -> Iterator[dict[str, Any]]:
    table = as_table(batch)
    for found in (grade(table, column).summary() for column in table.rules):
        counts = len(table), found.total, found.passed, found.pass_rate, found.avg_score
        yield {"name": found.rule_name, **dict(zip(COUNTS, counts, strict=True))}


def _errors(trial: Trial) -> Iterator[str]:
    if trial.error_message:
        blamed = BLAMED.get(trial.status, "agent")
        yield shortened(f"{blamed}: {trial.error_message}", REASON_SHOWN)
    for name, error in trial.grader_errors.items():
        yield shortened(f"grader {name}: {error}", REASON_SHOWN)


def _why(task: TrialBatch) -> str:
    failed = next((trial for trial in task.trials if trial.passed is False), None)
    if failed is None:
        return ""
    graders = (f"{o.grader_id}: {o.feedback}".removesuffix(": ") for o in failed.outcomes if not o.passed)
    return shortened(failed.error_message or "; ".join(graders), REASON_SHOWN // 2)
