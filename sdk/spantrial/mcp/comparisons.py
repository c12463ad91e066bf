"""Tools that compare and explain stored verdicts. Their docstrings are what the model reads."""

import shlex

from spantrial import evals
from spantrial.client import service
from spantrial.mcp.limits import MAX_ANSWER, cut
from spantrial.mcp.tables import versions_of
from spantrial_collector.evaluation.comparisons import operations
from spantrial_collector.evaluation.monitors.drift import drift
from spantrial_collector.evaluation.monitors.operations import list_monitors
from spantrial_evalrules.compare.comparison import Comparison
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.explain.results import Example
from spantrial_evalrules.plaintext import one_line

FLIPS_SHOWN = 10
REPORT_ROOM = MAX_ANSWER * 3 // 4


def compare(
    a: str | None = None,
    b: str | None = None,
    agent: str | None = None,
    metric: str = "pass_rate",
    threshold: float | None = None,
    by: str | None = None,
    guards: list[str] | None = None,
) -> str:
    """Say whether B is worse than A, better, or the same within noise, with the traces whose verdict changed.

    Args:
        a: The baseline: a run's id or name, or with `agent`, a version.
        b: The candidate, likewise.
        agent: An agent, or a monitor's name. Without a and b, its monitor picks the versions under test.
        metric: pass_rate, mean_score, duration, tokens or cost.
        threshold: The smallest change that matters; by default 0.03, which is 3 points.
        by: A column of `traces` or a tag, for the change in each segment.
        guards: Limits such as "cost<=+10%" or "p95<=2s".
    """
    result = _comparison(a, b, agent, Options(metric, threshold, by=by, guards=guards or ()))
    flips = [
        f"  {flip.rule_name} {'fixed' if flip.b_passed else 'regressed'}: A {flip.a_trace_id}, "
        f"B {flip.trace_id}, {flip.label[:80]}"
        for flip in result.flips[:FLIPS_SHOWN]
    ]
    total = result.flips_regressed + result.flips_fixed
    return _with_traces(result, f"Trace ids of {len(flips)} of the {total:,} flips", flips)


def explain(
    a: str | None = None, b: str | None = None, agent: str | None = None, rule: str | None = None
) -> str:
    """Find which requests got worse from A to B, what the agent does differently there, and what was edited.

    Given only `a`, find what that run's failures have in common.

    Args:
        a: The baseline: a run's id or name, or with `agent`, a version.
        b: The candidate, likewise.
        agent: An agent, or a monitor's name. Without a and b, its monitor picks the versions under test.
        rule: Look at this rule alone.
    """
    if a and not b:
        run = evals.get(_latest_run(agent, a) if agent else a)
        if run.kind == "eval" and run.status == "running":  # `explain` would wait for it
            raise InvalidInput(f"Run {run.id} is still running, at {run.traces_done} of {run.trace_count}.")
        found = evals.explain(run, rule=rule)
    else:
        found = evals.explain(_comparison(a, b, agent, Options()), rule=rule)
    groups = [
        f"  {each.name}: {', '.join(_named(example, found.one_run) for example in each.examples)}"
        for outer in found.slices
        for each in (outer, *outer.behaviours)
        if each.examples
    ]
    return _with_traces(found, "Trace ids of each group's examples", groups)


def _comparison(a: str | None, b: str | None, agent: str | None, options: Options) -> Comparison:
    """By the agent's monitor if that has scored both versions, else by their latest runs."""
    client = service()
    if agent:
        monitors = client.call(list_monitors)
        for monitor in [m for m in monitors if m.name == agent] or [
            m for m in monitors if m.agent_id == agent
        ]:
            scored = {bucket.agent_version for bucket in monitor.buckets if bucket.scored}
            if {a, b} - {None} <= scored:
                return client.call(drift, monitor.name, options, a, b)
    if agent and not (a and b):
        versions = listing(versions_of(agent))
        raise InvalidInput(
            f"No monitor can pick for {agent}, so give both a and b; its versions are: {versions}."
        )
    if not (a and b):
        raise InvalidInput("Give both a and b, or an agent whose monitor has scored them; see list_agents.")
    if agent:
        a, b = _latest_run(agent, a), _latest_run(agent, b)
    return client.call(operations.compare, a, b, options)


def _latest_run(agent: str, version: str) -> str:
    for run in evals.list():
        usable = run.status == "completed" or (run.kind != "eval" and run.traces_done)
        if usable and (run.agent_id, run.agent_version) == (agent, version):
            return run.id
    if version not in (versions := versions_of(agent)):
        known = listing(versions)
        raise NotFound(f"No trace is of agent {agent!r} at version {version!r}; its versions are: {known}.")
    command = shlex.join(["spantrial", "eval", "--agent", agent, "--version", version])
    raise NotFound(f"No run has evaluated {agent} {version}, and these tools start none; run `{command}`.")


def _named(example: Example, one_run: bool) -> str:
    sides = {"a": "passed", "b": "failed"} if one_run else {"a": "A", "b": "B"}
    return f"{sides[example.side]} {example.trace_id}"


def _with_traces(report: object, title: str, lines: list[str]) -> str:
    listed = "\n".join(["", "", f"{title}, for get_trace", *map(one_line, lines)]) if lines else ""
    return cut(str(report), REPORT_ROOM) + listed
