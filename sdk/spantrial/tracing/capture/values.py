"""Any Python value as JSON, within a size. Nothing here raises, or consumes an iterator.

A value is first copied into JSON's own types, by Python code, and only that copy is handed to orjson. Native
code that walks the app's objects crashes when a slot is unset or another thread changes a list.
"""

from typing import Any

import orjson

from spantrial.tracing.capture.objects import describe, reader_for
from spantrial_collector.ingest.stored_text import CUT, cut_text, parse_structure, valid_text

__all__ = [
    "CUT",
    "VALUE_LIMIT",
    "cut",
    "dumps",
    "kept_text",
    "parse_structure",
    "snapshot",
    "to_json",
    "valid_text",
]

VALUE_LIMIT = 1_000_000  # characters
LONGEST_PARSED = 32 * VALUE_LIMIT  # longer JSON text is cut as any text is
WHOLE = 256 * VALUE_LIMIT
DEEPEST = 60
ITEM_SIZE = 4  # what an item takes at least, beside its text
SMALLEST_SHARE = 200  # a list loses items before each item is cut to less than this
_ATOMS = frozenset({int, float, bool, type(None)})


def snapshot(value: object, limit: int = VALUE_LIMIT, hide: bool = True) -> Any:
    """A copy in JSON's types, of about `limit` characters at most. The limit also bounds the work."""
    copier = _Copier()
    copier.room, copier.hide = limit, hide
    try:
        return copier.whole(value, DEEPEST)
    except Exception:  # it is too large, has a cycle, or could not be read
        try:
            return copier.shrunk(value, limit, [])[0]
        except Exception:  # the stack is nearly full
            return f"<{type(value).__name__}>"


def dumps(data: Any) -> str:
    """The JSON of a snapshot, or of other data that the app has no hold on."""
    try:
        return orjson.dumps(data).decode()
    except TypeError:
        return orjson.dumps(_repaired(data, 2 * DEEPEST)).decode()


def to_json(value: object) -> str:
    """All of a value, with no field hidden: for tasks and requests, and not for traces."""
    return dumps(snapshot(value, WHOLE, hide=False))


def kept_text(text: str) -> str:
    """The worker thread cuts long text, keeping JSON valid. Past what it would parse, that is done here."""
    return text if len(text) <= LONGEST_PARSED else cut_text(text, VALUE_LIMIT)


def cut(text: str, limit: int) -> str:
    """At most `limit` characters, marked where something is missing. JSON stays JSON."""
    data = parse_structure(text) if limit < len(text) <= LONGEST_PARSED else None
    if data is None:
        return cut_text(text, limit)
    for room in (limit * 9 // 10, limit // 2, limit // 8):  # escapes and numbers take more than is counted
        if len(text := dumps(snapshot(data, room))) <= limit:
            return text
    return dumps(cut_text(text, limit // 4))


class _TooLarge(Exception):
    pass


class _Copier:
    __slots__ = ("hide", "room")
    room: int
    hide: bool

    def whole(self, value: Any, depth: int) -> Any:
        """The quick way, which nearly every value takes. It gives up when the room is used."""
        kind = type(value)
        if kind is tuple and len(value) < 8:  # such as `*args`
            kind, value = list, list(value)
        elif kind is not dict and kind is not list:
            value = reader_for(kind, self.hide)(value, self.room // ITEM_SIZE + 2)
            kind = type(value)
            if kind is not dict and kind is not list:
                self.room -= len(value) if kind is str else 0
                if self.room < 0:
                    raise _TooLarge
                return value
        self.room = room = self.room - ITEM_SIZE * (len(value) + 2)
        if room < 0 or not depth:
            raise _TooLarge
        value, size = value.copy(), 0
        if kind is dict:
            for key, item in value.items():
                if type(key) is not str:
                    return self.whole({self._key(key): item for key, item in value.items()}, depth)
                if type(item) is str:
                    size += len(key) + len(item)
                    continue
                size += len(key)
                if type(item) not in _ATOMS:
                    value[key] = self.whole(item, depth - 1)
        else:
            for index, item in enumerate(value):
                if type(item) is dict and len(item) < 8:
                    # A chat's messages, whose fields are all text, are most of what is copied. A call for
                    # each would nearly double the cost.
                    value[index] = item = item.copy()
                    taken = 6 * ITEM_SIZE
                    for key in item:
                        if type(field := item[key]) is not str or type(key) is not str:
                            value[index] = self.whole(item, depth - 1)
                            break
                        taken += len(key) + len(field)
                    else:
                        size += taken
                        if size > room:
                            raise _TooLarge
                elif type(item) is str:
                    size += len(item)
                elif type(item) not in _ATOMS:
                    value[index] = self.whole(item, depth - 1)
        self.room = room = self.room - size
        if room < 0:
            raise _TooLarge
        return value

    def shrunk(self, value: Any, room: int, path: list[int]) -> tuple[Any, int]:
        """A copy and its size. Small parts stay whole, and large ones share the rest of the room."""
        if id(value) in path:
            return "<cycle>", 10
        try:
            data = reader_for(type(value), self.hide)(value, max(room // SMALLEST_SHARE, 8))
        except Exception:
            data = f"<{type(value).__name__}>"
        if type(data) is str:
            data = cut_text(data, max(room - ITEM_SIZE, 20))
            return data, len(data) + ITEM_SIZE
        if type(data) in _ATOMS:
            return data, 3 * ITEM_SIZE
        if len(path) >= DEEPEST or room < 5 * ITEM_SIZE:
            return CUT, len(CUT) + ITEM_SIZE
        size = ITEM_SIZE
        if type(data) is dict:
            longest = max(room // (2 * len(data) + 1), SMALLEST_SHARE)
            data = {cut_text(self._key(key), longest): item for key, item in data.items()}
            size += sum(map(len, data)) + ITEM_SIZE * len(data)
        places = sorted(data if type(data) is dict else range(len(data)), key=lambda at: _weight(data[at]))
        for done, place in enumerate(places):
            share = (room - size) // (len(places) - done)
            data[place], taken = self.shrunk(data[place], share, [*path, id(value)])
            size += taken
        return data, size

    def _key(self, key: object) -> str:
        if type(key) is str:
            return key
        data = snapshot(key, SMALLEST_SHARE * 10, self.hide)
        return data if type(data) is str else dumps(data)


def _weight(item: object) -> tuple[bool, int]:
    """Numbers, then texts, then the rest, each from short to long."""
    if type(item) is str:
        return False, len(item)
    if type(item) is list or type(item) is dict:
        return True, len(item)
    return (False, 0) if item is None or type(item) is int or type(item) is float else (True, VALUE_LIMIT)


def _repaired(data: Any, depth: int) -> Any:
    """What orjson refuses: half a surrogate pair, an integer past 64 bits, and very deep nesting."""
    if isinstance(data, str):
        return valid_text(data)
    if type(data) is int:
        return orjson.Fragment(str(data)) if data.bit_length() < 1000 else "<int>"
    if not depth:
        return CUT
    if isinstance(data, dict):
        return {valid_text(key): _repaired(item, depth - 1) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_repaired(item, depth - 1) for item in data]
    return data if type(data) in _ATOMS else describe(data)
