import dataclasses
import datetime
import decimal
import json
import tracemalloc
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as some

import spantrial as st
from spantrial.tracing.capture.values import cut, to_json
from tests.support.tracing import rows, run_app, spans, traces

TEXT = some.text(some.characters(exclude_categories=()), max_size=80)
DATA = some.recursive(
    some.none() | some.integers() | some.floats() | TEXT | some.binary(),
    lambda inner: (
        some.lists(inner, max_size=20) | some.dictionaries(some.text(max_size=5) | some.integers(), inner)
    ),
    max_leaves=25,
)


class Hostile:
    def __repr__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise RuntimeError


class HostileError(Exception):
    def __str__(self):
        raise RuntimeError


@dataclasses.dataclass
class Node:
    next: object = None


def test_awkward_values_lose_neither_the_span_nor_its_batch(tracing):
    cycle, node = ["start"], Node()
    cycle.append(cycle)
    node.next = node
    awkward = {
        "half \ud83d pair": "half � pair",
        "nul \0": "nul \0",
        b"bytes \xff": '"bytes �"',
        Hostile(): '"<Hostile>"',
        2**70: str(2**70),
        decimal.Decimal("1.50"): '"1.50"',
    }
    pairs = [
        *awkward.items(),
        (cycle, '["start","<cycle>"]'),
        (node, '{"next":"<cycle>"}'),
        ({(1, 2): {3}, 4: datetime.date(2026, 1, 2)}, '{"[1,2]":[3],"4":"2026-01-02"}'),
        (np.arange(2), "[0,1]"),
    ]
    for value, _ in pairs:
        assert st.tool(name="echo \ud83d\0")(lambda value: value)(value) is value
    with pytest.raises(HostileError), st.span("\udc00", attributes={"big": 2**70, "\ud83d": [Hostile()]}):
        raise HostileError
    assert [span["output"] for span in spans()] == [*(text for _, text in pairs), None]
    assert spans()[-1]["status"] == "error"


def test_a_huge_result_is_cut_and_marked_and_still_json(tracing):
    documents = [{"id": number, "text": f'page "{number}" é\n' * 80_000} for number in range(20)]
    st.retriever(lambda query: documents)("all")
    (span,) = spans()
    kept = json.loads(span["output"])
    assert 500_000 < len(span["output"]) <= 1_000_000
    assert [document["id"] for document in kept] == list(range(20)) and kept[0]["text"].endswith("[cut]")
    assert json.loads(span["attributes"])["spantrial.truncated"] is True


def test_large_spans_are_batched_by_size(sink):
    st.init(endpoint=sink.url)
    for _ in range(80):
        st.tool(lambda: "word " * 600_000)()
    assert st.flush(timeout=60).ok
    assert len(sink.spans) == 80 and max(sink.sizes) < 4 << 20


def test_a_span_with_many_large_attributes_still_fits_a_request(sink):
    st.init(endpoint=sink.url)
    with st.span("wide", attributes={f"page.{number}": "word " * 100_000 for number in range(30)}):
        pass
    assert st.flush().ok and sink.sizes[0] < 9 << 20 and len(sink.values("page.29")) == 1


def test_a_chat_of_80_turns_keeps_everything(tracing):
    @st.agent
    def chat(messages):
        flat = {
            f"llm.input_messages.{n}.message.{k}": v for n, m in enumerate(messages) for k, v in m.items()
        }
        with st.span("model", kind="llm", input=messages, attributes=flat) as call:
            call.set_usage(10, 2)
        return f"answer {len(messages) // 2}"

    history = []
    with st.conversation("long"):
        for turn in range(80):
            history.append({"role": "user", "content": f"question {turn}"})
            history.append({"role": "assistant", "content": chat(history)})
    last = traces()[-1]
    assert (last["input"], last["output"], last["agent_version"]) == ("question 79", "answer 79", "v1")
    assert rows("select session_id, turns, input_tokens from sessions") == [
        {"session_id": "long", "turns": 80, "input_tokens": 800}
    ]


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(DATA, some.integers(100, 2000))
def test_any_value_becomes_json_within_any_limit(value, limit):
    text = cut(to_json([value, "word " * 100]), limit)
    json.loads(text.encode())
    assert len(text) <= limit


def test_awkward_values_do_not_hurt_the_app():
    """In a process of its own, which a crash in native code would end."""
    app = run_app((Path(__file__).parent / "awkward_values.py").read_text())
    stored = rows("select output from spans where kind = 'tool' or name = 'block'")
    assert not app.stderr and len(stored) == int(app.stdout)
    for span in stored:
        assert json.loads(span["output"]) and len(span["output"]) <= 1_000_000


