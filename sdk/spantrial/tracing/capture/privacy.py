"""What may leave the process. Everything that is not known to be structure counts as content."""

import functools
import hmac
import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from spantrial.target import Target
from spantrial.tracing.capture import folder_key
from spantrial.tracing.capture.values import dumps, parse_structure, valid_text
from spantrial.tracing.report import warn_once
from spantrial_collector.ingest import splits
from spantrial_collector.ingest.personal import mask_personal
from spantrial_collector.ingest.pseudonyms import pseudonym
from spantrial_collector.ingest.secrets import masks
from spantrial_collector.ingest.secrets.names import is_secret
from spantrial_collector.ingest.secrets.prefilter import may_hold_secret
from spantrial_collector.ingest.stored_text import SECRET

Mask = Callable[[str], str]

_STRUCTURE = re.compile(
    r"spantrial\.(kind|outcome|root|truncated|output\.is_json|replay\.missing_evidence|signal(\.count)?)"
    r"|spantrial\.score\.trace_id|gen_ai\.evaluation\.(name|score\.value)"
    r"|gen_ai\.(operation\.name|system|provider\.name|agent\.(name|version)|tool\.(name|type|call\.id)"
    r"|output\.type|response\.(model|id|finish_reasons)|(aggregated_)?usage\..*"
    r"|request\.(model|temperature|top_p|top_k|max_tokens|seed|stream))"
    r"|llm\.(model_name|provider|system|request\.type|token_count\..*)|(openinference|traceloop)\.span\.kind"
    r"|ai\.(operationId|model\.(id|provider)|usage\..*|toolCall\.name)|(tool|agent)\.name"
    r"|langfuse\.observation\.(type|model\.name|usage_details)|mlflow\.(spanType|llm\.model|chat\.tokenUsage)"
    r"|(error|exception)\.type|http\.(request\.method|response\.status_code|route)|server\.(address|port)"
)
IDENTIFIERS = frozenset({"gen_ai.conversation.id", "session.id", "user.id"})
# The skeleton of a list of messages, without which the masked text could not be read as one.
_MESSAGE_WORDS = frozenset(
    {"role", "parts", "type", "content", "text", "name", "id", "arguments", "response", "finish_reason"}
    | {"system", "user", "assistant", "tool", "tool_call", "tool_call_response"}
)
_BARE_NAME = re.compile(r"[\w.-]{1,100}")
_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)
_FIELD_NAME = re.compile(
    r"(?:[a-z]+_)*(?:user(?:name)?|name|email|id|password|token|key|secret|url|host|code)"
)
_HEADERS, _ROWS = ("columns", "header", "headers", "fields"), ("rows", "data", "values")
_NAME_AND_VALUE = (
    ("name", "value"),
    ("key", "value"),
    ("field", "value"),
    ("setting", "value"),
    ("Name", "Value"),
    ("Key", "Value"),
)


@functools.lru_cache(maxsize=4096)
def is_structure(key: str) -> bool:
    return _STRUCTURE.fullmatch(key) is not None


def _secret_places(container: dict[str, Any] | list[Any]) -> list[Any]:
    """The keys or indices whose value a name announces as a secret."""
    if isinstance(container, list):  # a header as a pair, or a command's option and its value
        return [
            index + 1
            for index, (name, value) in enumerate(itertools.pairwise(container))
            if isinstance(name, str)
            and _BARE_NAME.fullmatch(name)
            and (
                (container[0] == "curl" and name in ("-u", "--user"))
                or (
                    (len(container) == 2 or name.startswith("--"))
                    and is_secret(name, value)
                    and not (isinstance(value, str) and _is_another_name(value))
                )
            )
        ]
    places = [key for key, value in container.items() if is_secret(key, value)]
    for name_key, value_key in _NAME_AND_VALUE:
        name = container.get(name_key)
        if isinstance(name, str) and _BARE_NAME.fullmatch(name) and is_secret(name, container.get(value_key)):
            places.append(value_key)
    if isinstance(selector := container.get("selector"), str):  # a browser tool types into a field
        places += [key for key in ("text", "value") if is_secret(selector, container.get(key))]
    return places


def _without_columns(header: Any, rows: Any, first: int) -> Any:
    """A table whose rows are lists, as a cursor or a CSV reader gives them, from its row `first` on."""
    if not (isinstance(header, list) and isinstance(rows, list)):
        return rows
    if not all(isinstance(name, str) and _BARE_NAME.fullmatch(name.replace(" ", "_")) for name in header):
        return rows
    if first and len(header) == 2 and not header[1].replace("_", "").isalpha():  # pairs, such as headers
        return rows
    return rows[:first] + [
        [SECRET if is_secret(name, cell) else cell for name, cell in zip(header, row, strict=True)]
        if isinstance(row, list) and len(row) == len(header)
        else row
        for row in rows[first:]
    ]


def _is_another_name(text: str) -> bool:
    """As in a schema's `"required": ["password", "username"]`."""
    return text.startswith("--") or _FIELD_NAME.fullmatch(text) is not None


