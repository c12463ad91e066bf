"""Makes a run: fixes its traces and the one method of each rule."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from spantrial_collector.evaluation.runs.engine import run_in_background
from spantrial_collector.evaluation.runs.lifecycle import get_run, reopen_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import Scope
from spantrial_collector.evaluation.runs.sql_rules import check_sql_rule
from spantrial_collector.ingest import attributes as attr
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.rows import to_json, trace_ids
from spantrial_collector.store.service import Service, operation, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput, Unavailable, listing
from spantrial_evalrules.rules import ZERO_CONFIGS, build_rule, current_spec, resolve_method
from spantrial_evalrules.rules.catalogue import make_rule
from spantrial_evalrules.rules.scores import score_options
from spantrial_evalrules.verdict import RuleSpec

# A stray outcome must not change how a busy agent is judged.
LATE_OUTCOMES_WANTED, TRACES_FOR_A_LATE_OUTCOME = 5, 200


@read_operation
def collector_rules(service: Service) -> list[RuleSpec]:
    """The rules that the collector was started with."""
    return [rule.spec for rule in service.rules.values()]


@read_operation
def check_scope(service: Service, scope: dict[str, Any]) -> None:
    """Raises as `create_run` would, if the scope matches no trace."""
    Scope.parse(scope).resolved(service.database)


@operation
def create_run(
    service: Service,
    scope: dict[str, Any],
    rules: Sequence[RuleSpec | str] = (),
    name: str | None = None,
    compare_with: str | None = None,
    in_caller: bool = False,
    replayed: dict[str, str] | None = None,
) -> Run:
    """Start it too, if this is a collector that can apply every rule. Otherwise the caller must.

    With no rules it takes the baseline's, else the zero-config ones. `replayed` narrows the scope to
    its keys, and gives each the case of the baseline's trace that it maps to.
    """
    baseline = get_run(service, compare_with) if compare_with else None
    chosen = Scope.parse(scope).resolved(service.database)
    where, params = chosen.where()
    tables = {}
    if replayed:
        tables["replayed"] = trace_ids(replayed).append_column("original", [list(replayed.values())])
        where += " and trace_id in (select trace_id from replayed)"
    facts = scope_facts(service, where, params, **tables)
    if replayed and facts["matched"] != len(replayed):
        raise Unavailable(
            f"Only {facts['matched'] or 0} of {len(replayed)} replayed traces reached the store."
        )
    asked = rules or (baseline.rules if baseline else ZERO_CONFIGS)
    share = 1 if has_late_outcomes(service, facts["agent_id"], facts["matched"]) else facts["outcome_share"]
    specs = resolve_methods(service, asked, share, baseline.rules if baseline else [])
    in_collector = service.resident and not in_caller and all(runs_here(service, spec) for spec in specs)

    with service.database.transaction(**tables) as cursor:
        number, run_id = insert_run(
            cursor,
            specs,
            kind="eval",
            name=name,
            in_collector=in_collector,
            agent_id=facts["agent_id"],
            agent_version=facts["agent_version"],
            scope=chosen.to_dict(),
            compare_with=baseline and baseline.id,
        )
        # Counted again, since traces keep coming.
        [(matched,)] = cursor.execute(f"select count(*) from stored_traces where {where}", params).fetchall()
        if not add_traces(cursor, number, where, params, matched, chosen.sample_pct):
            raise InvalidInput(
                f"sample_pct={chosen.sample_pct} draws none of the {matched} traces in scope; "
                "raise it, up to 100."
            )
        if chosen.values["purpose"] in (["trial"], ["replay"]):
            markers = {"infra_error": attr.INFRA_ERROR, "missing": attr.MISSING_EVIDENCE}
            cursor.execute(sql_file(__file__, "missing_evidence").format(run=number, **markers))
        if replayed and baseline:
            runs = {"run": number, "baseline": baseline.number}
            cursor.execute(sql_file(__file__, "take_cases"), runs)
            if chosen.values["purpose"] == ["replay"]:
                cursor.execute(sql_file(__file__, "add_tool_time"), runs)
    run = get_run(service, run_id)
    if in_collector:
        run_in_background(service, run)
    return run


@operation
def resume_run(service: Service, run_id: str) -> Run:
    """Have the collector finish a run that was cancelled or interrupted. It keeps its verdicts."""
    run = get_run(service, run_id)
    if run.kind == "eval" and run.status in ("completed", "running"):
        return run
    check_runs_here(service, run.rules, "st.evals.resume")
    run = reopen_run(service, run.id)
    with service.database.transaction() as cursor:
        cursor.execute(f"update stored_runs set in_collector = true where run = {run.number}")
    run_in_background(service, run)
    return get_run(service, run.id)


def check_runs_here(service: Service, specs: Sequence[RuleSpec], instead: str) -> None:
    if elsewhere := [spec.name for spec in specs if not (service.resident and runs_here(service, spec))]:
        raise InvalidInput(
            f"The collector was not started with the code, judge or model for {listing(elsewhere)}; "
            f"start it with --rules, or call {instead} where they are."
        )


def scope_facts(
    service: Service, where: str, params: Mapping[str, Any], **tables: pa.Table
) -> dict[str, Any]:
    return service.database.rows(sql_file(__file__, "scope_facts").format(where=where), params, **tables)[0]


def has_late_outcomes(service: Service, agent_id: str | None, traces: int | None) -> bool:
    """Whether the agent is told its outcomes afterwards, which only some conversations ever are.

    All its versions count, so that one too young to have any is judged like the rest.
    """
    wanted = max(min(LATE_OUTCOMES_WANTED, (traces or 0) // TRACES_FOR_A_LATE_OUTCOME), 1)
    found = service.database.read(sql_file(__file__, "late_outcomes"), [agent_id, attr.OUTCOME_SCORE, wanted])
    return len(found) == wanted


def resolve_methods(
    service: Service, rules: Sequence[RuleSpec | str], outcome_share: float, baseline: Sequence[RuleSpec]
) -> list[RuleSpec]:
    """Checked specs, in which each zero-config rule has one method: the baseline's, else the best."""
    earlier = {(spec.kind, spec.name): spec for spec in baseline}
    specs: dict[str, RuleSpec] = {}
    for item in rules:
        spec = named_rule(service, item) if isinstance(item, str) else current_spec(item)
        if spec.name in specs:
            raise InvalidInput(f"Two rules are named {spec.name!r}; give each a name of its own.")
        if spec.kind == "sql":
            check_sql_rule(service, spec)
        if spec.kind in ZERO_CONFIGS and spec.config.get("method") == "auto":
            spec = resolve_method(
                build_rule(earlier.get((spec.kind, spec.name), spec), {}), outcome_share
            ).spec
        specs[spec.name] = spec
    return list(specs.values())


