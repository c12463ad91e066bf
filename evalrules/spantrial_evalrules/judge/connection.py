"""Requests to a judge's server, in a form that the server accepts."""

import base64
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import httpx2
import pydantic_ai
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    BinaryContent,
    ImageUrl,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.judge.config import MAX_OUTPUT_TOKENS, JudgeConfig
from spantrial_evalrules.judge.question import Question

RETRIES = 5  # by the provider's client, which backs off and obeys Retry-After
SMALL_OUTPUT_TOKENS = 500  # for a server that counts the room for output against a small context
PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
TOO_LONG = re.compile(
    r"context|too (?:long|large|many tokens)|maximum (?:\w+ ){0,2}(?:length|tokens)|token limit"
    r"|reduce the length",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Form:
    """The choices on which servers differ."""

    temperature: float | None
    output: Literal["json", "tool"] = "json"
    max_tokens: int = MAX_OUTPUT_TOKENS
    old_token_field: bool = False  # `max_tokens`; Ollama ignores `max_completion_tokens`
    listed_scores: bool = False  # a small model needs the schema to hold it between 0 and 1

    def after_refusal(self, reason: str, first: "Form") -> "Form":
        """Without the setting that the server's reason names. Each setting changes only once."""
        if "temperature" in reason and self.temperature is not None:
            return replace(self, temperature=None)
        names_output = re.search(rf"max_(?:completion_|new_)?tokens|\b{MAX_OUTPUT_TOKENS}\b", reason)
        if names_output and (TOO_LONG.search(reason) or re.search("at most|less than|must be <| > ", reason)):
            return replace(self, max_tokens=SMALL_OUTPUT_TOKENS)
        if re.search("max_(?:completion_)?tokens", reason):
            return replace(self, old_token_field=not first.old_token_field)
        if re.search("response_format|json_schema|output_config|structured output", reason, re.IGNORECASE):
            return replace(self, output="tool")
        return self


class Connection:
    """It belongs to one event loop."""

    def __init__(self, config: JudgeConfig) -> None:
        self._config = config
        hooks = [self._drop_ambient_headers] if config.base_url else []
        self._http = httpx2.AsyncClient(
            event_hooks={"request": hooks, "response": [_mark_error]},
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        )
        self._models = _models(config, self._http)

    def first_form(self) -> Form:
        is_openai, profile = self._config.provider == "openai", self._models[False].profile
        takes_temperature = is_openai and not profile.get("openai_supports_reasoning")
        return Form(
            temperature=self._config.temperature if takes_temperature or self._config.temperature else None,
            output="json" if is_openai or profile.get("supports_json_schema_output") else "tool",
            old_token_field=takes_temperature and self._config.base_url is not None,
        )

    async def request(self, question: Question, form: Form) -> ModelResponse:
        settings = ModelSettings(max_tokens=form.max_tokens, timeout=self._config.timeout)
        if form.temperature is not None:
            settings["temperature"] = form.temperature
        shown = (
            [question.transcript, *_image_parts(question.images)] if question.images else question.transcript
        )
        return await model_request(
            self._models[form.old_token_field],
            [ModelRequest([SystemPromptPart(question.instructions), UserPromptPart(shown)])],
            model_settings=settings,
            model_request_parameters=_parameters(form, question),
            instrument=False,
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def _drop_ambient_headers(self, request: httpx2.Request) -> None:
        """The providers' clients add headers from the environment, which a named host must not get."""
        for name in request.headers.keys() - PLAIN_HEADERS - {"anthropic-version", "anthropic-beta"}:
            del request.headers[name]
        if key := self._config.key():
            is_openai = self._config.provider == "openai"
            request.headers.update({"authorization": f"Bearer {key}"} if is_openai else {"x-api-key": key})


async def _mark_error(response: httpx2.Response) -> None:
    """Some gateways pass on an error with status 200, and OpenAI reports a lack of credit as a rate limit."""
    with suppress(ValueError, KeyError, TypeError):
        if response.status_code in (200, 429) and (error := json.loads(await response.aread())["error"]):
            code = error.get("code") if isinstance(error, dict) else None
            if code == "insufficient_quota":
                response.headers["x-should-retry"] = "false"
            if response.status_code == 200:
                response.status_code = code if isinstance(code, int) and 400 <= code < 600 else 502


def _parameters(form: Form, question: Question) -> ModelRequestParameters:
    scores = {"enum": [tenths / 10 for tenths in range(11)]} if form.listed_scores else {}
    name, fields = (
        ("message", {"message": {"type": "string", "description": "Empty if there is nothing to say"}})
        if question.wants_message
        else (
            "verdict",
            {
                "reason": {"type": "string"},
                "passed": {"type": "boolean", "description": "Whether the criterion is met"},
                "score": {"type": "number", "description": "From 0 to 1", **scores},
            },
        )
    )
    schema = {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    if form.output == "json":
        output = OutputObjectDefinition(schema, name=name, strict=True)
        return ModelRequestParameters(output_mode="native", output_object=output)
    tool = ToolDefinition(name=name, parameters_json_schema=schema, kind="output")
    return ModelRequestParameters(output_mode="tool", output_tools=[tool], allow_text_output=False)


def _image_parts(urls: Sequence[str]) -> list[BinaryContent | ImageUrl]:
    """An address is passed on for the judge's server to fetch. Nothing is fetched from here."""
    parts: list[BinaryContent | ImageUrl] = []
    for url in urls:
        header, _, data = url.partition(";base64,")
        if url.startswith("data:"):
            parts.append(BinaryContent(base64.b64decode(data), media_type=header.removeprefix("data:")))
        else:
            parts.append(ImageUrl(url, media_type="image/png"))
    return parts


def _models(config: JudgeConfig, http: httpx2.AsyncClient) -> dict[bool, Model]:
    """By `Form.old_token_field`."""
    # A client that is given no key takes one from the environment.
    options: dict[str, Any] = {"api_key": config.key() or "none", "max_retries": RETRIES, "http_client": http}
    if config.base_url:
        options["base_url"] = config.base_url
    if config.provider == "openai":
        from openai import AsyncOpenAI
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OpenAIProvider(openai_client=AsyncOpenAI(**options))
        return {
            old: OpenAIChatModel(
                config.model_name,
                provider=provider,
                profile=OpenAIModelProfile(openai_chat_supports_max_completion_tokens=not old),
            )
            for old in (False, True)
        }
    if pydantic_ai.__version__.startswith("2.31."):  # it allows releases of `anthropic` that it cannot use
        raise InvalidInput(
            "An anthropic: judge needs a newer pydantic-ai: pip install '.[judge-anthropic]' in a clone."
        )
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(**options, open_telemetry=False)
    model = AnthropicModel(config.model_name, provider=AnthropicProvider(anthropic_client=client))
    return {False: model, True: model}
