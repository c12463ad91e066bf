"""A behaviour in words."""

from spantrial_evalrules.explain.source import Fact, Kind
from spantrial_evalrules.report.wording import shortened

LONGEST = 100  # characters of a name or a quotation
SENTENCES: dict[Kind, str] = {
    "tool": "calls {subject}",
    "hand_off": "hands off to {subject}",
    "no_tool": "calls no tool",
    "order": "calls {subject} before {detail}",
    "argument": "calls {subject} with {detail}",
    "argument_form": "calls {subject} with {detail}",
    "argument_given": "passes {detail} to {subject}",
    "error": "gets an error from {subject}",
    "error_message": 'gets "{detail}" from {subject}',
    "repeats": "calls {subject} {detail} times or more",
    "crash": "raises an error or times out",
    "model": "uses the model {subject}",
    "turns": "takes {detail} turns or more",
    "tag": "has the tag {subject}={detail}",
    "attribute": "has the attribute {subject}={detail}",
    "answer": 'answers "{detail}"',
    "phrase": 'says "{subject}"',
    "reason": 'fails {subject} with "{detail}"',
}


def sentence(fact: Fact, error: str = "") -> str:
    """`error` is the commonest message of a tool that fails."""
    if fact.kind == "answer" and not fact.detail:
        return "gives no answer"
    said = SENTENCES[fact.kind].format(
        subject=shortened(fact.subject, LONGEST), detail=shortened(fact.detail, LONGEST)
    )
    return f'{said} (most often "{shortened(error, LONGEST)}")' if error else said