def runs_here(service: Service, spec: RuleSpec) -> bool:
    """A request can make the collector run no code and call no judge that it was not started with."""
    own = service.rules.get(spec.name)
    if own and spec.fingerprint in {resolve_method(own, share).spec.fingerprint for share in (0, 1)}:
        return True
    return spec.kind != "python" and not build_rule(spec, {}).needs_caller


def insert_run(cursor: Cursor, specs: Sequence[RuleSpec], **columns: Any) -> tuple[int, str]:
    """An empty, running run. Returns its number and its id."""
    return insert_runs(cursor, specs, [columns])[0]


def insert_runs(
    cursor: Cursor, specs: Sequence[RuleSpec], runs: Sequence[Mapping[str, Any]]
) -> list[tuple[int, str]]:
    """Several with the same rules, numbered in their order."""
    numbers = cursor.execute(f"select nextval('run_numbers') from range({len(runs)}) order by 1").fetchall()
    rows = [
        {
            **columns,
            "run": number,
            "run_id": f"run_{secrets.token_hex(6)}",
            "scope": to_json(columns["scope"]),
        }
        for (number,), columns in zip(numbers, runs, strict=True)
    ]
    stored = cursor.sql("from stored_runs limit 0").to_arrow_table().schema
    cursor.register("new_runs", pa.Table.from_pylist(rows, pa.schema(map(stored.field, rows[0]))))
    cursor.execute(
        "insert into stored_runs by name select *, 'running' as status, 0 as matched, 0 as trace_count, "
        "0 as traces_done, now() as created_at, now() as heartbeat_at from new_runs"
    )
    insert_rules(cursor, [row["run"] for row in rows], specs)
    return [(row["run"], row["run_id"]) for row in rows]


def insert_rules(cursor: Cursor, runs: Sequence[int], specs: Sequence[RuleSpec]) -> None:
    cursor.executemany(
        "insert into run_rules select unnest(?::integer[]), ?, ?, ?, ?",
        [(runs, index, spec.name, spec.runtime, to_json(spec)) for index, spec in enumerate(specs)],
    )


def add_traces(
    cursor: Cursor,
    run: int,
    where: str,
    params: Mapping[str, Any],
    matched: int,
    sample_pct: float = 100,
    since_batch: int = 0,
) -> int:
    """Append the sample of the `matched` stored_traces that meet `where`, and return its size.

    No turn of their conversations is looked for before `since_batch`.
    """
    [(first,)] = cursor.execute("select trace_count from stored_runs where run = ?", [run]).fetchall()
    sql = sql_file(__file__, "add_traces").format(
        where=where, everything=sample_pct == 100, sample_pct=float(sample_pct), since_batch=since_batch
    )
    [(added,)] = cursor.execute(sql, {**params, "run": run, "first_position": first}).fetchall()
    cursor.execute(
        "update stored_runs set matched = matched + ?, trace_count = trace_count + ?, heartbeat_at = now() "
        "where run = ?",
        [matched, added, run],
    )
    return int(added)


def named_rule(service: Service, name: str) -> RuleSpec:
    if name.startswith("score:") and name not in service.rules:
        return make_rule("score", score_options(name.removeprefix("score:"))).spec
    return (service.rules.get(name) or make_rule(name, {})).spec
