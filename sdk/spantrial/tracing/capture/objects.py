"""One level of any object, as a value that JSON has a form for or a new dict or list.

Fields are read from where they are stored, so no property runs. `most` bounds the items that are read.
"""

import dataclasses
import datetime
import enum
import functools
import gc
import math
import re
import types
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from itertools import islice
from typing import Any

from spantrial_collector.ingest.stored_text import CUT, SECRET, parse_structure

Reader = Callable[[Any, int], Any]

MOST_LAZY_ITEMS = 200  # of a collection that is not built in, which may read each from a file or a server
MOST_SORTED = 5_000
TABLE_SIDE = 100  # rows, and columns
LONGEST_REPR = 1_000_000
LARGE_OBJECT = 50_000  # items in its attributes
OBJECTS_SEARCHED = 100
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_CODE = (type, types.ModuleType, types.FunctionType)
_AS_TEXT = {"uuid.UUID", "decimal.Decimal", "pathlib.PurePath", "pydantic._BaseUrl", "pydantic_core.Url"}
_PARSED_URLS = {"urllib.ParseResult", "urllib.SplitResult"}
_COOKIE_JARS = {"http.CookieJar", "http.BaseCookie", "httpx.Cookies", "httpx2.Cookies"}
_with_a_huge_repr: set[type] = set()


def _new_reader(kind: type, hide: bool) -> Reader:
    """With `hide`, a field that its class keeps out of `repr` is masked."""
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    if issubclass(kind, enum.Enum):
        return lambda member, most: reader_for(type(member.value), hide)(member.value, most)
    if kind is bool or kind is types.NoneType:
        return lambda value, most: value
    for plain, convert in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if issubclass(kind, plain):
            return functools.partial(_converted, convert)
    if hasattr(kind, "get_secret_value") or (hide and not bases.isdisjoint(_COOKIE_JARS)):
        return lambda value, most: SECRET
    if hide and not bases.isdisjoint(_PARSED_URLS):  # as a whole URL, its password is recognised
        return lambda url, most: url.geturl()
    if not bases.isdisjoint(_AS_TEXT):
        return functools.partial(_converted, str)
    if "pydantic.BaseModel" in bases:
        return _model_reader(kind, hide)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return lambda value, most: dict(zip(value._fields, tuple.__iter__(value), strict=True))
    if (fields := _declared_fields(kind)) is not None:
        return functools.partial(_fields, fields, hide)
    if "numpy.ndarray" in bases or "numpy.generic" in bases:
        return _array
    if "pandas.DataFrame" in bases or "pandas.Series" in bases:
        return _table
    if hasattr(kind, "set_cookie"):
        return _web_response
    if hasattr(kind, "cookies") and issubclass(kind, Mapping):  # a web request is not data
        return _placeholder
    return next((reader for kinds, reader in _BY_BASE if issubclass(kind, kinds)), _other)


reader_for: Callable[[type, bool], Reader] = functools.lru_cache(maxsize=2048)(_new_reader)


def describe(value: object) -> str:
    """Its `repr`, without memory addresses, which would make equal inputs look like different cases."""
    kind = type(value)
    try:
        if kind in _with_a_huge_repr or hasattr(kind, "__aiter__"):
            return _placeholder(value)
        if (key := _primary_key(value)) is not None:
            return f"<{kind.__name__} pk={key}>"
        if kind.__repr__ is not object.__repr__ and _is_costly_to_print(value):
            return _placeholder(value) + CUT
        text = str.__str__(repr(value))
        if len(text) > LONGEST_REPR:
            _with_a_huge_repr.add(kind)
            return _placeholder(value)
        return _ADDRESS.sub("", text)
    except Exception:
        return f"<{kind.__name__}>"


@functools.lru_cache(maxsize=2048)
def _may_query(kind: type) -> bool:
    """To print itself, a Django QuerySet reads its rows, and an ORM's row loads its relations."""
    is_row = hasattr(kind, "refresh_from_db") or hasattr(kind, "_sa_class_manager")
    return is_row or (hasattr(kind, "__aiter__") and isinstance(kind.__repr__, types.FunctionType))


