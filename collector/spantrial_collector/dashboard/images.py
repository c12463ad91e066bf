"""Images whose bytes a trace holds. One at a URL is not fetched: a page loads nothing from elsewhere."""

from spantrial_evalrules.judge.images import digest_in, held_images
from spantrial_evalrules.plaintext import MEDIA_LINE
from spantrial_evalrules.trace import Trace


def named_images(trace: Trace, text: str | None) -> list[str]:
    """The digests of the images that a message names and its trace holds."""
    named = [digest for line in MEDIA_LINE.findall(text or "") if (digest := digest_in(line))]
    held = {digest for span in trace.spans for digest in held_images(span)} if named else set()
    return [digest for digest in dict.fromkeys(named) if digest in held]


def user_images(trace: Trace) -> list[str]:
    """Also those that the app added to the user's message before it called a model."""
    latest = (
        next((message.text for message in reversed(span.input_messages) if message.role == "user"), "")
        for span in trace.spans
    )
    return named_images(trace, "\n".join(dict.fromkeys([trace.input or "", *latest])))
