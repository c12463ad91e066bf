"""One record of a task file to a task: ours, or one of inspect-ai, DeepEval, promptfoo or OpenAI."""

import functools
import re
from collections.abc import Container, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from spantrial.trials.recorded import opening_request, turns_from
from spantrial.trials.tasks import Task
from spantrial_evalrules.errors import InvalidInput, listing
from spantrial_evalrules.userfiles import column_name

# What each field may be called, best first. Any other key or column goes into `metadata`.
NAMES = {
    "task_id": ("task_id", "id"),
    "name": ("name",),
    "input_data": (
        *("input_data", "input", "inputs", "question", "prompt", "query", "message", "messages"),
        *("user_input", "user_message", "user_prompt", "user_query", "customer_message"),
    ),
    "expected": (
        *("expected", "expected_output", "expected_answer", "expectation", "answer", "target", "ideal"),
        *("reference", "reference_answer", "reference_output", "reference_outputs", "correct_answer"),
        *("ground_truth", "expected_outcome", "outputs", "completion"),
    ),
    "description": ("description", "__description"),
    "tags": ("tags",),
    "metadata": ("metadata",),
}
COLUMNS_HINT = 'name yours with --column input=NAME, or columns={"input": "NAME"} in EvalSet.load'
PROMPTFOO_COLUMNS = ("__expected", "__expected1")

# promptfoo's assertions whose value is a reference answer, or a rubric that describes one.
_REFERENCE_ASSERTIONS = (
    *("equals", "contains", "icontains", "starts-with", "similar", "levenshtein", "factuality", "bleu"),
    *("rouge-n", "grade", "llm-rubric", "model-graded-closedqa", "model-graded-factuality", "g-eval"),
)
_OTHER_ASSERTIONS = re.compile(
    r"(not|is|i?contains|context|answer|trace|perplexity)-[\w-]+|regex|javascript|fn|eval|python|file|cost"
    r"|latency|webhook|classifier|moderation|perplexity|select-best"
)
_ASSERTION = re.compile(r"([a-z-]+)(?:\([0-9.]+\))?(?::\s*(.*))?", re.DOTALL)

Columns = dict[str, list[str]]  # the user's names for fields of Task
key_name = functools.lru_cache(maxsize=1024)(column_name)


def checked_columns(given: Mapping[str, str | Sequence[str] | None]) -> Columns:
    """`given` by the fields of Task. Only the input may have several columns."""
    columns: Columns = {}
    for written, names in given.items():
        field = next((field for field, known in NAMES.items() if key_name(written) in known), None)
        if field is None:
            raise InvalidInput(
                f"A task has no field {written!r}; columns may name input, expected, id, name or tags."
            )
        names = [names] if isinstance(names, str) else names or []
        columns[field] = [key_name(name) for name in names if name.strip()]
        if len(columns[field]) > 1 and field != "input_data":
            raise InvalidInput(f"Only the input can be made of several columns, not {written}.")
    return columns


def task_from(entry: Any, columns: Columns) -> Task:
    """The task that `entry` holds. The text of an error goes after the place of `entry` in its file."""
    if not isinstance(entry, dict):
        raise InvalidInput(f" must have fields such as task_id and input, not be {repr(entry)[:60]}.")
    rest = {str(key): value for key, value in _unwrapped(entry).items() if value is not None}
    try:
        turns = turns_from(rest.pop("recorded_turns")) if "recorded_turns" in rest else []
    except InvalidInput as error:
        raise InvalidInput(f": {error}") from None
    is_promptfoo = isinstance(rest.get("vars"), dict) and set(map(key_name, rest)).isdisjoint(
        NAMES["input_data"]
    )
    variables = {str(key): value for key, value in rest.pop("vars").items()} if is_promptfoo else None
    rest |= variables or {}
    keys = {key_name(key): key for key in rest}
    fields, found_as = _take_fields(rest, keys, columns, variables or ())
    if turns:
        fields = {"input_data": opening_request(turns), **fields, "recorded_turns": turns}
        found_as["input_data"] = "input_data"
    if "input_data" not in fields and "input_data" not in columns:
        if variables is None and not keys.keys().isdisjoint(PROMPTFOO_COLUMNS):
            variables = {key: value for key, value in rest.items() if not key.startswith("__")}
        if given := {key: rest.pop(key) for key in variables or () if key in rest}:
            fields["input_data"] = given if len(given) > 1 else next(iter(given.values()))
    if "input_data" not in fields:
        wanted = listing(columns.get("input_data") or NAMES["input_data"][:8])
        raise InvalidInput(
            f" has no input, only {repr(entry)[:80]}; give it one of {wanted}, or {COLUMNS_HINT}."
        )

    if "expected" not in fields and "expected" not in columns:
        fields["expected"] = _asserted_reference(rest)
    if (
        found_as.get("input_data") != "input_data"
        and fields.get("expected") is None
        and "expected" not in columns
    ):
        fields["input_data"], fields["expected"] = _without_reply(fields["input_data"])
    if found_as.get("expected") == "target" and isinstance(rest.get("choices"), list | str):
        fields["input_data"] = _with_choices(fields["input_data"], rest["choices"])

    metadata, tags = fields.get("metadata", {}), fields.get("tags", [])
    if not isinstance(metadata, dict):
        metadata = {"metadata": metadata}
    if not isinstance(tags, list):
        tags = filter(None, (tag.strip() for tag in re.split("[,;|]", str(tags))))
    fields |= {"name": str(fields.get("name", "")), "metadata": rest | metadata, "tags": list(map(str, tags))}
    try:
        return Task(**fields)
    except InvalidInput as error:
        raise InvalidInput(f": {error}") from None