def _primary_key(value: Any) -> str | None:
    """Of a saved row of Django's or SQLAlchemy's."""
    kind: Any = type(value)
    if not _may_query(kind):
        return None
    stored = _stored(value)
    if state := stored.get("_sa_instance_state"):
        return ",".join(map(str, state.identity)) if state.identity else None
    key = stored.get(kind._meta.pk.attname)
    return None if key is None else str(key)


def _is_costly_to_print(value: object) -> bool:
    """Whether its `repr` may reach a large collection or text, or something that runs a query."""
    waiting, items = [value], 0
    for each in islice(waiting, OBJECTS_SEARCHED):
        kind: Any = type(each)
        if kind is str or kind is bytes:
            items += len(each) // 20  # type: ignore[arg-type]
        elif kind in _CONTAINERS:
            items += len(each)  # type: ignore[arg-type]
        elif _may_query(kind):
            return True
        if items > LARGE_OBJECT:
            return True
        if len(waiting) < OBJECTS_SEARCHED and not issubclass(kind, _CODE):
            waiting += gc.get_referents(each)
    return False


def _placeholder(value: object, most: int = 0) -> str:
    return f"<{type(value).__name__} object>"


def _converted(convert: Callable[[Any], Any], value: object, most: int) -> Any:
    return convert(value)


def _other(value: object, most: int) -> Any:
    attributes = _stored(value)
    if "role" in attributes and len(attributes) <= most:  # a chat message of the app's own class
        return {name: item for name, item in attributes.copy().items() if not name.startswith("_")}
    return describe(value)


def _stored(value: object) -> dict[str, Any]:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes if type(attributes) is dict else {}


def _declared_fields(kind: Any) -> dict[str, bool] | None:
    """Of a dataclass, an attrs class or a msgspec struct: each public field, and whether it is printed."""
    if dataclasses.is_dataclass(kind):
        declared: Iterable[Any] = dataclasses.fields(kind)
    elif hasattr(kind, "__attrs_attrs__"):
        declared = kind.__attrs_attrs__
    else:
        return dict.fromkeys(kind.__struct_fields__, True) if hasattr(kind, "__struct_fields__") else None
    return {field.name: _is_printed(field.repr, field.type) for field in declared if field.name[0] != "_"}


def _is_printed(option: object, annotation: object) -> bool:
    """A constant that tells one class from another is often left out of `repr`, and is no secret."""
    return option is True or "Literal[" in str(annotation)


def _fields(fields: dict[str, bool], hide: bool, value: object, most: int) -> dict[str, Any]:
    attributes, found = _stored(value), {}
    for name, is_printed in fields.items():
        if name in attributes:
            item = attributes[name]
        elif isinstance(slot := getattr(type(value), name, None), types.MemberDescriptorType):
            try:
                item = slot.__get__(value)
            except AttributeError:  # not set yet
                continue
        else:
            continue
        found[name] = item if is_printed or not hide else _hidden(item)
    return found


def _hidden(item: object) -> object:
    return item if item is None or type(item) is bool else SECRET


def _model_reader(kind: Any, hide: bool) -> Reader:
    """As `model_dump` would give it, without computed fields. That is native code, and has no bound."""
    if getattr(kind, "__pydantic_root_model__", False):
        return lambda model, most: reader_for(type(model.root), hide)(model.root, most)
    fields = kind.model_fields if hasattr(kind, "model_fields") else kind.__fields__
    options = {name: getattr(field, "field_info", field) for name, field in fields.items()}  # 1.x wraps them
    excluded = [name for name, field in options.items() if field.exclude]
    hidden = [
        name
        for name, field in options.items()
        if hide and not _is_printed(field.repr, getattr(field, "annotation", None))
    ]
    decorators = getattr(kind, "__pydantic_decorators__", None)
    serializers = [  # an app may redact a field by one
        (name, each.func)
        for each in (decorators.field_serializers.values() if decorators else ())
        for name in each.info.fields
        if each.info.mode == "plain" and name in fields
    ]

    def read(model: Any, most: int) -> dict[str, Any]:
        found: dict[str, Any] = model.__dict__.copy()
        if len(found) > len(fields):  # a cached property
            found = {name: item for name, item in found.items() if name in fields}
        if decorators and (extra := model.__pydantic_extra__):
            found.update(_dict(extra, most))
        if serializers or hidden or excluded:
            for name, serialize in serializers:
                found[name] = _serialized(serialize, model, found.get(name))
            found.update({name: _hidden(found[name]) for name in hidden if name in found})
            for name in excluded:
                found.pop(name, None)
        return found

    return read


