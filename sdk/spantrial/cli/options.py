"""Options that several commands share."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from spantrial import target

Command = Callable[..., Any]
TABLE_FORMATS = ("table", "json", "csv", "markdown")

data_dir_option = click.option(
    "--data-dir",
    metavar="FOLDER",
    help=f"The data folder.  [default: $SPANTRIAL_DATA_DIR or ./{target.DEFAULT_DATA_DIR}]",
)


def named_values(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """The callback of an option that is repeated as NAME=VALUE."""
    pairs = [each.partition("=") for each in given]
    if not all(name.strip() and sign for name, sign, _ in pairs):
        raise click.BadParameter(f"write it as {option.metavar}.")
    return _once_each((name.strip(), value.strip()) for name, _, value in pairs)


def _once_each(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is given more than once, with different values; keep one.")
    return found


def _tags(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    tags: dict[str, list[str]] = {}
    for each in given:
        [(name, value)] = named_values(context, option, (each,)).items()
        tags.setdefault(name, []).append(value)
    return tags


tag_option = click.option(
    "--tag",
    "tags",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_tags,
    help="Only traces with this tag. Repeat a name to allow several values.",
)


executor_option = click.option(
    "--executor", metavar="URL", help="A Ray cluster to apply the rules, as ray://HOST:PORT."
)


def scope_options(command: Command) -> Command:
    """Which of a version's traces to evaluate. They reach the command as `scope`."""

    @click.option("--sample-pct", type=float, help="The share of conversations to evaluate.  [default: 100]")
    @click.option("--since", metavar="TIME", help="ISO 8601; UTC unless it names a zone.")
    @click.option("--until", metavar="TIME")
    @click.option("--environment", metavar="NAME")
    @tag_option
    @click.option("--split-name", metavar="NAME")
    @functools.wraps(command)
    def with_scope(since: str | None, until: str | None, **kwargs: Any) -> Any:
        scope = {name: kwargs.pop(name) for name in ("sample_pct", "environment", "tags", "split_name")}
        return command(scope=scope | {"time_range": {"start": since, "end": until}}, **kwargs)

    return with_scope


def store_options(command: Command) -> Command:
    """--data-dir, --endpoint and --archive, which `st.evals` and `st.sql` then follow."""

    @data_dir_option
    @click.option("--endpoint", metavar="URL", help="A collector to ask.  [default: $SPANTRIAL_ENDPOINT]")
    @click.option("--archive", metavar="PLACE", help="An archive to read.  [default: $SPANTRIAL_ARCHIVE]")
    @functools.wraps(command)
    def with_target(data_dir: str | None, endpoint: str | None, archive: str | None, **kwargs: Any) -> Any:
        if endpoint and archive:
            raise click.UsageError("Give --endpoint or --archive, not both.")
        chosen = target.resolve(endpoint, data_dir)
        # A place named on the command line wins over one in the environment.
        if data_dir or endpoint or archive:
            chosen = chosen._replace(archive=archive)
        target.choose(chosen._replace(endpoint=None) if data_dir and not endpoint else chosen)
        return command(**kwargs)

    return with_target


def format_option(choices: Sequence[str] = TABLE_FORMATS) -> Callable[[Command], Command]:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(choices, case_sensitive=False),
        default=choices[0],
        show_default=True,
    )


def comma_separated(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[str]:
    """The callback of an option that takes `--flag a,b` as well as `--flag a --flag b`."""
    return [name.strip() for value in values for name in value.split(",")]


trace_ids_option = click.option(
    "--trace-id",
    "trace_ids",
    metavar="ID",
    multiple=True,
    callback=comma_separated,
    help="Only the conversations that hold these.",
)


def _load_rules(_: click.Context, __: click.Parameter, sources: Sequence[str]) -> list[object]:
    from spantrial.evals import rule_files

    return [rule for source in sources for rule in rule_files.load(source)]


def _score_rules(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[object]:
    if not given:
        return []
    from spantrial_evalrules.errors import InvalidInput
    from spantrial_evalrules.rules.scores import score_options

    try:
        return [{"kind": "score"} | score_options(text) for text in given]
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


rule_files_option = click.option(
    "--rules", metavar="FILE", multiple=True, callback=_load_rules, help="A Python or YAML file, or a module."
)


def rule_options(command: Command) -> Command:
    """--rule, --score, --rules and --judge, which reach the command as `rules` (a list) and `judge`."""

    @click.option("--rule", metavar="NAME", multiple=True, callback=comma_separated, help="Built-in rules.")
    @click.option(
        "--score",
        metavar="NAME",
        multiple=True,
        callback=_score_rules,
        help="A score as a rule, such as 'stars>=4' or 'reopened good=false absent=pass within=24h'.",
    )
    @rule_files_option
    @click.option(
        "--judge", metavar="MODEL", help="An LLM judge, as PROVIDER:MODEL.  [default: $SPANTRIAL_JUDGE]"
    )
    @functools.wraps(command)
    def with_rules(rule: list[str], score: list[object], rules: list[object], **kwargs: Any) -> Any:
        return command(rules=[*rule, *score, *rules], **kwargs)

    return with_rules


def stand_in_options(command: Command) -> Command:
    """--stubs, --user and --allow, for commands that play recorded conversations."""
    stubs = "Answers to calls that have no recording: functions named after the tools, or a dict `stubs`."
    user = "Plays the user: PROVIDER:MODEL, `simulated` ($SPANTRIAL_JUDGE), FILE.py:NAME or `recorded`."
    allow = "May run for real where it has no recording."
    for option in (
        click.option("--allow", metavar="TOOL", multiple=True, callback=comma_separated, help=allow),
        click.option("--user", metavar="WHO", help=user),
        click.option("--stubs", metavar="FILE.py", multiple=True, help=stubs),
    ):
        command = option(command)
    return command
