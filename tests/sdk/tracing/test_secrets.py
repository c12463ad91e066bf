"""What the mask for secrets catches, in a corpus made for this test, and what it alters of ordinary text."""

import collections
import dataclasses
import functools
import gzip
import json
import random
import types
import urllib.parse

import attrs
import httpx2
import pandas as pd
import pydantic
import pytest

import spantrial as st
from tests.support.tracing import spans, spooled_bytes, traces

pytestmark = pytest.mark.usefixtures("tracing")

S = "Zq7x9Lk2mV4pR8tW1yB6"  # stands for any secret
LONG = S + "c3D5f7G9h1J3k5M7n9P0"


@dataclasses.dataclass
class Deps:
    signing: str = dataclasses.field(repr=False)


@attrs.define
class Account:
    unlock: str = attrs.field(repr=False)


class Login(pydantic.BaseModel):
    phrase: str = pydantic.Field(repr=False)


class Client:
    def __repr__(self):
        return f"Client(host='db', password='{S} with spaces')"


NAMES = [
    "password",
    "passwd",
    "pwd",
    "pass",
    "db_pass",
    "PGPASSWORD",
    "dbPassword",
    "new_password",
    "password2",
    "password_hash",
    "passphrase",
    "passcode",
    "secret",
    "client_secret",
    "clientSecret",
    "SECRET_KEY",
    "secret_key_base",
    "aws_secret_access_key",
    "SecretAccessKey",
    "api_key",
    "apikey",
    "X-API-Key",
    "api_key_prod",
    "OPENAI_API_KEY",
    "MISTRAL_KEY",
    "openai_key",
    "key",
    "private_key",
    "signing_key",
    "encryption_key",
    "Ocp-Apim-Subscription-Key",
    "x-functions-key",
    "AccountKey",
    "access_token",
    "refreshToken",
    "id_token",
    "token",
    "github_token",
    "X-Auth-Token",
    "PRIVATE-TOKEN",
    "X-Amz-Security-Token",
    "csrftoken",
    "jwt",
    "auth",
    "basic_auth",
    "Authorization",
    "Proxy-Authorization",
    "auth_header",
    "cookie",
    "cookies",
    "Set-Cookie",
    "credentials",
    "creds",
    "otp",
    "totp_secret",
    "recovery_codes",
    "seed_phrase",
    "sessionid",
    "appid",
    "APPID",
    "app_id",
    "hash_key",
    "SPANTRIAL_HASH_KEY",
    "github_pat",
]
VALUES = [
    *({name: S} for name in NAMES),
    *({"password": value} for value in ([S], {"value": S}, S.encode(), (1, S), {S}, f"two {S} words")),
    {"auth": ("bob", S)},
    {"cookies": {"id": S}},
    {"tokens": [S, LONG]},
    {"a": [{"b": {"api_key": S}}]},
    {"headers": [("Cookie", f"id={S}"), ("X-Api-Key", S)]},
    {"headers": [(b"authorization", S.encode())]},
    {"headers": httpx2.Headers({"x-api-key": S})},
    {"env": [{"name": "DB_PASSWORD", "value": S}]},
    {"env": [{"value": S, "name": "DB_PASSWORD"}]},
    {"command": ["psql", "--password", S, "shop"]},
    {"body": json.dumps({"inner": json.dumps({"password": S})})},
    {"options": types.SimpleNamespace(api_key=S)},
    {"login": collections.namedtuple("Login", "user password")("bob", S)},
    *({"it": each} for each in (Deps(S), Account(S), Login(phrase=S), pydantic.SecretStr(S), Client())),
    {"url": urllib.parse.urlparse(f"postgres://app:{S}@db/shop")},
    *({"it": jar} for jar in (httpx2.Cookies({"id": S}), httpx2.Cookies({"id": S}).jar)),
    {"row": pd.Series({"user": "bob", "password": S})},
    {"command": ["curl", "-u", f"bob:{S}"]},
    {"hash_key": f"a long {S} secret"},
    {"rows": [("id", "password", "plan"), (1, "x", "pro"), (2, S, "pro")]},
    {"rows": [["user", "password"], ["bob", S]]},
    {"columns": ["password", "seats"], "rows": [[S, 3]]},
    {"selector": "input[name=password]", "text": S},
    {"url": pydantic.AnyUrl(f"postgres://app:{S}@db/shop")},
]
TEXTS = [
    *(f"{name}={S}" for name in NAMES),
    *(f"Sent {{'{name}': '{S}'}} at noon" for name in NAMES),
    f"GET / HTTP/1.1\r\nCookie: theme=dark; id={S}\r\nHost: a",
    f"Set-Cookie: id={S}; Path=/",
    f"Authorization: Basic {S}==",
    f'Authorization: Digest username="bob", response="{S}"',
    f"X-Api-Key: {S}",
    f"host=db user=app password=horse-{S.lower()}-battery sslmode=require",
    f"Server=db;User Id=sa;Password={S};Encrypt=true",
    f"Driver={{SQL}};Uid=sa;Pwd={{a;{S}}};",
    f"DefaultEndpointsProtocol=https;AccountName=a;AccountKey={LONG}+/==;EndpointSuffix=x",
    f"jdbc:mysql://db/shop?user=app&password={S}&ssl=true",
    f"redis://:{S}@cache:6379",
    f"mongodb+srv://app:p@{S}@cluster/shop",
    f"app:{S}@tcp(db:3306)/shop",
    f"git clone https://{LONG}@example.com/repo",
    f"https://example.com/v1?key={S}&q=1",
    f"https://example.com/blob?sv=2024&sig={S}%3D",
    f"https://example.com/a?X-Amz-Signature={S}",
    f"https://hooks.slack.com/services/T0000/B0000/{S}abcd",
    f"export STRIPE_KEY='{S}'",
    f"db:\n  password: {S}\n  port: 5432",
    f'password = "{S} and more"',
    f'os.environ["API_KEY"] = "{S}"',
    f"requests.get(url, auth=('bob', '{S}'))",
    f"headers=[('X-Api-Key', '{S}')]",
    f"<password>{S}</password>",
    f"curl -u bob:{S} https://example.com",
    f'curl -H "Authorization: Bearer {S}" https://example.com',
    f"deploy --token {S} --force",
    f"deploy --api-key={S}",
    f"mysql -u root -p{S} shop",
    f"My password is {S}, can you log in?",
    f"Password: {S}",
    f"**Password:** {S}",
    f"Here is the API key: {S}",
    f"my api key is {S}",
    f"ALTER USER app WITH PASSWORD '{S}';",
    f"CREATE USER bob IDENTIFIED BY '{S}';",
    f"jdbc:oracle:thin:bob/{S}@db:1521/shop",
    f"redis-cli -a {S} ping",
    f"ENV OPENAI_API_KEY {S}",
    f"aws configure set aws_secret_access_key {S}",
    f"machine example.com\n  login bob\n  password {S}",
    f"The password for admin is {S}",
    f"s3://bob:ab/{S}@bucket/data",
    f"docker login -u bob -p {S}",
    f"https://example.com/in?next=%2F%3Faccess_token%3D{S}",
    f"password\n  String is too long [type=string_too_long, input_value='{S}', input_type=str]",
    f'api_key: str = "{S}"',
    f"password: |\n  {S}\n",
    f"`password`: `{S}`",
    f"- name: DB_PASSWORD\n  value: {S}",
    f'<add key="ApiKey" value="{S}"/>',
    f"Incorrect API key provided: {S}.",
    f"Invalid token '{S}'",
    f'{{"user": "bob", "password": "{S}',
    f'cut JSON {{"password": "{S}", "a": ',
    f'escaped {{\\"password\\": \\"{S}\\"}}',
    f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{LONG}\n-----END RSA PRIVATE KEY-----",
    f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{S}",
    f"user,password\nann,x\nbob,{S}",
    f"\ufeffpassword,user\r\n{S},bob\r\n",
    f'"Full name","API Key",note\n"Lee, Ann","a,""{S}","two\nlines"\nBob,{S},',
    f"id;user;passwd;plan\n1;bob;{S};pro\n2;ann;{S}",
    f"user\taccess_token\tplan\nbob\t{S}\tpro",
    f"user, password\nbob, {S}",
    f"The file has: user,password,plan\nbob,{S},pro\n\nThat is all.",
    f"| User | **Password** |\n|:--|---|\n| bob | {S} |",
    f" id | password_hash\n----+------\n  1 | {S}\n(1 row)",
    f"+----+--------+\n| id | secret |\n+----+--------+\n|  1 | {S} |\n+----+--------+",
    f"https://api.example.com/weather?q=Oslo&appid={S.lower()}&units=metric",
    f"git clone https://{S[4:]}@example.com/repo",
    f"https://{S[4:]}:x-oauth-basic@example.com/repo",
    f"nats://{S[4:].lower()}@queue:4222",
    f"SG.{S}ab.{LONG}",
    *(
        f"Use {prefix}{LONG} now"
        for prefix in [
            "sk-",
            "sk-proj-",
            "sk-ant-api03-",
            "sk-or-v1-",
            "sk_live_",
            "whsec_",
            "ghp_",
            "github_pat_",
            "glpat-",
            "hf_",
            "gsk_",
            "xai-",
            "pplx-",
            "xoxb-12-",
            "AIza",
            "ya29.",
            "npm_",
            "r8_",
            "tvly-",
            "nvapi-",
            "lsv2_pt_",
            "shpat_",
        ]
    ),
]
UUID = "3f2b8c1e-9a4d-4e7b-b6c5-0d1e2f3a4b5c"
ORDINARY = [
    "Prior authorization: PA-2024-00123\nauthorization: PA-2024-00123\nAuthorization: 7A1B2C",
    f"key: {UUID}\nkey={UUID} https://store.example/app?appid=284882215",
    "ssh://git@example.com https://ann.lee1985@example.com postgres://k8sadmin@db sftp://ec2-user@host",
    "Enter your name, password\nThen, press OK\nimport os, secrets\nimport json, re",
    "from auth import (\n    AccessToken,\n    Password,\n    Session2,\n)\nf(\n    secret,\n    user,\n)",
    "test,pass,cookies,key\nlogin,yes,12,PROJ-1234\nlogout,failed,3,PROJ-1235",
    "| Field | Meaning |\n|---|---|\n| password | Your login |\n| user | Your name |",
    {"authorization": "PA-2024-00123", "auth": "A12345678", "credential": "RN-556677"},
    {"key": UUID, "keys": [f"user:{UUID}"], "order_key": UUID, "app_id": UUID, "APP_ID": "shop"},
    [{"hash_key": key} for key in ("user_id", "pk", "USER#42", UUID)],
    [["token", "count"], ["the", 12]],
    "Use this link to reset your password: https://shop.example/account/reset2",
    "See sk-learn-pipeline-tutorial-part-two and sk-learn-tutorial-2024-edition.",
    "Your password is incorrect. The password is case-sensitive, and the secret is patience.",
    "Password: required\nNew password: 8 characters or more",
    "Forgot your password? Enter the password: then press OK.",
    "To change your password: Settings > Security",
    "The key: stay calm. Key: C major. The secret: butter. Token: hello",
    "Boarding pass: 12A. Pin: 17. Promo code: SAVE2024NOW. Answer: 42000000",
    "Chocolate cookie: 2 dollars. Prior authorization: approved",
    "client = OpenAI(api_key=os.environ['OPENAI_API_KEY'], password=password, token=self.token)",
    "export API_KEY=$API_KEY; PASSWORD=${DB_PASSWORD}; api_key=<your key>; api_key=YOUR_API_KEY",
    "def login(user: str, password: str, token: Optional[str] = None): return sorted(rows, key=len)",
    "max_tokens=12345678, next_page_token=abcd12345678, cache_key=0123456789abcdef0123",
    "Unexpected token '<'. Missing key 'user_id'. The password 'reset' link. No password provided: try again",
    "See https://example.com:8443/users/bob@example.com. The password for Wi-Fi is printed. ENV API_KEY $KEY",
    "You must pass 'top_k=5'. The secret 'prod_db' was not found.",
    "Write to ann@example.com or see https://example.com:8080/@ann",
    {"order": 7, "authorization": "declined", "cookies": 12, "key": "PROJ-1234", "pass": True},
    {
        "authorization": {"status": "approved", "amount": 5},
        "boarding_pass": "HAT170-12A",
        "pin_code": "560001",
    },
    {
        "max_tokens": 5,
        "tokens": ["a", "b"],
        "total_tokens": 123456789,
        "has_password": "yes",
        "password": None,
    },
    {
        "key": "reports/2026/summary.pdf",
        "idempotency_key": "0123456789abcdef0123",
        "session_id": "a1b2c3d4e5",
    },
    {"properties": {"password": {"type": "string"}}, "required": ["password", "username"]},
    {"author": "Ann", "keywords": "a1b2c3d4e5f6g7h8i9", "compass": "north", "monkey": "a1b2c3d4e5f6g7h8i9"},
]