def _serialized(serialize: Any, model: object, item: object) -> object:
    """It may take `self` first, and an `info` last that only pydantic can make."""
    try:
        code = serialize.__code__
        arguments = [model, item] if code.co_varnames[0] == "self" else [item]
        wanted = code.co_argcount - isinstance(serialize, types.MethodType)
        return serialize(*[*arguments, None][:wanted])
    except Exception:
        return item


def _array(array: Any, most: int) -> Any:
    """Whole if its numbers would fit. A corner of a large one would say less than its shape does."""
    if math.prod(side or 1 for side in array.shape) * 4 > most or array.nbytes > most * 4:
        return f"<{type(array).__name__} shape={array.shape} dtype={array.dtype}>{CUT}"
    items = array.tolist()
    return items if type(items) in (list, str, int, float, bool) else str(items)


def _table(table: Any, most: int) -> Any:
    """Its first rows as records, so that a column of passwords is masked by its name."""
    if table.ndim == 1 and (row := table.iloc[:TABLE_SIDE]).index.inferred_type == "string":
        record = dict(zip(row.index, row.to_numpy(dtype=object).tolist(), strict=True))
        if len(record) == len(row):  # else labels repeat
            return {**record, CUT: CUT} if len(table) > TABLE_SIDE else record
    head = table.iloc[:TABLE_SIDE].to_frame() if table.ndim == 1 else table.iloc[:TABLE_SIDE, :TABLE_SIDE]
    rows = [dict(zip(head.columns, row, strict=True)) for row in head.to_numpy(dtype=object).tolist()]
    if type(head.index).__name__ != "RangeIndex":
        rows = [{head.index.name or "index": key, **row} for key, row in zip(head.index, rows, strict=True)]
    return [*rows, CUT] if max(table.shape) > TABLE_SIDE else list(rows)


def _web_response(response: object, most: int) -> Any:
    if isinstance(body := _stored(response).get("body"), bytes):
        text = _bytes(body, most)
        return (len(text) <= LONGEST_REPR and parse_structure(text)) or text
    return describe(response)


def _bytes(data: bytes | bytearray, most: int) -> str:
    longest = min(most * 200, max(most * 4, LONGEST_REPR + 1))  # more than will be kept
    return data[:longest].decode(errors="replace") + (CUT if len(data) > longest else "")


def _ends(items: Any, count: int, most: int, gap: object = CUT) -> list[Any]:
    """All of them, or the first and the last, where a chat has its instructions and its latest message."""
    if count <= most:
        return list(islice(items, most))
    return [*islice(items, most // 2), gap, *list(islice(reversed(items), most // 2))[::-1]]


def _dict(mapping: dict[Any, Any], most: int) -> dict[Any, Any]:
    items = mapping.items() if hasattr(mapping, "move_to_end") else dict.items(mapping)
    return dict(_ends(items, len(items), most, (CUT, CUT)))


def _set(members: Any, most: int) -> list[Any]:
    items = list(islice(members, most))
    if len(items) <= MOST_SORTED:  # so that equal sets are equal text
        items.sort(key=describe)
    return [*items, CUT] if len(members) > most else items


def _lazy(collection: Any, most: int) -> Any:
    most = min(most, MOST_LAZY_ITEMS)
    if isinstance(collection, Mapping):
        found = dict(islice(collection.items(), most + 1))
        return {**dict(islice(found.items(), most)), CUT: CUT} if len(found) > most else found
    items = list(islice(collection, most + 1))
    return [*items[:most], CUT] if len(items) > most else items


_BY_BASE: list[tuple[type | tuple[type, ...], Reader]] = [
    (dict, _dict),
    (UserDict, lambda wrapper, most: _dict(wrapper.data, most)),
    (UserList, lambda wrapper, most: _ends(wrapper.data, len(wrapper.data), most)),
    ((list, tuple, deque, type({}.values())), lambda items, most: _ends(items, len(items), most)),
    ((bytes, bytearray), _bytes),
    ((datetime.date, datetime.time), lambda moment, most: moment.isoformat()),
    ((range, memoryview), lambda value, most: describe(value)),
    (Set, _set),
    ((Mapping, Sequence, ValuesView), _lazy),
]
