"""Explaining two runs or one, from the comparison's design to the result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from spantrial_evalrules.compare.engine import line_up, precedence
from spantrial_evalrules.compare.options import Options
from spantrial_evalrules.compare.series import all_rule_series, select
from spantrial_evalrules.compare.significance import assess
from spantrial_evalrules.compare.spec_diff import changes_across
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.explain.designs import OneRun, TwoRuns
from spantrial_evalrules.explain.edits import edits
from spantrial_evalrules.explain.explanation import Explanation
from spantrial_evalrules.explain.search import Search
from spantrial_evalrules.explain.source import Conversations, Source
from spantrial_evalrules.runs.table import RunTable

PROMPTS_READ = 40  # conversations a side


def explain(
    runs: Sequence[RunTable],
    sources: Sequence[Source],
    options: Options,
    *,
    brief: bool = False,
    embeddings: bool = False,
) -> Explanation:
    """Of a baseline and a candidate, or of one run. With `brief`, only a sample's worse groups."""
    if len(runs) == 1:
        return _one_run(runs[0], sources[0], options, embeddings)
    matched, notes = line_up(runs[0], runs[1], options)
    assessed = assess(matched, select(matched, all_rule_series(matched, options), options), options)
    designs = []
    for each in sorted(assessed, key=precedence):
        if each.measured.refusal or not (each.significance.a_units and each.significance.b_units):
            why = each.measured.refusal or each.significance.reason
            notes += [f"{each.measured.series.spec.name} was not searched: {why}"] * (
                not each.measured.series.left_out
            )
        else:
            designs.append(TwoRuns(each, options))
    a, b = matched.a.table, matched.b.table
    conversations = Conversations([matched.a, matched.b], sources)
    found = Explanation(
        a_label=a.label,
        b_label=b.label,
        one_run=False,
        metric=options.metric,
        confidence=options.confidence,
        spec_changes=changes_across(a.specs.values(), b.specs.values()),
        edits=[] if brief else edits(*_prompts(conversations)),
        notes=notes,
    )
    if not designs:
        return found
    search = Search(conversations, designs, options, brief=brief, embeddings=embeddings)
    found = _searched(found, search)
    lead = next(each for each in designs if each.rule.name == found.rule_name)
    overall = lead.significance
    return replace(found, overall=overall, unit=overall.unit, too_recent=overall.too_recent)


def _one_run(run: RunTable, source: Source, options: Options, embeddings: bool) -> Explanation:
    if options.metric != "pass_rate":
        raise InvalidInput("One run is explained by its failures; leave metric out, or give a second run.")
    matched, _ = line_up(run, run, replace(options, pairing=None))
    designs = [OneRun(series, options) for series in all_rule_series(matched, options)]
    designs.sort(key=lambda each: (not each.passes, -each.failures))
    found = Explanation(
        a_label=run.label,
        b_label=run.label,
        one_run=True,
        metric=options.metric,
        confidence=options.confidence,
        too_recent=designs[0].too_recent if designs else 0,
    )
    if not (designs and designs[0].failures and designs[0].passes):
        said = [
            f"{each.rule.name} passed {each.passes:,} and failed {each.failures:,}"
            + f", and {each.too_recent:,} are too recent for their scores to have come"
            * bool(each.too_recent)
            for each in designs
        ]
        return replace(found, notes=["no rule has both failures and passes to set against them", *said])
    lead, *others = designs
    notes = [
        f"{each.rule.name} failed {each.failures:,}; name it to see why" for each in others if each.failures
    ]
    search = Search(Conversations([matched.a], [source]), [lead], options, embeddings=embeddings)
    found = _searched(replace(found, notes=notes), search)
    return replace(found, failure_rate=lead.failures / (lead.failures + lead.passes), unit=lead.unit)


def _searched(found: Explanation, search: Search) -> Explanation:
    slices, hints, lead = search.slices()
    return replace(
        found,
        slices=slices,
        hints=hints,
        rule_name=lead.rule.name,
        conversations=search.scored,
        searched=len(search.requests.numbers),
        notes=[*found.notes, *search.notes()],
    )


def _prompts(conversations: Conversations) -> Iterator[dict[str, list[str]]]:
    for side, source in enumerate(conversations.sources):
        numbers = np.arange(*conversations.starts[side : side + 2])
        # Neighbours are quick to read. Those in the middle are unlikely to be from a trial run or a rollback.
        middle = numbers[max((len(numbers) - PROMPTS_READ) // 2, 0) :][:PROMPTS_READ]
        yield source.prompts(conversations.keys(side, middle))
