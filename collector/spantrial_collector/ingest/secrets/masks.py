"""The mask for secrets in text. Every repeat is bounded or anchored, so it takes linear time."""

import re
from collections.abc import Iterable, Iterator

from spantrial_collector.ingest.secrets.names import (
    KNOWN_KEY,
    NAME_END,
    Announces,
    announced_by,
    is_secret,
    is_status,
)
from spantrial_collector.ingest.secrets.prefilter import may_hold_secret
from spantrial_collector.ingest.secrets.tables import secret_cells
from spantrial_collector.ingest.stored_text import SECRET

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[^-]++|-(?!----))*+(?:-----END [A-Z ]{0,40}-----)?"
)
_VARIABLE = r"[\w.]{0,60}(?:password|secret|token|(?:api|access|secret|private)_?key)"
# Unlike `git`, `ann.lee1985` or `k8sadmin`, a token in a URL has digits among its letters, a jumble of cases,
# or a word that says what it is.
_TOKEN_AS_USER = (
    r"(?=[\w.~%+=-]{8,64}+[:@])(?=[\w.~%+=-]*?(?:\d[a-z]+\d|\d{2}[a-z]|[a-z][_-]?\d{5}|(?-i:[a-z](?:[A-Z]++[a-z]++){2}[A-Z])"
    r"|(?:(?<=/)(?:tok|sk|pat|gh[pousr]|glpat)|token|secret|key)[_-]?\w*\d))[\w.~%+=-]+"
)
# In each of these, all after the first group is the secret. A word must be in the text for it to be tried.
_AFTER = [
    (word, re.compile(pattern, re.IGNORECASE | re.ASCII))
    for word, pattern in (
        ("@", r"(://[^\s:/@\"']{0,100}:)(?![$<{*])[^\s/\"]{1,200}(?=@)"),
        ("@", r"(://[\w.%+-]{0,100}:)(?![$<{*[]|\d{0,5}/|port/)[\w+=%.-]*+/[\w/+=%.-]{0,200}(?=@\w)"),
        ("@", r"(://)(?:[\w-]{20,200}(?=:?@)|[\w.~%+=-]{1,200}(?=:@))"),
        ("@", rf"(://){_TOKEN_AS_USER}(?=(?::[^\s/@\"]{{0,200}})?@)"),
        ("@tcp(", r"(\w:)[^\s:]{1,200}(?=@tcp\()"),
        ("bearer ", r"(bearer {1,3})(?:(?=[\w.~+/=-]{0,40}\d)[\w.~+/=-]{8,}|[\w.~+/=-]{20,})"),
        (
            "authorization",
            r"(authorization\\?[\"']? ?[:=] ?\\?[\"']?(?:basic|token|bearer|bot|api-?key) )[\w.~+/=:-]+",
        ),
        ("authorization", r"(authorization: ?(?:digest|aws4-hmac-sha256) )[^\r\n]+"),
        ("cookie", r"(cookie: ?)[\w.-]{1,100}=(?:(?!\\[rn\"])[^\r\n\"'])*"),
        ("curl ", r"( (?:-u|--user)[ =][\"']?[^\s:]{1,100}:)(?!\$)[^\s\"']+"),
        ("password '", r"(\b(?-i:(?:WITH|ENCRYPTED|LOGIN) PASSWORD) ')[^'\n]{1,200}"),
        ("identified ", r"((?-i:IDENTIFIED (?:WITH \w{1,40} )?BY) ')[^'\n]{1,200}"),
        ("jdbc:oracle", r"(jdbc:oracle:\w{1,10}:\w{1,100}/)[^\s@]{1,200}(?=@)"),
        ("redis-cli", r"(redis-cli(?: [^\n|;&]{0,200}?)? -a [\"']?)(?![$<{])[^\s\"']+"),
        (" login ", r"((?:docker|podman|az) login(?: [^\n|;&]{0,200}?)? -p [\"']?)(?![$<{])[^\s\"']+"),
        ("%3d", r"((?:password|secret|token|api_?key)%3D)(?:(?!%26)[\w.~+%-]){8,2000}"),
        (  # pydantic's errors quote what a field was given
            "input_value='",
            r"((?:password|secret|(?:api|access|secret|private)_key|token)\n  [^\n]{1,300}?input_value=')"
            r"[^\n]{1,200}?(?=', input_type=)",
        ),
        ("pwd={", r"(pwd=\{)(?!\w*\}[\"'])[^}\n]{1,200}"),
        ("env ", rf"(\b(?-i:ENV|setenv) {_VARIABLE} [\"']?)(?![$<{{])[^\s\"']+"),
        ("configure set ", rf"(configure set {_VARIABLE} [\"']?)(?![$<{{])[^\s\"']+"),
        ("machine ", r"(machine \S{1,200}\s{1,20}login \S{1,200}\s{1,20}password )\S+"),
        ("password for ", r"(password for \S{1,100} is:? )(?=\S{0,40}[\d@#$%^&*])[^\s\"']{4,}"),
        ("sshpass", r"(sshpass -p ?[\"']?)[^\s\"']+"),
        ("mysql", r"(mysql\w{0,10} [^\n]{0,200}? (?-i:-p)[\"']?)[^\s\"']+"),
        ("hooks", r"((?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/)[\w/-]{20,}"),
    )
]
_NAMED = re.compile(
    rf"{NAME_END}(?P<link>: (?:str|SecretStr|string) = (?=[\"'])|: [|>]-?\n {{1,40}}"
    rf"|\\{{0,3}}[\"'`]?[]*]{{0,2}} {{0,3}}(?:=>|:=|[:=](?!=))(?:\*\* )? {{0,3}}"
    rf"|[\"']?(?:\n {{0,40}}value: | value=)|[\"'], ?(?=b?[\"'])|>| is:? | provided: | )",
    re.IGNORECASE | re.ASCII,
)
_NAME_START = re.compile(r"[\w.-]{0,60}$", re.ASCII)
_VALUE = re.compile(
    r"b?(?P<quote>\\{0,3}[\"'`])(?P<quoted>(?:\\.|[^\n]){0,2000}?)(?P=quote)"
    r"|\\{0,3}[\"'](?P<unclosed>[^\s\"']{1,2000})$"  # the text was cut off
    r"|(?P<group>\([^()\n]{1,500}\)|\[[^][\n]{1,500}\]|\{[^{}\n]{1,500}\})"
    r"|(?P<word>(?:(?!\\[rn\"]|</|&\w{1,40}=|[;,] ?[\w ]{1,40}=)[^\s\"']){1,2000})"
)
# A reference to a secret, a place for one, or code that fetches it.
_NOT_A_VALUE = re.compile(
    r"\$[A-Z_]+$|\$[{(]|%[s(]|<[\w-]+(?:>|$)|\{\{|\{\w*\}$|\[\w+\]|\*+$|\.{3}|\?$|https?://|www\.|(?i:your)[_-]"
    r"|[A-Za-z_][\w.]*[(\[]|(?:self|args|os|env|config|settings|request|process)\.\w"
)
_HAS_DIGIT = re.compile(r"[^\s\d]*\d\S*")  # and no space
_UNLIKE_A_WORD = re.compile(r"\d|[!@#$%^&*+=_~]|[a-z][A-Z]")


