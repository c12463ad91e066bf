"""Starting a run, and taking one up again."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from spantrial.client import service
from spantrial.evals import rule_files
from spantrial.progress import progress_bar
from spantrial.stored_runs import RunRef, id_of
from spantrial_collector.evaluation.runs.creation import collector_rules, create_run
from spantrial_collector.evaluation.runs.engine import execute
from spantrial_collector.evaluation.runs.lifecycle import get_run, reopen_run
from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import Scope
from spantrial_collector.store.service import Client
from spantrial_evalrules.errors import InvalidInput, NotFound, listing
from spantrial_evalrules.judge import JudgeLike
from spantrial_evalrules.rules import ZERO_CONFIGS, Rule, RulesLike, as_rules, build_rule, resolve_method
from spantrial_evalrules.rules.loader import rule_items
from spantrial_evalrules.verdict import RuleSpec

if TYPE_CHECKING:
    from spantrial_collector.evaluation.runs.ray_executor import Cluster

# By name and fingerprint. A stored spec holds no code and no key, so a monitor or a replay finds them here.
_given_before: dict[tuple[str, str], Rule] = {}


def run(
    scope: Mapping[str, object] | None = None,
    *,
    zero_configs: Iterable[str] | None = None,
    rules: RulesLike = None,
    name: str | None = None,
    agent_version: str | None = None,
    compare_with: RunRef | None = None,
    judge: JudgeLike = None,
    executor: str | None = None,
) -> Run:
    """Apply rules to a deterministic sample of stored traces.

    The run comes back finished, unless a collector can apply every rule itself: then it comes back at once.

    Args:
        scope: Which traces: agent_id, agent_version, environment, spec_fingerprint, user_id, session_id,
            trace_id, purpose, split_name, tags, time_range and sample_pct.
        zero_configs: Zero-config rules by name. With no rule named, the baseline's apply, else all three.
        rules: Rules, functions, names of built-ins, mappings, or the path of a YAML file.
        name: A name by which other calls can find the run.
        agent_version: Short for that key of `scope`.
        compare_with: The baseline, whose methods of judging are reused.
        judge: The LLM for rules that need one, as "openai:MODEL" or a JudgeConfig.
        executor: A Ray cluster to apply the rules, as "ray://HOST:PORT".
    """
    chosen = checked_scope(scope, agent_version)
    if not zero_configs and not rules and not compare_with:
        zero_configs = ZERO_CONFIGS
    client = service()
    with _cluster(executor) as cluster:
        with client.hold() as held:
            specs, own = gather_rules(held, zero_configs, rules, judge)
            baseline = id_of(compare_with) if compare_with else None
            if baseline and not specs:
                own = baseline_rules(held, held.call(get_run, baseline), None)
            if cluster:
                for spec in specs or held.call(get_run, str(baseline)).rules:
                    if spec.kind == "python":  # the collector's own code cannot be sent
                        build_rule(spec, own)
                cluster.check(own.values())
            in_caller = bool(cluster) or any(rule.needs_caller for rule in own.values())
            started = held.call(create_run, chosen, specs, name and str(name), baseline, in_caller)
        return started if started.in_collector else work(client, started, own, cluster)


def resume(run_id: RunRef, *, rules: RulesLike = None, executor: str | None = None) -> Run:
    """Finish a run that was interrupted or cancelled, keeping its verdicts.

    Args:
        run_id: A run, its id, or a name for the newest run of that name.
        rules: Its Python rules, if this process has not used them.
        executor: A Ray cluster to apply the rules.
    """
    client = service()
    stopped = client.call(get_run, id_of(run_id))
    if stopped.status == "completed":
        return stopped
    own = held_rules(stopped.rules, rules)
    for spec in stopped.rules if stopped.kind == "eval" else ():  # `reopen_run` refuses a monitor's bucket
        if build_rule(spec, own).spec.fingerprint != spec.fingerprint:
            raise InvalidInput(
                f"Rule {spec.name!r} has changed since run {stopped.id} began; start a new run."
            )
    with _cluster(executor) as cluster:
        if cluster:
            cluster.check(own.values())
        return work(client, client.call(reopen_run, stopped.id), own, cluster)


def _cluster(executor: str | None) -> AbstractContextManager["Cluster | None"]:
    if executor is None:
        return nullcontext()
    from spantrial_collector.evaluation.runs.ray_executor import connected

    return connected(executor)


def gather_rules(
    client: Client, zero_configs: Iterable[str] | None, rules: RulesLike, judge: JudgeLike
) -> tuple[list[RuleSpec], dict[str, Rule]]:
    """The specs of all the rules asked for, and those of the rules that this process holds."""
    names = [zero_configs] if isinstance(zero_configs, str) else list(zero_configs or ())
    for name in names:
        if name not in ZERO_CONFIGS:
            raise NotFound(f"There is no default rule {name!r}; the choices are {listing(ZERO_CONFIGS)}.")
    items = [*names, *rule_items(rules)]
    served = {spec.name: spec for spec in client.call(collector_rules)}
    theirs = [item for item in items if isinstance(item, str) and item in served]
    own = as_rules([item for item in items if item not in theirs], judge=judge)
    for rule in own:
        if rule.needs_caller:
            for outcome_share in 0, 1:
                _given_before[rule.name, resolve_method(rule, outcome_share).spec.fingerprint] = rule
    specs = [rule.spec for rule in own]
    rule_files.remember(specs)
    return specs + [served[name] for name in theirs], {rule.name: rule for rule in own}


def held_rules(specs: Iterable[RuleSpec], rules: RulesLike) -> dict[str, Rule]:
    """The rules behind `specs`: in `rules`, from an earlier run or monitor, or in the file they came from."""
    keys = {(spec.name, spec.fingerprint): spec for spec in specs}
    held = {key[0]: _given_before[key] for key in keys if key in _given_before}
    held |= {rule.name: rule for rule in as_rules(rules)}
    lacking = [spec for spec in keys.values() if spec.name not in held]
    return held | {rule.name: rule for rule in rule_files.recall(lacking)}


def baseline_rules(client: Client, baseline: Run, rules: RulesLike) -> dict[str, Rule]:
    """Those of its rules that this process must apply. Raises if neither it nor the collector has one."""
    served = {spec.fingerprint for spec in client.call(collector_rules)}
    missing = [spec for spec in baseline.rules if spec.fingerprint not in served]
    own = held_rules(missing, rules)
    for spec in missing:
        build_rule(spec, own)
    return own


def checked_scope(scope: Mapping[str, Any] | None, agent_version: str | None) -> dict[str, Any]:
    """The scope as an operation takes it, narrowed to `agent_version`."""
    if scope is not None and not isinstance(scope, Mapping):
        raise InvalidInput(f'scope must be a mapping such as {{"agent_id": "support-agent"}}, not {scope!r}.')
    given = dict(scope or {})
    if agent_version is not None and given.setdefault("agent_version", agent_version) != agent_version:
        raise InvalidInput("agent_version is given twice, in the scope and beside it; keep one.")
    return Scope.parse(given).to_dict()


def work(client: Client, started: Run, own: Mapping[str, Rule], cluster: "Cluster | None" = None) -> Run:
    """Apply the run's rules in this process, with a progress bar."""
    with progress_bar(f"Evaluating {started.trace_count:,} traces", started.trace_count) as progress:
        return execute(client, started, own, progress, cluster)
