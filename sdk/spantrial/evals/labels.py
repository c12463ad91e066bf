"""People's labels, to check a rule against and to correct a comparison with."""

import getpass
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from spantrial.client import service
from spantrial.evals.start import held_rules
from spantrial.progress import progress_bar
from spantrial.stored_runs import RunRef, completed
from spantrial_collector.evaluation.labels.operations import (
    calibrate_rule,
    draw_unlabelled,
    save_labels,
    scored_sample,
)
from spantrial_collector.evaluation.runs.conversations import traces_in_context
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.store.export.tabular import as_csv
from spantrial_evalrules.errors import InvalidInput, Unavailable
from spantrial_evalrules.labels.results import Calibration, Label, Unlabelled
from spantrial_evalrules.rules import Evaluator, Rule, build_rule
from spantrial_evalrules.rules.evaluator import Item
from spantrial_evalrules.trace import Session
from spantrial_evalrules.userfiles import CsvRow, FilePath, read_csv

RuleRef = str | Rule | Callable[..., object]

MAX_REPEATS, REPEATED_TRACES = 20, 50
PASS_WORDS = ("yes", "y", "pass", "passed", "true", "1", "1.0")
FAIL_WORDS = ("no", "n", "fail", "failed", "false", "0", "0.0")
LABEL_COLUMNS = ("passed", "pass", "label")
RULE_COLUMNS = ("rule_name", "rule")
LABELLER_COLUMNS = ("labeller", "labeler", "annotator")


def label(
    trace_id: str, rule: RuleRef, passed: bool | None, note: str = "", *, labeller: str | None = None
) -> None:
    """Say whether a trace should pass a rule. It replaces the same labeller's earlier label.

    Args:
        trace_id: The trace.
        rule: The rule or its name.
        passed: The answer; None withdraws the label.
        note: Why.
        labeller: Who says so. By default SPANTRIAL_LABELLER, or else your login name.
    """
    answer = None if passed is None else _passed(str(passed))
    _save([Label(str(trace_id), _name(rule), answer, str(note or ""), _given(labeller))])


def import_labels(path: FilePath, rule: RuleRef | None = None, *, labeller: str | None = None) -> int:
    """Keep every label in a CSV file, or none. Returns how many.

    Args:
        path: A file with the columns trace_id and passed.
        rule: The rule of rows that name none.
        labeller: Who gave the rows that name nobody. By default SPANTRIAL_LABELLER, or else your login name.
    """
    labels: dict[tuple[str, str, str], Label] = {}
    for row in read_csv(path, required=["trace_id", LABEL_COLUMNS]):
        try:
            if found := _label_in(row, _name(rule) if rule else "", _given(labeller)):
                earlier = labels.setdefault(
                    (found.trace_id, found.rule_name, found.labeller.casefold()), found
                )
                if earlier.passed != found.passed:
                    raise InvalidInput(
                        f"trace {found.trace_id!r} has the opposite label further up; "
                        "keep one, or name who gave each in a `labeller` column."
                    )
        except InvalidInput as error:
            raise InvalidInput(f"{path}, line {row.line}: {error}") from None
    if not labels:
        raise InvalidInput(f"{path} holds no labels; put yes or no in its `passed` column.")
    return _save(list(labels.values()))


def draw_labels(
    run_id: RunRef,
    rule: RuleRef,
    count: int = 50,
    *,
    to: FilePath | None = None,
    labeller: str | None = None,
    second_opinion: bool = False,
) -> list[Unlabelled]:
    """Draw traces to label, at random and without their verdicts. Only such labels can correct a comparison.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
        rule: The rule or its name.
        count: How many.
        to: A new CSV file, for a person to fill in and for `import_labels` to read.
        labeller: Who will label them. For a week, nobody else is handed those that have no label yet.
            By default SPANTRIAL_LABELLER, or else your login name.
        second_opinion: Draw traces that only others have labelled, to measure how well you agree.
    """
    path = None if to is None else Path(to).expanduser()
    if path and path.exists():
        raise InvalidInput(f"{path} exists and may hold labels; name a new file.")
    name = _given(labeller)
    drawn = service().call(
        draw_unlabelled, completed(run_id).id, _name(rule), count, name or _login_name(), second_opinion
    )
    if path and drawn:
        blank = dict.fromkeys(["trace_id", "rule_name", "passed", "note"], "")
        rows = [blank | ({"labeller": name} if name else {}) | vars(item) for item in drawn]
        try:
            # Excel takes a file for UTF-8 only if it has the byte-order mark.
            path.write_text("".join(as_csv(pa.Table.from_pylist(rows).to_reader())), "utf-8-sig", newline="")
        except OSError as error:
            raise InvalidInput(f"Cannot write {path}: {error.strerror}.") from None
    return drawn