def _unwrapped(entry: dict[Any, Any]) -> dict[Any, Any]:
    """OpenAI's evals put each record under `item`."""
    return entry["item"] if entry.keys() == {"item"} and isinstance(entry["item"], dict) else entry


def _take_fields(
    rest: dict[str, Any], keys: dict[str, str], columns: Columns, variables: Container[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Moves fields out of `rest`, the user's choices first. Also returns the name that each had.

    promptfoo's `variables` are all input, but for one that holds the answer.
    """
    fields: dict[str, Any] = {}
    found_as = {}
    for field, names in columns.items():
        if values := {name: rest.pop(keys[name]) for name in names if keys.get(name) in rest}:
            fields[field] = {name: values.get(name, "") for name in names} if names[1:] else values[names[0]]
    for field, known in NAMES.items():
        present = (name for name in known if keys.get(name) in rest)
        usable = (name for name in present if field == "expected" or keys[name] not in variables)
        if field not in columns and (found := next(usable, None)):
            fields[field], found_as[field] = rest.pop(keys[found]), found
    return fields, found_as


def _asserted_reference(rest: dict[str, Any]) -> Any:
    """The value of promptfoo's most exact assertion. All of them stay in the metadata."""
    listed = rest.get("assert")
    assertions = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    assertions += [_parse_assertion(str(cell)) for key, cell in rest.items() if key.startswith("__expected")]
    ranked = (each for kind in _REFERENCE_ASSERTIONS for each in assertions if each.get("type") == kind)
    return next((each.get("value") for each in ranked), None)


def _parse_assertion(cell: str) -> dict[str, str]:
    """`type:value`. Text without a known type is the exact answer."""
    found = _ASSERTION.fullmatch(cell)
    if found and ((found[2] and found[1] in _REFERENCE_ASSERTIONS) or _OTHER_ASSERTIONS.fullmatch(found[1])):
        return {"type": found[1], "value": found[2]}
    return {"type": "equals", "value": cell}


def _without_reply(given: Any) -> tuple[Any, Any]:
    """A chat that ends with the assistant holds its reference answer, which the agent must not be shown."""
    if isinstance(given, dict) and "messages" in given:
        messages, reply = _without_reply(given["messages"])
        return given | {"messages": messages}, reply
    if not isinstance(given, list) or not all(isinstance(message, dict) for message in given):
        return given, None
    roles = [str(message.get("role")).lower() for message in given]
    if "user" not in roles or roles[-1] != "assistant":
        return given, None
    asked = len(roles) - roles[::-1].index("user")
    reply = given[-1].get("content") or given[-1].get("tool_calls")
    if isinstance(reply, list) and all(isinstance(part, dict) and "text" in part for part in reply):
        reply = "\n".join(str(part["text"]) for part in reply)
    return given[:asked], reply


def _with_choices(question: Any, choices: list[Any] | str) -> Any:
    """inspect-ai's target is the letter of a choice, so the agent has to see them."""
    if not isinstance(question, str):
        return question
    if isinstance(choices, str):  # as inspect-ai splits it
        choices = [choice.strip() for choice in choices.rstrip(", ").split("," if "," in choices else None)]
    return "\n".join(
        [
            question,
            "",
            *(f"{letter}) {choice}" for letter, choice in zip(ascii_uppercase, choices, strict=False)),
        ]
    )
