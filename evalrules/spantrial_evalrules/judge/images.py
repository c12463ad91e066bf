"""The images that a trace's input names, found again in its spans."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spantrial_evalrules.plaintext import MEDIA_LINE
from spantrial_evalrules.trace import Span, Trace

MAX_IMAGES = 20  # in one request

_DIGEST = re.compile(r"sha256 ([0-9a-f]+)\]$")
_URL = re.compile(r"https?://[^\s\"'\\<>]+")
_SOURCE = re.compile(rf"{_URL.pattern}|[A-Za-z0-9+/]{{24,}}={{0,2}}")
_FORMATS = {"iVBOR": "png", "/9j/": "jpeg", "R0lGO": "gif", "UklGR": "webp"}  # by their start in base64


class Image(NamedTuple):
    media_type: str
    base64: str


class NotShown(Exception):
    """Why a judge cannot be shown all of an input."""


def images_of(judged: Sequence[Trace], context: Sequence[Trace]) -> tuple[str, ...]:
    """Each as a URL, oldest first. Those of the `context` are added if all of them can be."""
    needed = [_find(line, turn) for turn in judged for line in MEDIA_LINE.findall(turn.input or "")]
    if len(needed) > MAX_IMAGES:
        raise NotShown(f"it has {len(needed)} images, and a judge is shown at most {MAX_IMAGES}")
    try:
        earlier = images_of(context, ()) if context else ()
    except NotShown:
        earlier = ()
    return (*earlier, *needed) if len(earlier) + len(needed) <= MAX_IMAGES else tuple(needed)


def held_images(span: Span) -> dict[str, Image]:
    """The images whose bytes are anywhere in a span, by the digest that a message's line gives."""
    return {_digest_of(source): image for source in _sources(span) if (image := _as_image(source))}


def digest_in(line: str) -> str | None:
    return found[1] if (found := _DIGEST.search(line)) else None


def _find(line: str, turn: Trace) -> str:
    if not line.startswith("[image"):
        raise NotShown(f"a judge is shown only text and images, and the input has {line}")
    if not (digest := digest_in(line)):
        if url := _URL.search(line[:-1]):
            return url[0]
    else:
        for source in (source for span in turn.spans for source in _sources(span)):
            if _digest_of(source).startswith(digest):
                if source.startswith(("http://", "https://")):
                    return source
                if image := _as_image(source):
                    return f"data:{image.media_type};base64,{image.base64}"
    raise NotShown(f"the trace does not hold {line} as a URL or as a PNG, JPEG, GIF or WebP")


def _sources(span: Span) -> Iterator[str]:
    return (found for text in _texts([span.attributes, span.events]) for found in _SOURCE.findall(text))


def _digest_of(source: str) -> str:
    return hashlib.sha256(source.encode(errors="replace")).hexdigest()[:12]


def _as_image(source: str) -> Image | None:
    kind = next((kind for start, kind in _FORMATS.items() if source.startswith(start)), None)
    return Image(f"image/{kind}", source) if kind and len(source) % 4 == 0 else None


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value.replace("\\/", "/")
    elif isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts(child)