def secrets_in(data: Any, announced: bool = False) -> Iterator[str]:
    """Each text and number that is masked because of its name or its place."""
    if isinstance(data, dict | list):
        places = set(_secret_places(data))
        for place, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from secrets_in(item, announced or place in places)
    elif announced and type(data) in (str, int):
        yield str(data)
        if scheme := _SCHEME.match(str(data)):
            yield data[scheme.end() :]
    elif type(data) is str and may_hold_secret(data):
        if (inner := parse_structure(data)) is not None:
            yield from secrets_in(inner)
        else:
            removed: list[str] = []
            masks.mask_secrets(data, removed)
            yield from removed


class MaskFailed(Exception):
    """The user's hook raised, or returned something other than text."""


class Privacy:
    """Without `hash_key`, pseudonyms take the key of the data folder in `where`."""

    def __init__(
        self,
        capture_content: bool,
        hook: Mask | None,
        personal: bool,
        hash_key: str | None,
        where: Target | None = None,
    ) -> None:
        self.capture_content = capture_content
        self.hash_key = hash_key
        self.hook, self.personal = hook, personal
        self._secrets_only = hook is None and not personal
        self._where, self._own_key = where, os.urandom(32)
        self._found_key: bytes | None = hash_key.encode() if hash_key else None

    @property
    def _key(self) -> bytes:
        """A folder gets a key only once an id needs one."""
        if self._found_key is None:
            key = folder_key.read_or_make(self._where.data_dir) if self._where else None
            self._found_key = key.encode() if key else self._own_key
        return self._found_key

    @property
    def _key_is_shared(self) -> bool:
        """Whether all senders to the store have it. Those to an endpoint may each have their own folder."""
        is_local = self._where is not None and not self._where.endpoint
        return bool(self.hash_key) or (is_local and self._key is not self._own_key)

    def keyed_hash(self, text: str) -> str:
        return hmac.digest(self._key, valid_text(text).encode(), "sha256").hex()

    def built_in(self, text: str) -> str:
        text = masks.mask_secrets(text)
        return mask_personal(text) if self.personal else text

    def content(self, text: str) -> str:
        """JSON is masked string by string, so that escapes hide nothing and the result is still JSON."""
        if self._secrets_only and not may_hold_secret(text):
            return text
        data = parse_structure(text)
        if data is None:
            return self._plain(text)
        masked = self.data(data)
        return text if masked == data else dumps(masked)

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return value if value in _MESSAGE_WORDS else self.content(value)
        if isinstance(value, list):
            places, value = set(_secret_places(value)), _without_columns(value[:1] and value[0], value, 1)
            return [SECRET if index in places else self.data(item) for index, item in enumerate(value)]
        if isinstance(value, dict):
            places = set(_secret_places(value))
            if header := next((value[key] for key in _HEADERS if key in value), None):
                value = value | {
                    key: _without_columns(header, value[key], 0) for key in _ROWS if key in value
                }
            return {
                self.data(key): SECRET if key in places else self.data(item) for key, item in value.items()
            }
        if type(value) is int and not self._secrets_only:
            masked = self._plain(str(value))
            return value if masked == str(value) else masked
        return value

    def field(self, key: str, value: Any) -> Any:
        return SECRET if is_secret(key, value) else self.data(value)

    def name(self, text: str) -> str:
        """A span needs a name even when the hook fails."""
        try:
            return self._plain(text)
        except MaskFailed:
            return self.built_in(text)

    def identifier(self, text: str, ask_hook: bool = True) -> str:
        """One placeholder for every masked id would merge them all, so each gets a pseudonym."""
        if (self.name(text) if ask_hook else self.built_in(text)) == text:
            return text
        if not self._key_is_shared:
            warn_once(
                "pseudonym", "a masked id got a pseudonym; set hash_key= to keep it the same on every machine"
            )
        return self.pseudonym(text)

    def split_key(self, name: str, key: str) -> str | None:
        """A plain hash can be tested against guesses, so a key that a mask would change needs a secret.

        One that other senders lack will not do, since one user would then count as several.
        """
        if not self.hash_key and self.name(key) == key:
            return splits.key_hash(name, key)
        if self._key_is_shared:
            return self.keyed_hash(f"{name}\0{key}")[: splits.KEY_DIGITS]
        warn_once("split", "a split is not recorded, since a mask hides its key; set hash_key= to record it")
        return None

    def tag(self, name: str, value: str) -> str | None:
        try:
            return str(self.field(name, valid_text(value)))
        except MaskFailed:
            return None

    def pseudonym(self, text: str) -> str:
        return pseudonym(self._key, valid_text(text))

    def _plain(self, text: str) -> str:
        if self.hook is not None:
            try:
                text = valid_text(str.__str__(self.hook(text)))
            except Exception as error:
                # Only the type: the error's message may quote the very text that was to be hidden.
                cause = f"the mask hook raised or returned no text ({type(error).__name__})"
                warn_once("mask", f"{cause}; such spans are kept without their content")
                raise MaskFailed from None
        return self.built_in(text)


SECRETS_ONLY = Privacy(capture_content=True, hook=None, personal=False, hash_key=None)
