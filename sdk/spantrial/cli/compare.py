"""`spantrial compare`."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from spantrial.cli.options import executor_option, rule_options, scope_options, store_options
from spantrial.cli.verdicts import by_option, gives_verdict, unmatched_tasks_option
from spantrial_evalrules.errors import NotFound, listing

if TYPE_CHECKING:
    from spantrial.cli.verdicts import Result

# The options that say how to make runs, by their names in click.
NEED_AGENT = (
    *("rule", "score", "rules", "judge", "executor"),
    *("sample_pct", "since", "until", "environment", "tags", "split_name"),
)


@click.command("compare")
@click.argument("baseline")
@click.argument("candidates", metavar="CANDIDATE...", nargs=-1, required=True)
@click.option("--rank-by", metavar="RULE", help="The rule that orders candidates.  [default: the first]")
@by_option
@click.option("--pairing", type=click.Choice(["auto", "paired", "unpaired"]), help="[default: auto]")
@unmatched_tasks_option
@gives_verdict
@click.option("--agent", "--agent-id", "agent", metavar="NAME", help="Evaluate these versions of this agent.")
@rule_options
@scope_options
@executor_option
@store_options
def command(
    baseline: str,
    candidates: tuple[str, ...],
    rank_by: str | None,
    agent: str | None,
    rules: list[Any],
    judge: str | None,
    scope: dict[str, Any],
    executor: str | None,
    **given: Any,
) -> "Result":
    """Is a candidate better, or is it noise?

    BASELINE and each CANDIDATE is a trials file (from `spantrial run --save-trials`), or a stored run's id or
    name. With --agent they are versions, which are evaluated first; the options after --agent say how.

    Exits with 0 for no regression, 1 for a regression and 2 when it cannot tell. Several candidates are
    ranked, and it exits with 0 if any of them passes, and 1 if every one is a regression.
    """
    from spantrial.trials.compare import compare_any
    from spantrial_evalrules.compare import Options
    from spantrial_evalrules.rank.runs import for_each_of

    names, options = [baseline, *candidates], Options.of(given)
    if ranked := len(candidates) > 1 or rank_by is not None:
        for_each_of(len(candidates), options)  # refused before any run is made
    if agent is None:
        _refuse_options_for_new_runs()
    else:
        from spantrial.evals.versions import evaluate_versions

        runs = evaluate_versions(names, scope | {"agent_id": agent}, rules, judge, executor)
        names = [run.id for run in runs]
        shown = shlex.join(str(run.name) for run in runs)
        click.echo(f"Evaluated, as the runs {shown}, which later commands can use.", err=True)
    try:
        if not ranked:
            return compare_any(names[0], names[1], options)
        from spantrial.evals.ranking import rank_any

        return rank_any(names, options, rank_by)
    except NotFound:
        _refuse_versions(names)
        raise


def _refuse_options_for_new_runs() -> None:
    context = click.get_current_context()
    flags = [
        param.opts[0]
        for param in context.command.params
        if param.name in NEED_AGENT
        and context.get_parameter_source(param.name) is click.core.ParameterSource.COMMANDLINE
    ]
    if flags:
        one_rule = " To count one of their rules alone, use --grader." * ("--rule" in flags)
        raise click.UsageError(
            f"{listing(flags)} can only be used with --agent, which makes new runs; "
            f"runs that exist have their rules and traces already.{one_rule}"
        )


def _refuse_versions(names: Sequence[str]) -> None:
    """Raises if the first name that is no run is a version."""
    from spantrial import sql
    from spantrial.stored_runs import get
    from spantrial.trials.compare import is_trials_file

    for name in (name for name in names if not is_trials_file(name)):
        try:
            get(name)
        except NotFound:
            query = "select distinct agent_id from traces where agent_version = ? and agent_id is not null"
            if agents := sorted(sql(query, [name])[0].to_pylist()):
                raise NotFound(
                    f"There is no run {name!r}, but it is a version of {listing(agents)}; "
                    f"add --agent {agents[0] if len(agents) == 1 else 'NAME'} to compare versions."
                ) from None
            return
