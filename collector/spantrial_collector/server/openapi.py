"""The API's OpenAPI description, made from the operations' annotations and docstrings."""

import inspect
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any, get_type_hints

import orjson
import pyarrow as pa
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema
from starlette.requests import Request
from starlette.responses import Response

from spantrial_collector.server.api import all_operations, arguments_model
from spantrial_collector.server.refusals import JSON
from spantrial_collector.store.service import API_PREFIX, ARROW_STREAM, READ_OPERATIONS

Schema = dict[str, Any]

OPENAPI_PATH = API_PREFIX + "openapi.json"
_SCHEMAS = "#/components/schemas/"
_TEXT = {"type": "string"}
_ROWS = {
    ARROW_STREAM: {},
    JSON: {"schema": {"type": "array", "items": {"type": "object", "additionalProperties": True}}},
}
_ERROR = {
    "type": "object",
    "properties": {"code": {"type": "integer", "description": "gRPC's code."}, "message": _TEXT},
    "required": ["code", "message"],
}
_SCORE = {
    "type": "object",
    "description": "Give the `trace_id`, `session_id` or `user_id` that it is about.",
    "properties": {
        "value": {"type": ["boolean", "number", "string"]},
        "time": {"type": "string", "format": "date-time"},
        **dict.fromkeys(["name", "trace_id", "session_id", "user_id", "span_id", "id", "label"], _TEXT),
        "comment": _TEXT,
    },
    "required": ["name"],
}


class _Schemas(GenerateJsonSchema):
    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        """A result's NaN is sent as null."""
        number = super().float_schema(schema)
        return number | {"type": ["number", "null"]} if self.mode == "serialization" else number

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A result has every field, also those with a default."""
        return self.mode == "serialization" or super().field_is_required(field, total)


def describe_api(_: Request) -> Response:
    return Response(_document(), media_type=JSON)


@cache
def _document() -> bytes:
    operations = dict(sorted(all_operations().items()))
    types: list[tuple[str, JsonSchemaMode, TypeAdapter[Any]]] = []
    for name, op in operations.items():
        types.append((name, "validation", TypeAdapter(arguments_model(op))))
        if (result := get_type_hints(op)["return"]) not in (pa.Table, pa.RecordBatchReader):
            types.append((name, "serialization", TypeAdapter(result)))
    schemas, shared = TypeAdapter.json_schemas(
        types, ref_template=_SCHEMAS + "{model}", schema_generator=_Schemas
    )
    paths = {"scores": _scores()} | {
        name: _operation(op, schemas[name, "validation"], schemas.get((name, "serialization")))
        for name, op in operations.items()
    }
    return orjson.dumps(
        {
            "openapi": "3.1.0",
            "info": {"title": "spantrial", "version": version("spantrial")},
            "paths": {API_PREFIX + name: {"post": post} for name, post in paths.items()},
            "components": {
                "schemas": shared["$defs"] | {"Error": _ERROR, "NewScore": _SCORE},
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
            "security": [{"key": []}, {}],
            "tags": [
                {"name": "read", "description": "A read key or the API key may call these."},
                {"name": "write", "description": "These need the API key."},
                {"name": "ingest", "description": "An ingest key or the API key may call these."},
            ],
        }
    )


def _operation(op: Callable[..., Any], arguments: Schema, result: Schema | None) -> Schema:
    tag = "read" if op.__name__ in READ_OPERATIONS else "write"
    content = _ROWS if result is None else {JSON: {"schema": result}}
    return _post(op.__name__, tag, inspect.getdoc(op) or "", arguments, content)


def _scores() -> Schema:
    score = {"$ref": _SCHEMAS + "NewScore"}
    accepted = {"type": "object", "properties": {"accepted": {"type": "integer"}}, "required": ["accepted"]}
    arguments = {"oneOf": [score, {"type": "array", "items": score}]}
    description = "Store one score, or all of a list or none of it."
    return _post("scores", "ingest", description, arguments, {JSON: {"schema": accepted}})


def _post(name: str, tag: str, description: str, arguments: Schema, content: Schema) -> Schema:
    return {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "description": description,
        "tags": [tag],
        "requestBody": {"required": True, "content": {JSON: {"schema": arguments}}},
        "responses": {
            "200": {"description": "The result.", "content": content},
            "default": {
                "description": "A refusal.",
                "content": {JSON: {"schema": {"$ref": _SCHEMAS + "Error"}}},
            },
        },
    }
