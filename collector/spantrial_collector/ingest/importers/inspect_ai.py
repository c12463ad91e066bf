"""inspect-ai's logs, as JSON or as `.eval` archives. Each sample of each epoch is a scored trial."""

import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa

from spantrial_collector.ingest import attributes as attr
from spantrial_collector.ingest.dialects.envelopes import final_text, last_user_text
from spantrial_collector.ingest.dialects.messages import find_messages, text_of
from spantrial_collector.ingest.dialects.usage import read_usage
from spantrial_collector.ingest.dialects.values import as_name, at, decoded, first
from spantrial_collector.ingest.importers.spans import ImportOptions, new_span, score_span
from spantrial_collector.ingest.otlp.fields import reject
from spantrial_collector.ingest.otlp.from_json import WRONG_SHAPE, explained, parse
from spantrial_collector.ingest.otlp.limits import MAX_DOCUMENT_BYTES
from spantrial_collector.ingest.records import Batch, Experiment, RawSpan
from spantrial_collector.ingest.spellings import SPAN_ID_DIGITS, TRACE_ID_DIGITS, hex_id, time_ns
from spantrial_evalrules.errors import InvalidInput

Record = dict[str, Any]

# As inspect-ai reads them: correct, incorrect, partial and no answer.
_VALUES = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")
_ZSTANDARD = 93  # a ZIP compression method that zipfile reads only from Python 3.14
_ZIP_HEADER = struct.Struct("<26xHH")  # the lengths of the name and the extra field


def is_log(document: Record) -> bool:
    return isinstance(spec := document.get("eval"), dict) and "task" in spec and "model" in spec


def read_archive(file: IO[bytes], options: ImportOptions) -> Iterator[Batch]:
    try:
        archive = zipfile.ZipFile(file)
        members = {
            member.filename: member for member in archive.infolist()
        }  # a retried sample is there twice
        if not (header := members.get("header.json") or members.get("_journal/start.json")):
            raise InvalidInput("It is a ZIP archive, but not an inspect-ai log; unpack it first.")
        samples = (
            _load(archive, file, each) for name, each in members.items() if name.startswith("samples/")
        )
        yield from read(_load(archive, file, header), options, samples)
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError, struct.error, pa.ArrowException) as error:
        raise InvalidInput(f"It is a damaged ZIP archive: {error}.") from None


def _load(archive: zipfile.ZipFile, file: IO[bytes], member: zipfile.ZipInfo) -> Any:
    if member.file_size > MAX_DOCUMENT_BYTES:
        raise InvalidInput(f"{member.filename} in it is over {MAX_DOCUMENT_BYTES >> 20} MiB.")
    if member.compress_type == _ZSTANDARD:
        file.seek(member.header_offset)
        file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), 1)
        content = pa.decompress(file.read(member.compress_size), member.file_size, "zstd", asbytes=True)
    else:
        content = archive.read(member)
    return next(iter(parse(content)), None)


def read(log: Any, options: ImportOptions, samples: Iterable[Any] | None = None) -> Iterator[Batch]:
    """The last batch has no spans, and describes the run."""
    if not isinstance(log, dict) or not is_log(log):
        raise InvalidInput("Its header is not that of an inspect-ai log.")
    spec = log["eval"]
    eval_id = str(first(spec, "eval_id", "task_id", "run_id", "created"))
    scope = {
        "agent_id": options.agent or str(spec["task"]),
        "agent_version": options.agent_version or str(spec["model"]),
        "environment": f"inspect-ai {eval_id}",
        "purpose": "trial",
    }
    scorers: dict[str, bool] = {}  # whether all its values are from 0 to 1
    listed = log.get("samples") if isinstance(log.get("samples"), list) else []
    count = 0
    for sample in listed or () if samples is None else samples:
        batch = Batch()
        try:
            batch.spans = list(_sample_spans(sample, scope, time_ns(spec.get("created")) or 0))
            count += 1
        except (*WRONG_SHAPE, RecursionError) as error:
            reject(batch, explained(error))
        for score in (span.attributes for span in batch.spans if attr.SIGNAL in span.attributes):
            is_rate = 0 <= score.get(attr.SCORE_VALUE, -1) <= 1
            scorers[score[attr.SCORE_NAME]] = is_rate and scorers.get(score[attr.SCORE_NAME], True)
        yield batch
    if not count:
        raise InvalidInput("This inspect-ai log holds no samples; run it without --no-log-samples.")
    name = f"{scope['agent_id']} {scope['agent_version']} {eval_id[:6]}"
    yield Batch(
        experiment=Experiment(name, scope, [scorer for scorer, is_rate in scorers.items() if is_rate])
    )


