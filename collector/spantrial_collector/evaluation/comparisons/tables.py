"""Reading runs from the store as the engine's columns."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from spantrial_collector.evaluation.comparisons.segments import check_segments, read_segments
from spantrial_collector.evaluation.comparisons.splits import shared_split
from spantrial_collector.evaluation.labels.matching import random_labels
from spantrial_collector.evaluation.runs.conversations import GREETING
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import Scope
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.database import Cursor, Database
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.compare.options import RULE_METRICS, Options
from spantrial_evalrules.runs.table import RowText, RuleColumn, RunTable, ScoreCounts, Split, Tasks
from spantrial_evalrules.runs.task_hash import task_hash
from spantrial_evalrules.stats.arrays import Ints


def load_runs(database: Database, a: Run, b: Run, options: Options) -> tuple[RunTable, RunTable]:
    load = partial(load_run, database, options=options, split=shared_split(database, a, b))
    with ThreadPoolExecutor() as pool:
        a_table, b_table = pool.map(load, (a, b), _labels(a, b))
    if options.by:
        check_segments(database, options.by, a_table, b_table)
    return a_table, b_table


def _labels(a: Run, b: Run) -> tuple[str, str]:
    """What best tells the runs apart."""
    for first, second in ((a.agent_version, b.agent_version), (a.name, b.name)):
        if first and second and first != second:
            return first, second
    return "A", "B"


def load_run(database: Database, run: Run, label: str, options: Options, split: Split | None) -> RunTable:
    params, by, trials = {"run": run.number}, options.by, run.of_trials
    is_traffic = run.scope.get("purpose") == "production"
    with database.cursor() as cursor:
        cursor.begin()  # one snapshot, though a monitor may be adding to the run
        traces = _columns(cursor, sql_file(__file__, "traces"), params)
        positions = traces["position"]
        rules = [_rule(database, cursor, run, number, positions) for number in range(len(run.rules))]
        for number, column in enumerate(rules):
            if options.metric not in RULE_METRICS or column.spec.reads_scores:
                rules[number] = _with_metrics(cursor, run, number, column, positions)
        keys = (
            "select position, if(split_name = $split, split_key, 0) as key from run_traces where run = $run"
        )
        split_key = _columns(cursor, keys, params | {"split": split.name})["key"] if split else None
        cases = "select position, case_id from run_traces where run = $run"
        task_ids = _columns(cursor, cases, params)["case_id"].tolist() if trials else []
        live = run.kind == "monitor" and run.status == "running"
        waiting = (
            cursor.sql(sql_file(__file__, "waiting"), params=params).fetchnumpy()["start"] if live else ()
        )
        as_of = _as_of(cursor, run)
        [facts] = cursor.sql(sql_file(__file__, "facts"), params=params).to_arrow_table().to_pylist()
        segment, segment_names = read_segments(cursor, run, by) if by else (None, [])

    def text(rows: Ints, rule_name: str) -> list[RowText]:
        number = next((at for at, spec in enumerate(run.rules) if spec.name == rule_name), None)
        return _texts(database, run, number, positions[rows])

    @cache
    def session_keys() -> tuple[Ints, Ints]:
        found = database.read(sql_file(__file__, "session_keys"), params)
        return to_numpy(found["conversation_key"]), to_numpy(found["session_key"])

    @cache
    def unmatched_scores() -> dict[str, ScoreCounts]:
        given = {"since": facts["started"], "agent": run.agent_id, "version": run.agent_version}
        rows = database.rows(sql_file(__file__, "unmatched_scores"), given)
        return {row.pop("name"): ScoreCounts(**row) for row in rows}

    @cache
    def tools_called() -> set[str]:
        return set(database.read(sql_file(__file__, "tools_called"), params)["name"].to_pylist())

    return RunTable(
        label=label,
        trace=traces["trace_key"],
        case=traces["case_key"],
        turn=traces["turn_key"],
        conversation=traces["conversation_key"],
        declared=traces["declared"],
        complete=traces["complete"],
        crashed=traces["failed"],
        rules=rules,
        text=text,
        measures={"duration": traces["duration_ms"], "tokens": traces["tokens"], "cost": traces["cost_usd"]},
        trials=trials,
        replay=run.scope.get("purpose") == "replay",
        tasks=Tasks(task_ids, task_hashes(database, run)) if trials else None,
        user=traces["user_key"] if is_traffic else None,
        start=traces["start"] if is_traffic else None,
        session_keys=session_keys if is_traffic else None,
        as_of=as_of,
        scored_at=_scored_at(run) if is_traffic else None,
        unmatched_scores=unmatched_scores,
        tools_called=tools_called,
        split=split,
        split_key=split_key,
        waiting=list(waiting),
        live=live,
        segment=segment,
        segment_names=segment_names,
        run_id=run.id,
        agent_id=run.agent_id,
        agent_version=run.agent_version,
        specs={spec["fingerprint"]: orjson.loads(spec["document"]) for spec in facts["specs"] or ()},
        started=facts["started"],
        ended=facts["ended"],
        received=run.matched,
        pruned=run.pruned if run.kind == "eval" else 0,
        dropped_spans=facts["dropped_spans"],
        spans_per_trace=_spans_per_trace(database, run) if facts["dropped_spans"] else 1,
    )


def _scored_at(run: Run) -> float:
    """A run keeps the scores that there were when it began, and a bucket those until it is detached."""
    time_of = run.created_at if run.kind == "eval" else run.finished_at
    return time_of.timestamp() if time_of else time.time()


def _as_of(cursor: Cursor, run: Run) -> float | None:
    """When its conversations were read, unless a monitor waited for each to end."""
    if run.kind == "eval":
        return min(filter(None, [run.created_at, Scope.parse(run.scope).end])).timestamp()
    modes = "select trigger_mode from monitor_buckets join stored_monitors using (monitor) where run = ?"
    return time.time() if cursor.execute(modes, [run.number]).fetchall() == [("on_trace_end",)] else None


def task_hashes(database: Database, run: Run) -> dict[str, str]:
    """By task id. A task that was edited between two of the run's trials has both hashes, joined."""
    hashes = defaultdict(set)
    params = {"run": run.number, "hash": attr.TASK_HASH, "task": attr.TASK}
    for row in database.rows(sql_file(__file__, "tasks"), params) if run.of_trials else ():
        hashes[row["case_id"]].add(row["hash"] or task_hash(row["task"]))
    return {task: " ".join(sorted(found)) for task, found in hashes.items()}