def mask_secrets(text: str, removed: list[str] | None = None) -> str:
    """Each secret that has no shape of its own, and so could be missed elsewhere, is added to `removed`."""
    if not may_hold_secret(text):
        return text
    text = KNOWN_KEY.sub(SECRET, _PRIVATE_KEY.sub(SECRET, text))
    lowered = text.lower()
    for word, pattern in _AFTER:
        if word in lowered:
            if removed is not None:
                removed += [text[match.end(1) : match.end()] for match in pattern.finditer(text)]
            text = pattern.sub(rf"\1{SECRET}", text)
    text = _without(text, secret_cells(text), removed)
    return _without(text, _named_secrets(text), removed)


def _without(text: str, places: Iterable[tuple[int, int]], removed: list[str] | None) -> str:
    parts, done = [], 0
    for start, end in places:
        parts += [text[done:start], SECRET]
        done = end
        if removed is not None:
            removed.append(text[start:end])
    return "".join([*parts, text[done:]])


def _named_secrets(text: str) -> Iterator[tuple[int, int]]:
    done = 0
    for named in _NAMED.finditer(text):
        if named.start() >= done and (found := _secret_after(named)):
            yield found
            done = found[1]


def _secret_after(named: re.Match[str]) -> tuple[int, int] | None:
    """Where the value of a name such as `password` is, if it is a secret."""
    text, link, start = named.string, named["link"], named.start()
    before = text[max(start - 70, 0) : start]
    # Only a space parts an option from its value, and an error's words from what it quotes.
    is_quoted = link == " " and text.startswith("'", named.end())
    if link == " " and "--" not in before and not is_quoted:
        return None
    prefix = _NAME_START.findall(before)[0]
    name, before = prefix + text[start : named.start("link")], before.removesuffix(prefix)
    if not prefix and before.lower().endswith(("api ", "access ", "secret ", "private ", "license ")):
        name = f"{before.split()[-1]} {name}"
    if name.lower() == "key" and before.endswith(("?", "&")):  # in a URL, even a UUID is an API's key
        name = "url key"
    needs = {" ": name.startswith("--") or is_quoted, ">": before.endswith("<")}.get(link, True)
    if "," in link:  # a pair, as in a list of headers
        needs = before.rstrip("b\"'").endswith(("(", "[")) or name.startswith("--")
    announces, value = announced_by(name), _VALUE.match(text, named.end())
    if not (needs and announces and value and value.lastgroup):
        return None
    form = value.lastgroup
    secret = value[form].rstrip(".,;:)]}?*") if form == "word" else value[form]
    is_code = link in ("=", " ", ">") or link.lstrip("\\")[0] in "\"'"  # and not a sentence
    if SECRET in value[0] or text.startswith(f" {SECRET}", value.end()) or not secret:
        return None
    if form == "group":
        is_data = is_code and announces in (Announces.SECRET, Announces.LOGIN) and secret[1] in "\"'b"
        return value.span() if is_data and "type" not in secret else None
    if _NOT_A_VALUE.match(secret) or is_status(secret) or secret == name or not is_secret(name, secret):
        return None
    if (
        is_quoted
        and not name.startswith("--")
        and (name.lower() == "pass" or not _HAS_DIGIT.fullmatch(secret))
    ):
        return None
    if not is_code and form == "word":
        is_setting = not before.rpartition("\n")[2].strip(" \t-") and text[value.end() :][:1] in "\r\n"
        is_odd = len(secret) >= 4 and (_UNLIKE_A_WORD.search(secret) or len(secret) >= 20)
        if not (is_odd or (is_setting and announces is Announces.SECRET and " is" not in link)):
            return None
    return value.start(form), value.start(form) + len(secret)
