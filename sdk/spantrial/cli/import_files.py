"""`spantrial import`."""

from typing import TYPE_CHECKING

import click

from spantrial.cli import CANNOT_TELL
from spantrial.cli.options import named_values, store_options

if TYPE_CHECKING:
    from spantrial_collector.ingest.records import Experiment
    from spantrial_collector.store.imports import Imported

_PASS_SCORE = 0.51  # inspect-ai's "partial" is 0.5, which is not a pass


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--agent", "--agent-id", "agent", metavar="NAME", help="File the traces under this agent.")
@click.option(
    "--agent-version", "--version", "agent_version", metavar="VERSION", help="File them under this version."
)
@click.option(
    "--field",
    "fields",
    metavar="NAME=KEY",
    multiple=True,
    callback=named_values,
    help="For chat transcripts: the key that holds the messages, agent, version, model, session, user, case, "
    "environment, outcome or time.",
)
@store_options
def command(
    files: tuple[str, ...], agent: str | None, agent_version: str | None, fields: dict[str, str]
) -> None:
    """Store the traces in files, from OTLP or another tool.

    A file may hold OTLP, Jaeger JSON, a Langfuse export, chat transcripts or an inspect-ai log, and may be
    gzipped. Importing a file twice changes nothing.
    """
    from spantrial.client import refuse_archive, service
    from spantrial.progress import progress_bar
    from spantrial_collector.ingest.importers.spans import ImportOptions
    from spantrial_collector.store.imports import import_file

    refuse_archive("import")
    succeeded, experiments = [], []
    with service().hold() as held:
        for path in files:
            with progress_bar(path, None) as show:
                imported = import_file(held, path, ImportOptions(agent, agent_version, fields), show)
            succeeded.append(_report(path, imported))
            experiments += imported.experiments
    for experiment in experiments:
        _add_run(experiment)
    if not all(succeeded):
        click.get_current_context().exit(CANNOT_TELL)


def _add_run(experiment: "Experiment") -> None:
    """A run with a rule for each score, so that two logs can be compared."""
    import spantrial as st
    from spantrial_collector.store.file import quoted
    from spantrial_evalrules.plaintext import one_line

    if not experiment.scores:
        click.echo(
            one_line(f"Warning: {experiment.name} has no score from 0 to 1, so it is not a run."), err=True
        )
        return
    stored = st.sql("select run_id from eval_runs where name = ?", [experiment.name])["run_id"].to_pylist()
    latest = "(select arg_max(value, time) from scores s where s.trace_id = traces.trace_id and s.name = {})"
    rules = [
        st.rules.Sql(latest.format(quoted(name)), name=name, threshold=_PASS_SCORE)
        for name in experiment.scores
    ]
    run_id = (
        stored[0]
        if stored
        else st.evals.wait(st.evals.run(experiment.scope, rules=rules, name=experiment.name)).id
    )
    click.echo(one_line(f"Run {run_id} ({experiment.name}); compare two with `spantrial compare RUN RUN`."))


def _report(path: str, imported: "Imported") -> bool:
    from spantrial_evalrules.plaintext import one_line
    from spantrial_evalrules.report.wording import counted

    stored_any = bool(imported.spans or imported.logs or imported.scores)
    if stored_any:
        parts = [counted(imported.spans, "span")] if imported.spans else []
        if imported.duplicates:
            parts[0] += f" ({imported.duplicates:,} already stored)"
        if imported.logs:
            parts.append(counted(imported.logs, "log record"))
        if imported.scores:
            parts.append(counted(imported.scores, "score"))
        click.echo(one_line(f"{path}: {' and '.join(parts)}"))
    if imported.rejected:
        skipped = f"skipped {counted(imported.rejected, 'invalid record')}; the first: {imported.reason}"
        click.echo(one_line(f"{'Warning' if stored_any else 'Error'}: {path}: {skipped}"), err=True)
    if imported.ignored and not (stored_any or imported.rejected or imported.error):
        click.echo(one_line(f"{path}: {counted(imported.ignored, 'log record')}, none with GenAI content"))
        return True
    if imported.error or not (stored_any or imported.rejected):
        click.echo(one_line(f"Error: {imported.error or f'{path}: It holds no spans.'}"), err=True)
    return stored_any and not imported.error
