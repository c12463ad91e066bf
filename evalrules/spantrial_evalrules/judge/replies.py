"""Read a judge's reply, and accept nothing but its own structured answer."""

import re

import pydantic
from pydantic_ai.messages import ModelResponse

from spantrial_evalrules.verdict import Verdict

MAX_QUOTED_CHARACTERS = 120
OUT_OF_RANGE = "the judge's score is not from 0 to 1"

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Answer(pydantic.BaseModel, strict=True):
    reason: str
    passed: bool
    score: float


class Message(pydantic.BaseModel, strict=True):
    message: str


def parse_verdict(response: ModelResponse, wants_message: bool = False) -> Verdict:
    """The whole reply must be the verdict, fenced or not: JSON inside prose may quote the agent.

    With `wants_message`, the verdict's reason is that message.
    """
    text = ("".join(call.args_as_json_str() for call in response.tool_calls) or response.text or "").strip()
    refusal = (response.provider_details or {}).get("refusal")
    if refusal or response.finish_reason == "content_filter":
        why = str(refusal or text or "no reason was given")
        return error(f"the judge refused to answer: {why[:MAX_QUOTED_CHARACTERS]}")
    try:
        bare = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
        if wants_message:
            return Verdict(reason=Message.model_validate_json(bare).message.strip())
        answer = Answer.model_validate_json(bare)
    except pydantic.ValidationError as invalid:
        first = invalid.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        if response.finish_reason == "length":
            problem = f"it was cut off after {response.usage.output_tokens:,} tokens"
        wanted = "message" if wants_message else "verdict"
        return error(f"the judge's answer is not a {wanted} ({problem}): {text[:MAX_QUOTED_CHARACTERS]!r}")
    if not 0 <= answer.score <= 1:
        return error(f"{OUT_OF_RANGE}: {answer.score:g}")
    return Verdict(answer.passed, answer.score, answer.reason)


def error(reason: str) -> Verdict:
    return Verdict(status="error", reason=reason)
