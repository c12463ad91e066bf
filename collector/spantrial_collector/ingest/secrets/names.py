"""What marks a secret: a vendor's prefix, or a name and the sort of value under it."""

import enum
import functools
import re
from typing import Any


class Announces(enum.Enum):
    SECRET = enum.auto()  # `password`: any value is one
    LOGIN = enum.auto()  # `auth`, `cookie`: any value but a status or a sentence
    TOKEN = enum.auto()  # also a word of a text, so the value must look like a credential
    KEY = enum.auto()  # also a place in a table, so the value must look random
    HASH_KEY = enum.auto()  # also DynamoDB's word for a partition key, and for that column's name
    PIN = enum.auto()


_VENDORS_KEYS = (
    r"[sr]k_(?:live|test)_\w{16,}|github_pat_\w{20,}|lsv2_\w{20,}|pcsk_\w{30,}|do[po]_v1_\w{40,}"
    r"|(?:gsk|hf|gh[pousr]|npm|r8|whsec|shp(?:at|ss|ca)|sbp|ntn|sk|fw|lin_api)_[A-Za-z0-9]{20,}"
    r"|(?:xai|pplx|tvly(?:-dev|-prod)?|csk)-[A-Za-z0-9]{20,}|(?:glpat-|nvapi-|GOCSPX-|pypi-AgE)[\w-]{20,}"
    r"|(?:xox[abeprs]|xapp)-[\w-]{11,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|dapi[0-9a-f]{32}"
    r"|(?:ya29|hvs)\.[\w.-]{20,}"
)
KNOWN_KEY = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:"
    # One part of a key is long, or mixes letters and digits; `sk-learn-pipeline-tutorial` has no such part.
    r"sk-(?=[\w-]{0,40}?(?:[A-Za-z0-9]{16}|[A-Za-z]\d+[A-Za-z]|\d[A-Za-z]+\d))[\w-]{16,}"
    rf"|{_VENDORS_KEYS}|SG\.[\w-]{{20,}}+\.[\w-]{{20,}}|AA[E-H][\w-]{{32}}(?![\w-])"
    r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
    re.ASCII,
)
# For the prefilter: it finds all of those, without look-around.
KEY_SIGN = (
    r"(?:^|[^A-Za-z0-9]|\\[nrt])"
    rf"(?-u:{_VENDORS_KEYS}|sk-[\w-]{{16}}|SG\.[\w-]{{20}}|AA[E-H][\w-]{{32}}(?:(?u:[^A-Za-z0-9_-])|$)|eyJ[\w-]+\.)"
)
# Every name below ends in one of these words, which is how text is searched for them.
LAST_WORDS = (
    *("password", "passwd", "passphrase", "passcode", "pass", "pwd", "pw", "secret", "key", "token", "jwt"),
    *(
        "credential",
        "cred",
        "auth",
        "authorization",
        "cookie",
        "pin",
        "otp",
        "cvv",
        "cvc",
        "sig",
        "signature",
    ),
    *("sessionid", "sessid", "mnemonic", "phrase", "code", "bearer", "answer", "appid", "app_id", "pat"),
)
# After those, these change nothing: `password_hash`, `api_key_prod`.
SUFFIXES = (
    *(
        "value",
        "string",
        "str",
        "text",
        "plain",
        "plaintext",
        "raw",
        "b64",
        "base64",
        "hex",
        "hash",
        "header",
    ),
    *("pem", "json", "confirm", "confirmation", "again", "new", "old", "prod", "dev", "test", "base", "jar"),
)
NAME_END = rf"(?:{'|'.join(LAST_WORDS)})s?(?:[_-]?(?:{'|'.join(SUFFIXES)}|\d{{1,2}})){{0,2}}"
_KEY_KINDS = (
    "api|access|secret|private|priv|signing|encryption|decryption|master|subscription|account|licen[sc]e|client"
    "|auth|app|application|ssh|service|role|session|hmac|admin|functions|webhook|shared|consumer|aes|fernet"
)
_TOKEN_KINDS = "access|refresh|auth|api|session|bot|bearer|security|csrf|xsrf|private|secret|(?<![a-z])id"
_ACCOUNTS = "db|smtp|e?mail|user|admin|root|redis|mysql|pg|ftp|proxy|auth|ssh|new|old|wifi|login|ldap"
# Matched against the name's words, in lower case and joined by spaces. The first match counts.
_NAMES = [
    (announces, re.compile(pattern).search)
    for announces, pattern in (
        (None, r"^(?:has|is|needs?|requires?|use|min|max|num|n|total|forgot) "),
        (
            Announces.SECRET,
            rf"(?:pass ?(?:word|wd|phrase|code)|secret|(?:{_KEY_KINDS}) ?key|seed ?phrase|security answer"
            rf"|(?:recovery|backup|otp|mfa|totp|2 ?fa) ?code|\b(?:jwt|t?otp|cv[vc]|pw|creds))s?$"
            rf"|(?:{_TOKEN_KINDS}) ?token$|\b(?:{_ACCOUNTS}) ?(?:pass|pwd)$",
        ),
        (
            Announces.LOGIN,
            r"(?:\b(?:o?auth|credentials?|mnemonic|bearer)|^(?:pass|pwd)|(?<!fortune )cookies?)$"
            r"|(?:^|\b(?:proxy|x|http|headers?) )authorization$",
        ),
        (None, r"(?:page|next|continuation|cursor|sync|stop|eos|bos|pad|first|last|input|output) ?tokens?$"),
        (Announces.TOKEN, r"tokens?$|\bpwd$|^(?:j|php)?sess(?:ion)?id$|^appid$"),
        (Announces.HASH_KEY, r"\bhash(?:ing)? ?key$"),
        (
            None,
            r"(?:primary|foreign|sort|cache|partition|idempotency|object|s ?3|public|pub|row|issue|project"
            r"|routing|file|blob|range|dedupe?|lookup|group|message|item|record|document|doc|order|customer|entity"
            r"|tenant|product|parent|unique|surrogate|correlation|trace|event|job|task|node|split) ?keys?$",
        ),
        (Announces.KEY, r"\bkeys?$|^sig$|\b(?:app id|pat)$|\b(?:amz|goog|hub) signature$"),
        (Announces.PIN, r"\bpin$"),
    )
]
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+")
_TRAILING = re.compile(rf"(?: (?:\d+|b|{'|'.join(SUFFIXES)}))+$")
_FETCHES = re.compile(r"_*(?:get|fetch|read|load|generate|create|issue|retrieve|decrypt|look_?up|refresh)_")
_STATUS = re.compile(
    r"(?:un|in|not[ _])?(?:approved|declined|denied|granted|pending|required|optional|expired|valid"
    r"|missing|none|null|true|false|yes|no|ok|pass(?:ed)?|fail(?:ed)?|success|accepted|rejected"
    r"|authori[sz]ed|enabled|disabled"
    r"|basic|bearer|oauth2?|include|omit|same-origin|correct|changed|reset|set|string|str|text|n/a)",
    re.IGNORECASE,
)
_SENTENCE = re.compile(
    r"(?!(?:basic|bearer|token|digest|bot|key) )[^\W\d]+(?:[,.' -]* [^\W\d]+)+[.!?]?", re.I
)
_CREDENTIAL = re.compile(
    r"(?:bearer )?(?:(?=\S{0,40}\d)[\w.~+/=:|!@#$%*-]{8,}|[\w.~+/=-]{20,})", re.I | re.ASCII
)
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{12}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ANY_ID = re.compile(r"keys?|.*app_?id", re.IGNORECASE)  # under `exa_key`, a UUID is a secret
# An insurer's, a card issuer's or a licensing body's number, such as PA-2024-00123 or 7A1B2C.
_REFERENCE = re.compile(
    r"#?(?:[A-Z]{1,8}[ #/-]{0,2}){0,2}\d{1,12}(?:[/-](?:\d{1,12}|[A-Z]{1,3})){0,3}|[A-Z\d]{6}"
)
_HAS_A_REFERENCE = re.compile(r"auth(?:orization)?s?|credentials?", re.IGNORECASE)
_PARTITION_KEY = re.compile(
    rf"(?i:(?:[a-z_]{{1,30}}id|\w{{1,30}}name|[a-z]*pk|id|email|{_UUID.pattern}))|[A-Za-z]+#\S+|\d{{1,9}}"
)
_SCHEMA_TYPES = ("string", "integer", "number", "object", "array", "STRING")
LONGEST_NAME = 100