def recorded(values):
    for value in values:
        st.tool(lambda value=value: value)()
    return [span["output"] for span in spans()]


def test_every_secret_of_the_corpus_is_masked():
    corpus = [*VALUES, *TEXTS, *({"note": text} for text in TEXTS)]
    leaks = [output for output in recorded(corpus) if S[4:].lower() in output.lower()]
    assert len(corpus) > 400 and leaks == []


def test_secrets_that_are_words_or_numbers():
    values = [{"password": 90909090}, {"pin": 9090}, {"cvv": "909"}, "password: swordfish", "My PIN is 9090."]
    values += ["user,password\nbob,swordfish", "card,pin\n1,0909", {"hash_key": "a long random secret"}]
    values += [
        {"exa_key": UUID},
        f"https://example.com/v1?key={UUID}",
        "https://x.example/?appid=7K2Q9X-4T8WJ3HVRA",
    ]
    values += [f"https://{user}@example.com" for user in ("a1b2c3d4", "tok_abc123", "xKqPzrTw", "swordfish:")]
    assert [output for output in recorded(values) if "[secret]" not in output] == []


def test_ordinary_text_and_data_are_left_alone():
    outputs = recorded(ORDINARY)
    assert [json.loads(output) if output[0] in "[{" else output for output in outputs] == ORDINARY