class Index:
    def __init__(self, rows):
        self.rows = rows

    def __repr__(self):
        return f"Index({self.rows})"


class Page(pydantic.BaseModel):
    lines: list[str]


LARGE = {
    "array": lambda: np.zeros((10_000, 1536), "float32"),
    "table": lambda: pd.DataFrame(np.zeros((500_000, 10))),
    "list": lambda: [0.5] * 10_000_000,
    "nested": lambda: [[[1] * 1000] * 1000] * 1000,
    "dict": lambda: dict.fromkeys(range(1_000_000), "text" * 50),
    "bytes": lambda: bytes(200_000_000),
    "text": lambda: ["x" * 100_000_000],
    "model": lambda: Page.model_construct(lines=["line"] * 10_000_000),
    "repr": lambda: Index([0.5] * 10_000_000),
}


@pytest.mark.parametrize("make", LARGE.values(), ids=LARGE)
def test_the_work_on_a_large_value_is_bounded_by_what_is_kept(make, tracing):
    look_up, value = st.tool(lambda index, query: None), make()
    look_up(None, "first")
    tracemalloc.start()
    look_up(value, "needle")
    st.flush()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    span = spans()[1]
    most = 110 if type(value) is bytes else 40  # MB; in JSON, each zero byte takes six
    assert peak < most << 20 and span["input"] == "needle"
    assert json.loads(span["attributes"])["spantrial.truncated"] is True


def test_a_long_chat_keeps_its_first_and_last_messages(tracing):
    chat = [{"role": "user", "content": f"message {number}"} for number in range(100_000)]
    st.agent(lambda messages: None)(chat)
    assert traces()[0]["input"] == "message 99999" and "message 0" in spans()[0]["attributes"]


def test_with_content_off_no_value_is_read():
    reads = []

    class Watched(Exception):
        __repr__ = __str__ = lambda self: reads.append(self) or "watched"

    st.init(capture_content=False)
    list(st.agent(lambda question: (chunk for chunk in [st.tool(lambda value: value)(question)]))(Watched()))
    with pytest.raises(Watched), st.span("block", input=Watched(), attributes={"a": Watched()}) as block:
        block.set_output(Watched())
        block.add_event("event", {"a": Watched()})
        raise Watched
    assert len(spans()) == 3 and not reads


def test_fields_are_read_without_running_the_apps_code(tracing):
    @attrs.define
    class Parcel:
        weight: int
        label: str = attrs.field(init=False)

    class Order(pydantic.BaseModel, extra="allow"):
        card: str
        parcel: object
        internal: str = pydantic.Field("x", exclude=True)

        @pydantic.computed_field
        def total(self) -> int:
            raise AssertionError

        @pydantic.field_serializer("card")
        def last_digits(self, card):
            return card[-4:]

    class Query:
        def __aiter__(self): ...

        def __repr__(self):
            return "rows from a database"

    unread, table = iter([1]), pd.DataFrame({"name": ["ann"], "password": ["hunter2"]})
    st.tool(lambda: [Order(card="12345678", parcel=Parcel(2), gift=True), Query(), unread, table])()
    assert list(unread) == [1]
    assert json.loads(spans()[0]["output"]) == [
        {"card": "5678", "parcel": {"weight": 2}, "gift": True},
        "<Query object>",
        "<list_iterator object>",
        [{"name": "ann", "password": "[secret]"}],
    ]


def test_recording_an_orm_row_or_what_holds_one_runs_no_query():
    run_app("""
        import types
        import django, django.conf
        import spantrial as st

        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        apps = ["django.contrib.contenttypes", "django.contrib.auth"]
        django.conf.settings.configure(DATABASES={"default": database}, INSTALLED_APPS=apps, DEBUG=True)
        django.setup()
        from django.contrib.auth.models import ContentType, Permission
        from django.db import connection

        with connection.schema_editor() as editor:
            editor.create_model(ContentType)
            editor.create_model(Permission)
        Permission.objects.create(name="read", content_type=ContentType.objects.create())
        row, every = Permission.objects.only("id").get(), Permission.objects.all()
        before = len(connection.queries)
        st.init(agent_name="shop")
        unsaved = Permission(content_type_id=1)
        for value in (row, unsaved, every, types.SimpleNamespace(row=row), ValueError(every)):
            st.tool(lambda value: value)(value)
        assert connection.queries[before:] == []
    """)
    assert json.loads(spans()[0]["output"]) == "<Permission pk=1>"
