"""What a worker process does for a run: the same PageWork and Evaluator as the caller."""

import faulthandler
import gc
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from spantrial_collector.evaluation.runs.models import VerdictRow
from spantrial_collector.evaluation.runs.page_work import PageWork, Place
from spantrial_collector.evaluation.runs.served_rules import IN_THIS_WORKER
from spantrial_collector.store.processes import ask_caller
from spantrial_evalrules.rules import Evaluator, Rule, build_rule
from spantrial_evalrules.verdict import RuleSpec

GRACE_SECONDS = 2.0  # past a rule's time limit; the evaluator reports about once a second
BUILT_IN_SECONDS = 30.0

_built: dict[tuple[str, str], Rule] = {}


def silence_allowed(specs: Collection[RuleSpec]) -> float:
    """For how long these rules may keep every other thread of their process from running."""
    return float(min(spec.config.get("timeout", BUILT_IN_SECONDS) for spec in specs) + GRACE_SECONDS)


def judge_turns(
    specs: Mapping[int, RuleSpec], turns: pa.Table, judged: Collection[Place], one_by_one: bool
) -> Iterator[list[VerdictRow] | Place]:
    """Verdicts in chunks. `one_by_one` names each verdict first, so that a crash can be put down to it.

    Code that never lets go of the interpreter, such as a runaway pattern, ends the process.
    """
    gc.collect(1)  # the traces of the last call
    rules = {number: _rule(spec) for number, spec in specs.items()}
    work = PageWork(turns, ask_caller, rules)
    work.leave_out(judged)
    try:
        with Evaluator(rules.values()) as evaluator:
            for items in [[item] for item in work.items] if one_by_one else [work.items]:
                seconds = silence_allowed(specs.values())
                if one_by_one:
                    yield (place := work.place(*items[0]))
                    seconds = silence_allowed([specs[place[1]]])
                faulthandler.dump_traceback_later(seconds, exit=True)
                for rows in work.verdicts(evaluator, items):
                    faulthandler.cancel_dump_traceback_later()  # the caller may be slow to read
                    yield rows
                    faulthandler.dump_traceback_later(seconds, exit=True)
    finally:
        faulthandler.cancel_dump_traceback_later()
        work.release_spans()


def _rule(spec: RuleSpec) -> Rule:
    if spec.kind == "python":
        return IN_THIS_WORKER[spec.name]
    if (key := (spec.name, spec.fingerprint)) not in _built:
        _built[key] = build_rule(spec, {})
    return _built[key]
