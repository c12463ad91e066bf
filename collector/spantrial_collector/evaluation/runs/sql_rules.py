"""Rules that are SQL expressions. DuckDB applies each to the whole run at once."""

import re
from collections.abc import Iterator
from contextlib import suppress

import duckdb
import pyarrow as pa

from spantrial_collector.evaluation.runs.lifecycle import get_run
from spantrial_collector.evaluation.runs.pages import has_rules, insert_verdicts
from spantrial_collector.store.queries.limits import OverLimit
from spantrial_collector.store.queries.operations import query
from spantrial_collector.store.service import Service, operation
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.verdict import RuleSpec

ROWS_TRIED = 50
_QUOTED = re.compile(r"['\"].*['\"]")


def check_sql_rule(service: Service, spec: RuleSpec) -> None:
    try:
        expression = _expression(spec)
        # WHERE refuses aggregates, windows and unnest, which do not give one value a row.
        probe = f"select {expression} from {spec.level}s where false and {expression} is null"
        [column] = query(service, probe).read_all().schema.types
        _try_out(service, expression, spec.level)
    except ValueError as error:
        raise InvalidInput(f"SQL rule {spec.name!r}: {error}") from None
    kinds = pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    if not any(is_kind(column) for is_kind in kinds):
        raise InvalidInput(
            f"SQL rule {spec.name!r} must give a boolean or a score from 0 to 1, not {column}."
        )


def _try_out(service: Service, expression: str, level: str) -> None:
    """Raises if it fails on a row of nulls and on every recent row, as `outcome = 'success'` does."""
    # By way of a list, since DuckDB does not evaluate the other operand of a null that it can see.
    nulls = f"select unnest(list(t)[2]) from (from {level}s limit 1) t"
    try:
        query(service, f"select {expression} from ({nulls}) as {level}s").read_all()
    except InvalidInput as error:
        recent = f"(from {level}s where agent_id is not null order by start_time desc limit {ROWS_TRIED})"
        with suppress(InvalidInput):
            if len(
                query(service, f"from {recent} as {level}s where try({expression}) is not null").read_all()
            ):
                return
        raise error


@operation
def apply_sql_rules(service: Service, run_id: str) -> None:
    run = get_run(service, run_id)
    pending = f"run = {run.number} and position >= {run.next_position}"
    for level in "trace", "session":
        specs = {n: spec for n, spec in enumerate(run.rules) if spec.kind == "sql" and spec.level == level}
        for verdicts in filter(len, _verdicts(service, specs, level, pending)):
            with service.database.transaction() as cursor:
                if has_rules(cursor, run.number, [spec.fingerprint for spec in run.rules]):
                    insert_verdicts(cursor, run.number, verdicts)


def _verdicts(service: Service, specs: dict[int, RuleSpec], level: str, pending: str) -> Iterator[pa.Table]:
    """Of each rule. Finding the run's rows costs more than most rules, so they share it unless one fails."""

    def evaluate(**values: str) -> pa.Table:
        selected = ", ".join(f"{sql} as {name}" for name, sql in values.items())
        sql = sql_file(__file__, f"sql_rule_{level}s")
        return query(
            service, sql.format(values=selected, names=", ".join(values), pending=pending)
        ).read_all()

    def verdicts(number: int, subjects: pa.Table, value: str, raised: str, failure: str = "") -> pa.Table:
        config = specs[number].config
        given = {"threshold": config["threshold"], "expression": one_line(config["expression"], 80)}
        sql = sql_file(__file__, "sql_rule").format(rule=number, value=value, raised=raised)
        return service.database.read(sql, given | {"failure": failure}, subjects=subjects)

    def alone(number: int, value: str) -> pa.Table:
        try:
            return verdicts(number, evaluate(result=value), "result", "false")
        except InvalidInput as error:
            # DuckDB quotes the value that failed: one trace's text, which must not stand beside another.
            cause = _QUOTED.sub("'…'", str(error).partition("\n")[0])
            # TRY confines an error to its row, but takes no subquery, so it is not the first choice.
            if not isinstance(error, OverLimit):
                with suppress(InvalidInput):
                    tried = evaluate(result=f"try({value})", raised=f"try({value} is null) is null")
                    return verdicts(number, tried, "result", "raised", cause)
            return verdicts(number, evaluate(result="null::double"), "result", "true", cause)

    values = {number: f"{_expression(spec)}::double" for number, spec in specs.items()}
    together = None
    if len(values) > 1:
        with suppress(InvalidInput):
            together = evaluate(**{f"result_{number}": value for number, value in values.items()})
    for number, value in values.items():
        yield (
            alone(number, value)
            if together is None
            else verdicts(number, together, f"result_{number}", "false")
        )


def _expression(spec: RuleSpec) -> str:
    """Parsed and written again, so that it stays one expression inside any query."""
    try:
        return f"({duckdb.SQLExpression(spec.config['expression'])}\n)"
    except duckdb.Error as error:
        raise InvalidInput(str(error).splitlines()[0]) from None
