"""Finds the recorded call that a new one repeats, and gives its result back."""

import copy
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from spantrial.tracing.capture.values import parse_structure
from spantrial.trials.recorded import NO_RESULT, RecordedCall, RecordedTurn
from spantrial.trials.replay.values import Unusable, as_result_of, error_like, rebuilt, result_hint, yields

Key = tuple[str, str]


def call_key(name: str, arguments: Any) -> Key:
    return name, json.dumps(arguments, sort_keys=True, default=str)


class Found(NamedTuple):
    call: RecordedCall
    in_place: bool  # it is the next unused one of its turn
    is_certain: bool  # that, or every equal call had the same result


class Recording:
    """The calls of one conversation, for one replay of it."""

    def __init__(self, turns: Sequence[RecordedTurn]) -> None:
        self._calls: dict[Key, list[tuple[int, RecordedCall]]] = {}
        self._used: set[tuple[Key, int]] = set()
        for number, turn in enumerate(turns):
            for call in turn.calls:
                self._calls.setdefault(call_key(call.tool, call.arguments), []).append((number, call))
        # Another library's span of a decorated tool records the same call, less exactly.
        for calls in self._calls.values():
            calls[:] = [each for each in calls if each[1].form != "text"] or calls

    def take(self, keys: Sequence[Key], turn: int | None) -> Found | None:
        """The next unused call of `turn` (None is any) with one of `keys`; else the nearest one."""
        key = next((key for key in keys if key in self._calls), None)
        if key is None:
            return None
        calls = self._calls[key]
        for place, (number, call) in enumerate(calls):
            if turn in (None, number) and (key, place) not in self._used:
                self._used.add((key, place))
                return Found(call, True, True)
        earlier = (call for number, call in reversed(calls) if turn is None or number <= turn)
        nearest = next(earlier, calls[0][1])
        return Found(nearest, False, all(call == nearest for _, call in calls))


def outcome(call: RecordedCall, function: Callable[..., Any]) -> Callable[[], Any]:
    """What returns or raises as `function` did in `call`. Raises Unusable if the recording cannot."""
    is_stream = yields(function) or call.form == "chunks"
    if call.unusable and not (is_stream and call.unusable == NO_RESULT):  # it may have yielded nothing
        raise Unusable(call.unusable)
    error = error_like(call.error, call.message, function) if call.error else None
    result, hint = copy.deepcopy(call.result), result_hint(function, is_stream)  # the agent may change it
    if is_stream:
        chunks = result if isinstance(result, list) else [] if result is None else [result]
        return as_result_of(function, [rebuilt(chunk, hint) for chunk in chunks], error, is_stream)
    return as_result_of(function, None if error else _value(result, call.form, hint), error, is_stream)


def _value(result: Any, form: str | None, hint: Any) -> Any:
    if form == "text":
        data = None if hint is str else parse_structure(str(result))
        return rebuilt(result if data is None else data, hint)
    if type(result) is str and form is None:
        return result
    value = rebuilt(result, hint)
    if type(value) is str:  # it was no string, so this is only how it prints
        raise Unusable("is an object that has no JSON form")
    return value