def _sample_spans(sample: Record, scope: dict[str, str], created: int) -> Iterator[RawSpan]:
    key = f"{scope} {sample['id']} {sample.get('epoch')}"
    trace_id, root_id = hex_id(key, TRACE_ID_DIGITS), hex_id(key, SPAN_ID_DIGITS)
    attachments = sample.get("attachments") or {}
    events = list(_solver_events(sample))
    history = _resolved(sample.get("messages") or [], attachments)
    opening = history[
        : next((n for n, m in enumerate(history) if m.get("source") == "generate"), len(history))
    ]
    start = time_ns(sample.get("started_at") or (events[0].get("timestamp") if events else None)) or created
    end = start
    for number, event in enumerate(events):
        began = time_ns(event.get("timestamp")) or start
        times = began, time_ns(event.get("completed")) or began
        end = max(end, times[1])
        ids = trace_id, hex_id(f"{key} {number}", SPAN_ID_DIGITS), root_id
        if event["event"] == "model":
            attributes = _model_attributes(event, attachments) | {"gen_ai.input.messages": opening or None}
            opening = []  # the rest of the history is in the spans that follow
            yield new_span(ids, f"chat {event.get('model')}", times, attributes, error=_error(event))
        elif event["event"] == "tool":
            result = text_of(_resolved(event.get("result"), attachments))
            attributes = {
                attr.KIND: "tool",
                attr.INPUT: _resolved(event.get("arguments"), attachments),
                attr.OUTPUT: result,
            }
            yield new_span(ids, event.get("function"), times, attributes, error=_error(event))

    given, output = _resolved([sample.get("input"), sample.get("output")], attachments)
    root = {
        attr.KIND: "agent",
        attr.ROOT: True,
        attr.AGENT_ID: scope["agent_id"],
        attr.AGENT_VERSION: scope["agent_version"],
        attr.ENVIRONMENT: scope["environment"],
        attr.PURPOSE: scope["purpose"],
        attr.CASE_ID: as_name(sample["id"]),
        attr.INPUT: given if isinstance(given, str) else last_user_text(find_messages(given)),
        attr.OUTPUT: at(output, "completion") or final_text(find_messages(at(output, "choices"))),
        "inspect.target": sample.get("target"),
        "inspect.epoch": sample.get("epoch"),
        **{f"inspect.metadata.{name}": value for name, value in (sample.get("metadata") or {}).items()},
    }
    end = max(end, start + 1000) if events else start + round((sample.get("total_time") or 0) * 1e9)
    yield new_span((trace_id, root_id, None), scope["agent_id"], (start, end), root, error=_error(sample))
    for scorer, score in (sample.get("scores") or {}).items():
        values = score["value"] if isinstance(score["value"], dict) else {None: score["value"]}
        for part, value in values.items():
            if (value := _score_value(value)) is not None:
                name = scorer if part is None else f"{scorer}.{part}"
                yield score_span(
                    key, end, name, value, {attr.SCORE_TRACE_ID: trace_id}, score.get("explanation")
                )


def _solver_events(sample: Record) -> Iterator[Record]:
    """What a model-graded scorer asks is not the agent's work."""
    events = sample.get("events") or at(sample, "transcript", "events") or ()
    scoring: set[str] = set()
    for event in events:
        if event.get("type") in ("scorers", "scorer") or event.get("parent_id") in scoring:
            if event["event"] == "step":  # older logs have no spans, and score last
                return
            scoring.add(event.get("id") or "")
        elif event.get("span_id") not in scoring:
            yield event


def _model_attributes(event: Record, attachments: Record) -> Record:
    provider, _, model = str(event.get("model")).partition("/")
    usage = read_usage(at(event, "output", "usage"))
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model or provider,
        "gen_ai.output.messages": _resolved(
            [choice["message"] for choice in at(event, "output", "choices") or ()], attachments
        ),
        "gen_ai.usage.input_tokens": usage and usage.input_tokens,
        "gen_ai.usage.output_tokens": usage and usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage and usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage and usage.cache_write_tokens,
        "gen_ai.usage.cost": at(event, "output", "usage", "total_cost"),
    }


def _error(holder: Record) -> str | None:
    error = holder.get("error")
    return str(error.get("message") if isinstance(error, dict) else error) if error else None


def _score_value(value: Any) -> float | str | None:
    """A number where inspect-ai would read one. NaN is its mark for a sample that was not scored."""
    if isinstance(value, str):
        number = _VALUES.get(value, _WORDS.get(value.lower(), decoded(value)))
        return float(number) if isinstance(number, int | float) else None if value == "NaN" else value
    return float(value) if isinstance(value, int | float) else None


def _resolved(value: Any, attachments: Record) -> Any:
    """Long texts are stored once, and referred to by a hash."""
    if isinstance(value, str):
        found = _ATTACHMENT.fullmatch(value)
        return attachments.get(found[1], value) if found else value
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return [_resolved(item, attachments) for item in value] if isinstance(value, list) else value
