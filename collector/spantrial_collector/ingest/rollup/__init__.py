"""The spans of one OTLP trace to its rows in `traces`."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.mapping import display_name
from spantrial_collector.ingest.dialects.values import as_name
from spantrial_collector.ingest.prices import PriceList
from spantrial_collector.ingest.records import MappedSpan, TraceRow
from spantrial_collector.ingest.rollup.calls import call_model, model_calls, tool_names, total_usage
from spantrial_collector.ingest.rollup.identity import NO_SPLIT, agent_name, agent_version, trace_facts
from spantrial_collector.ingest.rollup.runs import Run, split_runs
from spantrial_collector.ingest.rollup.texts import answer_text, user_text
from spantrial_collector.ingest.rollup.tree import Tree

__all__ = ["RolledUp", "roll_up", "roll_up_runs"]

_LIBRARY_PRICES = PriceList()


class RolledUp(NamedTuple):
    row: TraceRow
    root_id: str  # the span id of the run's root, which may not have arrived yet
    spans: Sequence[MappedSpan]


def roll_up(spans: Sequence[MappedSpan], prices: PriceList = _LIBRARY_PRICES) -> TraceRow:
    """`spans` are all the distinct spans of one run, in any order."""
    return _whole(Tree(spans), prices).row


def roll_up_runs(
    spans: Sequence[MappedSpan], prices: PriceList, *, first_keeps_id: bool = True
) -> list[RolledUp]:
    """A row for each run in one OTLP trace.

    The run that ended first, and so arrives first, keeps the trace's id. Each other gets an id made from the
    trace's and its root's, which is the same in every store and for every order of arrival.
    """
    tree = Tree(spans)
    runs = split_runs(tree)
    if not runs and first_keeps_id:
        return [_whole(tree, prices)]
    sender_id, all_ids = spans[0].raw.trace_id, {span.raw.span_id for span in spans}
    rolled = []
    for number, run in enumerate(runs or [Run(_whole(tree, prices).root_id, spans=list(spans))]):
        part = Tree(run.spans, all_ids)
        part.adopt_orphans()
        roots = [index for index, span in enumerate(part.spans) if span is run.root] or part.roots()
        own_id = sha256(f"{sender_id}{run.key}".encode()).hexdigest()[:32]
        row = _row(sender_id if first_keeps_id and not number else own_id, part, roots, run.above, prices)
        stored = [*run.spans, *run.others]
        rolled.append(RolledUp(row._replace(span_count=len(stored)), run.key, stored))
    return rolled


def _whole(tree: Tree, prices: PriceList) -> RolledUp:
    tree.adopt_orphans()
    roots = tree.roots()
    root = tree.spans[roots[0]].raw
    return RolledUp(_row(root.trace_id, tree, roots, (), prices), root.span_id, tree.spans)


def _last_step(tree: Tree, root: int) -> MappedSpan:
    steps = (span for span, parent in zip(tree.spans, tree.parents, strict=True) if parent == root)
    return max(steps, key=lambda span: span.raw.end_ns, default=tree.spans[root])


def _hides_a_crash(tree: Tree, root: int) -> bool:
    """Some libraries end a workflow span as ok, with no result, when its last agent has raised."""
    span = tree.spans[root]
    if span.kind != "chain" or span.output or span.detail[0].native:
        return False
    last = _last_step(tree, root)
    return last.kind == "agent" and last.is_error


def _row(
    trace_id: str, tree: Tree, roots: list[int], above: Sequence[MappedSpan], prices: PriceList
) -> TraceRow:
    ordered, calls = tree.spans, model_calls(tree)
    # Where agents run one after another with nothing around them, the first is asked and the last answers.
    root, last_root = ordered[roots[0]], ordered[roots[-1]]
    complete = tree.is_complete(roots)
    extent = [ordered[index] for index in roots] if complete or root.raw.parent_span_id is None else ordered
    output = answer_text(last_root, ordered, calls)
    if root.raw.end_ns == root.raw.start_ns and len(ordered) > 1:  # an imported record that has no end
        if any(span.raw.end_ns > span.raw.start_ns for span in ordered):  # else nothing in it was timed
            extent = ordered
        failed = root.is_error or _last_step(tree, roots[0]).is_error
    elif _hides_a_crash(tree, roots[-1]):
        failed, output = True, None
    else:
        failed = root.is_error or last_root.is_error
    start_ns, end_ns = extent[0].raw.start_ns, max([span.raw.end_ns for span in extent])

    facts = trace_facts(root, ordered, above)
    is_genai = tree.kinds.count("other") < len(ordered)
    text = user_text(root, ordered, calls)
    input_hash = as_name(root.raw.attributes.get(attr.INPUT_HASH))
    if text and not input_hash:
        input_hash = sha256(text.encode()).hexdigest()
    purpose = facts.get("purpose")
    split_name, split_key, split_shares = facts.get("split", NO_SPLIT)
    return TraceRow(
        trace_id,
        (facts.get("agent_id") or agent_name(root, ordered)) if is_genai else None,
        agent_version(root, [*ordered, *above] if above else ordered),
        root.spec_fingerprint or next(filter(None, [span.spec_fingerprint for span in ordered]), None),
        facts.get("environment"),
        facts.get("session_id"),
        facts.get("user_id"),
        facts.get("case_id") or input_hash or trace_id,
        "case_id" in facts,
        input_hash,
        display_name(root.raw),
        purpose if purpose in ("trial", "replay") else "production",
        start_ns,
        max(end_ns - start_ns, 0) / 1e6,
        "error" if failed else "ok",
        text,
        output,
        facts.get("outcome"),
        next(filter(None, map(call_model, reversed(calls))), root.model),
        len(calls),
        tool_names(tree),
        *total_usage(tree, calls, root, prices),
        len(ordered),
        complete,
        split_name,
        split_key,
        split_shares,
        facts.get("tags"),
    )