@functools.lru_cache(maxsize=4096)
def announced_by(name: str) -> Announces | None:
    words = _TRAILING.sub("", " ".join(_WORD.findall(name)).lower())
    announces = next((announces for announces, find in _NAMES if find(words)), None)
    if (
        announces in (Announces.KEY, Announces.TOKEN)
        and name.isupper()
        and "_" in name
        and "APP_ID" not in name
    ):
        return None if words.endswith("tokens") else Announces.LOGIN  # an environment variable
    return announces


def is_secret(name: str, value: Any) -> bool:
    """`value` is in JSON's types."""
    announces = announced_by(name[-LONGEST_NAME:])
    if announces is None or not value or value is True:
        return False
    if isinstance(value, dict) and (value.get("type") in _SCHEMA_TYPES or "anyOf" in value):
        return False  # a tool's schema describes the argument
    if announces is Announces.SECRET:
        return True
    if isinstance(value, dict | list):
        if announces is Announces.LOGIN:
            return not (isinstance(value, dict) and name.lower() == "authorization")  # of a payment
        items = value.values() if isinstance(value, dict) else value
        return any(isinstance(item, str) and is_secret(name, item) for item in items)
    text = str(value)
    if announces is Announces.PIN:
        return text.isdecimal() and 4 <= len(text) <= 8
    if announces is Announces.HASH_KEY:
        return not _PARTITION_KEY.fullmatch(text)
    if announces is Announces.KEY:
        text = _UUID.sub("", text) if _ANY_ID.fullmatch(name) else text
        return len(text) >= 16 and not any(mark in text for mark in " .") and bool(_RANDOM.search(text))
    if announces is Announces.TOKEN:
        is_number = isinstance(value, float) or (name.lower() == "appid" and text.isdecimal())
        return not is_number and bool(_CREDENTIAL.fullmatch(text))
    if _HAS_A_REFERENCE.fullmatch(name) and _REFERENCE.fullmatch(text):
        return False
    if not isinstance(value, str):
        return isinstance(value, int) and len(text) >= 6
    return not (is_status(text) or _SENTENCE.fullmatch(text[:200]) or (name == "PWD" and text[0] == "/"))


def is_status(text: str) -> bool:
    """Whether this says something about a secret, as in `password: required`."""
    return _STATUS.fullmatch(text) is not None


@functools.lru_cache(maxsize=4096)
def fetches_a_secret(function: str) -> bool:
    """Such as `get_api_key`."""
    return bool(_FETCHES.match(function) and announced_by(function))
