"""A behaviour in words."""

from collections.abc import Iterator

from spantrial_evalrules.explain.behaviours import Behaviour, Behaviours
from spantrial_evalrules.explain.contrast import Observations
from spantrial_evalrules.explain.report import rounded_share
from spantrial_evalrules.explain.source import Fact, Kind
from spantrial_evalrules.report.wording import shortened

LONGEST = 100  # characters of a name or a quotation
OFTEN_FAILS = 0.25  # of the conversations that call a tool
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


def described(behaviour: Behaviour, behaviours: Behaviours, sides: Observations) -> tuple[str, list[str]]:
    """Its label and its echoes, whose figures are of the conversations that were searched."""

    def said(each: Behaviour) -> str:
        kind, tool, _ = each.fact
        among = (sides.weight > 0) & (sides.in_b == each.more)
        return sentence(each.fact, behaviours.commonest_error(tool, among) if kind == "error" else "")

    def errors(each: Behaviour) -> Iterator[str]:
        """Of a tool that is called more, if it often fails then."""
        error = Fact("error", each.fact.subject, "")
        if each.fact.kind == "tool" and each.more and all(echo.fact != error for echo in behaviour.echoes):
            among = (sides.weight > 0) & sides.in_b & each.holds
            if (share := behaviours.share(error, among)) >= OFTEN_FAILS:
                message = behaviours.commonest_error(error.subject, among)
                yield f"in {rounded_share(share)} of these it {sentence(error, message)}"

    echoes = list(errors(behaviour))
    for echo in behaviour.echoes:
        a, b = (rounded_share(float(rate)) for rate in sides.of(echo.holds).means()[:2])
        echoes += [f"{said(echo)} ({b} against {a})", *errors(echo)]
    return said(behaviour), echoes


def sentence(fact: Fact, error: str = "") -> str:
    """`error` is the commonest message of a tool that fails."""
    if fact.kind == "answer" and not fact.detail:
        return "gives no answer"
    said = SENTENCES[fact.kind].format(
        subject=shortened(fact.subject, LONGEST), detail=shortened(fact.detail, LONGEST)
    )
    return f'{said} (most often "{shortened(error, LONGEST)}")' if error else said
