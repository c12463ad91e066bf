import hashlib
import json

import openai
import pytest
from starlette.requests import Request

import spantrial as st
from spantrial_collector.ingest.personal import mask_personal
from spantrial_collector.ingest.secrets.masks import mask_secrets
from tests.support.fake_models import Reply
from tests.support.tracing import rows, spans, spooled_bytes, traces

KEY = "sk-proj-" + "a1B2" * 10


@st.tool
def look_up(**details):
    raise LookupError(f"no such customer: {details}")


@st.agent
def agent(question):
    with pytest.raises(LookupError):
        look_up(note=f"first line\n{question}")
    with st.span("step", attributes={"note": question, "notes": [question]}) as step:
        step.add_event("seen", {"text": question})
    chat = [{"role": "user", "content": f"Customer:\n{question}"}]
    return openai.OpenAI().chat.completions.create(model="gpt-4o", messages=chat).choices[0].message.content


@pytest.mark.parametrize(
    ("options", "private"),
    [
        ({}, KEY),
        ({"mask_pii": True}, "zoe@example.com"),
        ({"mask_pii": True}, "4111 1111 1111 1111"),
        ({"mask": lambda text: text.replace("Zoë Quill", "[name]")}, "Zoë Quill"),
        ({"capture_content": False}, "anything at all"),
        ({"mask": lambda text: 1 / 0}, "anything at all"),
        ({"mask": lambda text: None}, "anything at all"),
    ],
)
def test_private_text_is_gone_before_anything_is_written(options, private, models, data_dir, caplog):
    st.init(agent_name="support", agent_version="v1", **options)
    models.script.append(Reply(f"Noted {private}"))
    with st.case("k"), st.conversation("c"):
        assert agent(f"I am {private}, hello") == f"Noted {private}"
    assert private[-5:].encode() not in spooled_bytes(data_dir) and private not in caplog.text
    (trace,) = traces()
    assert (trace["span_count"], trace["tools"], trace["input_tokens"]) == (4, ["look_up"], 21)
    assert (trace["case_id"], trace["session_id"], trace["model"]) == ("k", "c", "gpt-4o")
    if private == "anything at all":
        assert trace["input"] is None and spans()[1]["status"] == "error"
    else:
        assert trace["input"].endswith("], hello") and "Noted [" in spans()[-1]["output"]


def test_secrets_are_known_by_the_name_of_their_field(data_dir):
    st.init(spec=st.DecisionSpec(extra={"api_key": "opensesame"}))
    st.tool(lambda **_: {"headers": {"Authorization": "opensesame"}})(db_password="opensesame", max_tokens=5)
    assert b"opensesame" not in spooled_bytes(data_dir)
    assert json.loads(spans()[0]["input"]) == {"db_password": "[secret]", "max_tokens": 5}


def test_a_token_is_masked_if_it_looks_like_a_credential():
    st.init()
    kept = {"token": "Hello", "page_token": "wxyz12345678"}
    st.tool(lambda **_: None)(x_token="abcd12345678", **kept)
    assert json.loads(spans()[0]["input"]) == {"x_token": "[secret]", **kept}


def test_a_web_request_passed_to_an_agent_gives_away_no_headers(data_dir):
    st.init()
    request = Request({"type": "http", "headers": [(b"cookie", b"id=opensesame")]})
    st.agent(lambda request, headers: None)(request, request.headers)
    assert b"opensesame" not in spooled_bytes(data_dir) and len(spans()) == 1


def test_a_cut_leaves_no_half_of_a_secret(data_dir):
    st.init(mask_pii=True)
    for shift in (14, 21):
        for private in (KEY, "4111 1111 1111 1111", "zoe.quill.the.third@example.com"):
            st.tool(lambda text: None)("\n" * (1_000_000 - shift) + private + " more" * 10)
    written = spooled_bytes(data_dir)
    assert not [part for part in (b"a1B2", b"4111", b"zoe.") if part in written]


def test_masked_ids_stay_apart(data_dir):
    st.init(mask_pii=True, hash_key="k")
    for user in ("ann@example.com", "bob@example.com", "ann@example.com"):
        with st.conversation(user, user_id=user), st.span("turn", kind="agent"):
            pass
    assert b"example.com" not in spooled_bytes(data_dir)
    assert sorted(row["turns"] for row in rows("select turns from sessions")) == [1, 2]


@pytest.mark.parametrize(("hash_key", "cases"), [("shared key", 2), (None, 4)])
def test_without_content_cases_pair_only_by_a_keyed_hash(hash_key, cases, data_dir):
    for version in ("v1", "v2"):
        st.init(agent_version=version, capture_content=False, hash_key=hash_key)
        for question in ("yes", "no"):
            st.agent(lambda question: "ok")(question)
    assert hashlib.sha256(b"yes").hexdigest().encode() not in spooled_bytes(data_dir)
    assert len({trace["case_id"] for trace in traces()}) == cases


def test_a_hook_that_calls_traced_code_does_not_feed_itself():
    st.init(mask=st.tool(lambda text: text.upper()))
    st.agent(lambda question: "ok")("hi")
    assert [(span["input"], span["output"]) for span in spans()] == [("HI", "OK")]


@pytest.mark.parametrize(
    "private",
    [
        "sk-ant-api03-" + "x" * 40,
        "AKIA" + "ABCDEFGH23456789",
        "AIza" + "b" * 35,
        "ghp_" + "c" * 36,
        "Bearer abc123.def456",
        "Authorization: Basic dXNlcjpwYXNz",
        "api_key=0123456789abcdef",
        "Client(api_key='opensesame')",
        '{"password": "hunter"}',
        "password: P@ssw0rd!x",
        "https://example.com/?token=abcd1234",
        "'password': 'tr0ub4dor'",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
        "postgres://app:swordfish",
        "o'neil+tag@mail.example.co.uk",
        "zoë@exämple.de",
        "+44 20 7946 0958",
        "(415) 555-0132",
        "415.555.0132",
        "020 7946 0958",
        "4111-1111-1111-1111",
        "3782 822463 10005",
        "GB82 WEST 1234 5698 7654 32",
        "078-05-1120",
    ],
)
def test_built_in_masks_find(private):
    text = f"Use {private}@db, please" if "://" in private else f"Use {private}. Thanks"
    masked = mask_personal(mask_secrets(text))
    assert private[-5:] not in masked and masked.startswith("Use ") and masked.endswith(text[-6:])


@pytest.mark.parametrize(
    "text",
    [
        "the bearer of bad news; a risk-assessment-framework-document; password: required",
        "2026-01-02 10:30:00, 01-02-2026 10:30, version 1.2.3, $1,234.56, 3.14159265358979",
        "order 4111111111111112 at 1767225600 from 192.168.100.200, flight HAT170",
        "next_page_token=abcd1234, token: hello, password=password, max_tokens=12345678",
        "550e8400-e29b-41d4-a716-446655440000",
    ],
)
def test_built_in_masks_leave(text):
    assert mask_personal(mask_secrets(text)) == text
