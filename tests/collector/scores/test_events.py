from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from spantrial_collector.ingest import attributes as attr
from tests.support.otlp import EPOCH_NS, score, span
from tests.support.sending import column, metric
from tests.support.store import command, import_files, store_spans
from tests.support.tracing import rows

EVENT = "gen_ai.evaluation.result"


def result(name, **fields):
    fields = {f"gen_ai.evaluation.{key.replace('_', '.')}": given for key, given in fields.items()}
    return {"gen_ai.evaluation.name": name} | fields


def test_span_events_and_log_records_of_the_stock_sdk(collector, tmp_path):
    traces, logs = TracerProvider(shutdown_on_exit=False), LoggerProvider(shutdown_on_exit=False)
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{collector.url}/v1/traces")))
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{collector.url}/v1/logs")))
    emit = logs.get_logger("judge").emit
    with traces.get_tracer("app").start_span("chat", attributes={"gen_ai.operation.name": "chat"}) as call:
        call.add_event(EVENT, result("Relevance", score_value=4, score_label="good", explanation="On topic"))
        call.add_event(EVENT, result("Broken") | {"error.type": "timeout"})
    emit(
        event_name=EVENT,
        context=trace.set_span_in_context(call),
        attributes=result("Safe", score_label="pass"),
    )
    emit(event_name=EVENT, attributes=result("Tone", score_label="rude") | {"gen_ai.conversation.id": "s"})
    emit(event_name=EVENT, attributes=result("Of nothing", score_value=1))
    [own] = column("select trace_id from traces")
    query = "select trace_id, session_id, name, value, label, comment from scores order by time"
    expected = [
        (own, None, "Relevance", 4, "good", "On topic"),
        (own, None, "Safe", 1, "pass", None),
        (None, "s", "Tone", None, "rude", None),
    ]
    assert [tuple(row.values()) for row in rows(query)] == expected
    assert metric(collector, "log_records_rejected_total") == 1
    command("export", tmp_path / "spans.jsonl")  # in which the log record has become an event of its span
    import_files(tmp_path / "spans.jsonl")
    assert len(rows(query)) == 3


def test_in_a_trace_of_several_runs_a_score_goes_to_the_run_of_its_span():
    def run(number):
        given = {attr.KIND: "agent", attr.INPUT: f"question {number}", attr.USER_ID: f"u{number}"}
        event = {"name": EVENT, "time_ns": EPOCH_NS, "attributes": result("n", score_value=number)}
        return span("support", given, id=number, parent=9, start=number * 2, events=[event])

    store_spans([run(1), score("whole", 1, at=0, trace=1)])
    assert column("select count(trace_id) from matched_scores") == [2]
    store_spans([run(2), run(3), span("job", id=9, end=10)])
    matched = (
        "select concat_ws(' ', user_id, s.name, value) from matched_scores s join traces using (trace_id)"
    )
    assert sorted(column(matched)) == ["u1 n 1.0", "u1 whole 1.0", "u2 n 2.0", "u3 n 3.0"]
    command("prune", "--user", "u3")
    command("prune", "--user", "u1")
    assert column(matched) == ["u2 n 2.0"] and len(rows("from scores")) == 1