def _columns(cursor: Cursor, sql: str, params: dict[str, Any]) -> dict[str, Any]:
    """In the order of `position`, which is the stored order as a rule."""
    columns: dict[str, Any] = cursor.sql(sql, params=params).fetchnumpy()
    if (np.diff(columns["position"]) < 0).any():
        order = np.argsort(columns["position"], kind="stable")
        return {name: column[order] for name, column in columns.items()}
    return columns


def _rule(database: Database, cursor: Cursor, run: Run, number: int, positions: Ints) -> RuleColumn:
    # A trials file does not know which verdicts were copies, and both routes must agree.
    source = ", coalesce(source, 0) as source" * (
        run.rules[number].runtime.startswith("judge") and not run.of_trials
    )
    verdicts = _columns(
        cursor,
        f"select position, status, coalesce(passed, false) as passed, coalesce(score, 'nan') as score"
        f"{source} from stored_verdicts where run = $run and rule = $rule",
        {"run": run.number, "rule": number},
    )
    judged = verdicts.pop("position")
    no_gaps = not len(positions) or positions[-1] == len(positions) - 1
    rows = judged.astype(np.intp) if no_gaps else np.searchsorted(positions, judged)
    labels = random_labels(database, run, run.rules[number].name, judged)
    return RuleColumn(spec=run.rules[number], rows=rows, labels=labels, **verdicts)


def _with_metrics(cursor: Cursor, run: Run, number: int, column: RuleColumn, positions: Ints) -> RuleColumn:
    measured = f"from stored_verdicts where run = {run.number} and rule = {number} and metrics is not null"
    names = cursor.execute(f"select distinct unnest(map_keys(metrics)) {measured} order by 1").fetchall()
    metrics = {name: np.full(len(column.rows), np.nan) for (name,) in names}
    for name, values in metrics.items():
        sql = f"select position, metrics[$name] as value {measured} and value is not null"
        found = _columns(cursor, sql, {"name": name})
        values[np.searchsorted(positions[column.rows], found["position"])] = found["value"]
    return replace(column, metrics=metrics)


def _spans_per_trace(database: Database, run: Run) -> float:
    [row] = database.rows(
        "select coalesce(avg(span_count), 1) as spans from stored_traces "
        "where complete and trace_id in (select trace_id from run_traces where run = ?)",
        [run.number],
    )
    return float(row["spans"])


def _texts(database: Database, run: Run, rule: int | None, positions: Ints) -> list[RowText]:
    wanted = pa.table({"place": np.arange(len(positions)), "position": positions})
    span = {"low": int(positions.min()), "high": int(positions.max())}
    whole = rule is not None and run.rules[rule].level == "session"
    params = {"run": run.number, "rule": rule, "whole": whole, "greeting": GREETING, **span}
    found = database.read(sql_file(__file__, "texts"), params, wanted=wanted)
    return list(map(RowText, *(column.to_pylist() for column in found.columns)))
