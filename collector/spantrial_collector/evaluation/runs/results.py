"""What a run found."""

import pyarrow as pa

from spantrial_collector.evaluation.runs.lifecycle import check_limit, get_run
from spantrial_collector.evaluation.runs.models import Run, Summary
from spantrial_collector.store.service import Service, read_operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import NotFound, listing
from spantrial_evalrules.runs.crashes import CRASH_REASON, overruled_statuses
from spantrial_evalrules.runs.summary import RuleSummary

_TEXT_SAMPLE = 50  # traces; a library records text in all of them or in none


def graded_sql(service: Service, run: Run) -> str:
    """A query for the run's verdicts as they count, with the agent's crashes as failures."""
    crashes = f"select position from run_traces where run = {run.number} and failed"
    counts = service.database.rows(
        "select rule, count(*) filter (status = 0) as scored, count(*) as finished from stored_verdicts "
        f"where run = {run.number} and exists ({crashes}) and position not in ({crashes}) group by rule"
    )
    of_rule = {row.pop("rule"): row for row in counts}
    overruled = [
        overruled_statuses(spec, trials=run.of_trials, **of_rule.get(number, {"scored": 0, "finished": 0}))
        for number, spec in enumerate(run.rules)
    ]
    sql = sql_file(__file__, "graded")
    return sql.format(run=run.number, overruled=overruled, crash_reason=f"'{CRASH_REASON}'")


@read_operation
def summarise_run(service: Service, run_id: str) -> Summary:
    run, per_rule = get_run(service, run_id), []
    sql = sql_file(__file__, "summary").format(graded=graded_sql(service, run))
    for spec, counts in zip(run.rules, service.database.rows(sql, {"rules": len(run.rules)}), strict=True):
        place = [run.number, counts.pop("rule"), counts.pop("first_error")]
        reason = (
            "select reason as first_error from stored_verdicts where run = ? and rule = ? and position = ?"
        )
        counts |= service.database.rows(reason, place)[0] if counts["errors"] else {}
        per_rule.append(
            RuleSummary(rule_name=spec.name, runtime=spec.runtime, ceiling=spec.ceiling, **counts)
        )
    lacks_verdicts = any(rule.unscored or rule.failed or rule.errors for rule in per_rule)
    return Summary(run=run, per_rule=per_rule, hint=_text_hint(service, run) if lacks_verdicts else None)


def _text_hint(service: Service, run: Run) -> str | None:
    database = service.database
    sampled = database.read(
        f"select trace_id, first_batch from run_traces where run = {run.number} and position < {_TEXT_SAMPLE}"
    )
    batches = sampled["first_batch"].to_pylist()
    bounds = {"first": min(batches, default=0), "last": max(batches, default=0)}
    [row] = database.rows(sql_file(__file__, "without_text"), bounds, sampled=sampled)
    found = row["lacking"] and database.read(
        "select distinct coalesce(scope ->> 'name', '') as scope from stored_spans "
        "where batch between ? and ? and kind <> 'other' and trace_id in (select trace_id from sampled)",
        [bounds["first"], row["last"]],
        sampled=sampled,
    )
    if not found:
        return None
    from spantrial_collector.ingest.dialects.text_settings import text_setting

    return (
        f"These traces lack the question's or the answer's text. {text_setting(found['scope'].to_pylist())}"
    )


@read_operation
def read_members(service: Service, run_id: str) -> pa.Table:
    """The run's traces, in its order."""
    return service.database.read(
        "select trace_id, conversation_key, case_id, declared from run_traces "
        "where run = ? order by position",
        [get_run(service, run_id).number],
    )


@read_operation
def read_verdicts(
    service: Service,
    run_id: str,
    passed: bool | None = None,
    rule: str | None = None,
    limit: int | None = None,
) -> pa.Table:
    run = get_run(service, run_id)
    names = [spec.name for spec in run.rules]
    if rule is not None and rule not in names:
        raise NotFound(f"Run {run.id} has no rule {rule!r}; its rules are {listing(names)}.")
    return service.database.read(
        sql_file(__file__, "verdicts").format(graded=graded_sql(service, run)),
        {"run": run.number, "passed": passed, "rule": rule, "limit": check_limit(limit)},
    )