def test_only_the_secret_column_of_a_table_is_masked():
    table = 'user,password,note\nann,{},"a, b"\nbob,"{}",\n\nTotal,2,rows'
    assert recorded([table.format("swordfish", "x,y")]) == [table.format("[secret]", "[secret]")]


def test_the_prefilter_rules_out_nothing_that_the_mask_would_change(monkeypatch):
    chance, texts = random.Random(0), [*TEXTS, *(text for text in ORDINARY if type(text) is str)]
    for text in texts * 3:
        at = chance.randrange(len(text))
        changed = (
            text[:at]
            + chance.choice([*" \n\t\"'\\,:=_-é1s", "", "\ud83d"])
            + text[at + chance.randrange(2) :]
        )
        texts.append(chance.choice([str, str, str.upper, str.lower])(changed))
    with_it = recorded([*texts, *([text] for text in texts)])
    for module in "spantrial_collector.ingest.secrets.masks", "spantrial.tracing.capture.privacy":
        monkeypatch.setattr(f"{module}.may_hold_secret", lambda text: True)
    without_it = recorded([*texts, *([text] for text in texts)])[len(with_it) :]
    assert [pair for pair in zip(with_it, without_it, strict=True) if pair[0] != pair[1]] == []


def test_a_secret_argument_is_no_input_and_is_not_repeated(data_dir):
    @st.tool
    def get_api_key(service):
        return LONG[20:]

    @st.tool
    def unlock(user_id, password):
        raise PermissionError(f"{password} is wrong")

    @st.agent
    def agent(question):
        st.tool(lambda password: None)("swordfish")
        with st.span("block", input={"secret": {"text": "swordfish"}}, attributes={"db.password": 90909090}):
            st.tool(lambda url: url)(f"https://example.com/{get_api_key('maps')}")
        unlock("u1", S)

    with pytest.raises(PermissionError):
        agent("hi")
    written = spooled_bytes(data_dir)
    assert [each for each in (S, LONG[20:], "swordfish") if each.encode() in written] == []
    assert "90909090" not in str(spans()) and traces()[0]["input"] == "hi"