def calibrate(run_id: RunRef, rule: RuleRef, *, confidence: float = 0.95, repeats: int = 1) -> Calibration:
    """How well a rule's verdicts agree with the labels: sensitivity, specificity and kappa.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
        rule: The rule or its name.
        confidence: Of the intervals.
        repeats: With 2 or more, the rule's judge is asked that many times about each of up to 50 traces,
            to find how often it disagrees with itself. That needs no labels, and changes no verdict.
    """
    if not isinstance(repeats, int) or not 1 <= repeats <= MAX_REPEATS:
        raise InvalidInput(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats!r}.")
    run = completed(run_id)
    result = service().call(calibrate_rule, run.id, _name(rule), confidence, repeats == 1)
    if repeats == 1:
        return result
    from spantrial_evalrules.labels.agreement import with_repeats

    return with_repeats(result, _ask_again(run, rule, repeats), repeats)


def _ask_again(run: Run, rule: RuleRef, repeats: int) -> list[list[bool]]:
    """The judge's new answers on each trace of a sample. The cache is neither read nor written."""
    [spec] = [spec for spec in run.rules if spec.name == _name(rule)]
    if not spec.config.get("judge"):
        raise InvalidInput(f"repeats is for a rule with a judge, and {spec.name!r} ran as {spec.runtime}.")
    asked = build_rule(
        spec, held_rules([spec], [rule] if isinstance(rule, Rule) and getattr(rule, "judge", None) else None)
    )
    ids = service().call(scored_sample, run.id, spec.name, REPEATED_TRACES)
    traces = traces_in_context(service(), ids)
    chosen = [traces[trace_id] for trace_id in ids if trace_id in traces]
    work: list[Item] = [
        (asked, Session(each.conversation) if spec.level == "session" else each) for each in chosen
    ]
    answers: defaultdict[str, list[bool]] = defaultdict(list)
    problem, done = "the run has no scored verdict", 0
    with Evaluator([asked]) as evaluator, progress_bar("Asking the judge", repeats * len(work)) as progress:
        for verdict in (each for _ in range(repeats) for chunk in evaluator.evaluate(work) for each in chunk):
            progress(done := done + 1)
            if verdict.passed is None:
                problem = verdict.reason
            else:
                answers[verdict.trace_id].append(verdict.passed)
    if not any(len(each) == repeats for each in answers.values()):
        raise Unavailable(f"No trace got {repeats} verdicts: {problem}")
    return list(answers.values())


def _save(labels: list[Label]) -> int:
    """A label that names nobody is yours, and also replaces one that was stored without a name."""
    own = [replace(each, labeller=each.labeller or _login_name()) for each in labels]
    unnamed = [replace(each, passed=None) for each in labels if not each.labeller]
    return service().call(save_labels, unnamed + own)


def _given(labeller: str | None) -> str:
    return str(labeller or os.environ.get("SPANTRIAL_LABELLER", "")).strip()


def _login_name() -> str:
    with suppress(OSError, KeyError):  # a container's user may have none
        return getpass.getuser()
    return ""


def _label_in(row: CsvRow, default_rule: str, default_labeller: str) -> Label | None:
    """None for a row that nobody has labelled yet."""
    columns = [name for name in LABEL_COLUMNS if name in row.cells]
    if len(columns) > 1:
        raise InvalidInput(f"both `{columns[0]}` and `{columns[1]}` could hold the label; rename one.")
    if not (word := row.cells[columns[0]]):
        return None
    rule = next(filter(None, map(row.cells.get, RULE_COLUMNS)), default_rule)
    if not rule:
        raise InvalidInput("no rule is named; add a `rule_name` column, or name the rule when you import.")
    if default_rule not in ("", rule):
        raise InvalidInput(f"this row is for {rule!r}, not {default_rule!r}.")
    if not row.cells["trace_id"]:
        raise InvalidInput("the label has no trace_id.")
    labeller = next(filter(None, map(row.cells.get, LABELLER_COLUMNS)), default_labeller)
    return Label(row.cells["trace_id"].lower(), rule, _passed(word), row.cells.get("note", ""), labeller)


def _passed(word: str) -> bool:
    if (plain := word.strip().lower()) not in PASS_WORDS + FAIL_WORDS:
        raise InvalidInput(
            f"a label is yes or no, pass or fail, true or false, or 1 or 0; not {word[:40]!r}."
        )
    return plain in PASS_WORDS


def _name(rule: RuleRef) -> str:
    return rule.name if isinstance(rule, Rule) else str(getattr(rule, "__name__", rule))
