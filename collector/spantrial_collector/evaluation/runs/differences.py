"""Where two stored traces part ways."""

from spantrial_collector.evaluation.runs.conversations import traces_in_context
from spantrial_collector.store.service import Service, read_operation
from spantrial_evalrules.errors import NotFound
from spantrial_evalrules.explain.difference import Difference, first_difference


@read_operation
def first_differences(service: Service, pairs: list[tuple[str, str]]) -> list[Difference | None]:
    """For each pair of trace ids, the first step at which they differ; None if they do not."""
    wanted = [trace_id for pair in pairs for trace_id in pair]
    traces = traces_in_context(service, wanted)
    if missing := [trace_id for trace_id in wanted if trace_id not in traces]:
        raise NotFound(f"There is no trace {missing[0]!r}; it may have been pruned.")
    return [first_difference(traces[a], traces[b]) for a, b in pairs]