@pytest.mark.parametrize(
    "argument",
    [f"postgres://app:{S}@db/shop", {"Authorization": f"Bearer {S}"}, json.dumps({"password": S})],
)
def test_a_secret_inside_an_argument_is_not_repeated(argument):
    @st.tool
    def connect(to):
        raise PermissionError(f"{S} was refused")

    with pytest.raises(PermissionError):
        connect(argument)
    assert S not in str(spans()) and "was refused" in str(spans())


def test_a_secret_whose_place_another_decorator_shifts():
    def with_database(function):
        return functools.wraps(function)(lambda *args: function("database", *args))

    @st.tool
    @with_database
    def log_in(database, user, password):
        return user

    assert log_in("bob", S) == "bob"
    assert S not in str(spans()) and "bob" in spans()[0]["input"]


def test_a_tool_that_reads_a_secret_variable():
    getenv = st.tool(lambda name: S)
    getenv("DB_PASSWORD"), getenv("BUILD_ID")
    assert [span["output"] for span in spans()] == ["[secret]", S]


def test_few_texts_of_real_conversations_are_altered(shared_data):
    def lines(name):
        return map(json.loads, gzip.decompress((shared_data / name).read_bytes()).splitlines())

    texts = [request["text"] for request in lines("requests/banking.jsonl.gz")]
    for conversation in lines("tau-bench/airline_conversations.jsonl.gz"):
        for message in conversation["messages"]:
            calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
            texts += filter(None, [message.get("content"), *calls])
    altered = [output for text, output in zip(texts, recorded(texts), strict=True) if text != output]
    print(len(altered), "of", len(texts), altered)
    assert len(texts) > 15_000 and len(altered) < 0.0005 * len(texts)
