"""Find out what a server silently leaves out of a request, from the tokens that it reports."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from pydantic_ai.exceptions import ModelHTTPError

from spantrial_evalrules.judge.question import SAMPLE, Question

MIN_CONTEXT = 256  # no model has less, so a smaller count is not of the whole request
PADDING_TOKENS = 64
MIN_IMAGE_TOKENS = 16  # a model that reads the sample image spends more on it
ROUND_SIZES, ROUND_SLACK = (100, 256), 2  # contexts are set to multiples of these
SHRINK = 0.7
ROOM_FOR_ANSWER = 200  # tokens

# Tokenizers split text at least this finely.
_PIECE = re.compile(r"[^\W\d_]{1,20}|\d{1,3}|[^\w\s]+")
_BLACK_SQUARE = (  # 256 pixels a side
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAQAAAAEAAQAAAAB0CZXLAAAAH0lEQVR42u3BAQ0AAADCoP"
    "dPbQ43oAAAAAAAAAAAvg0hAAABYOSdlwAAAABJRU5ErkJggg=="
)

CountTokens = Callable[[Question], Awaitable[int]]


class Context:
    """What is known of one server's limits. `count` asks it how many tokens a request has."""

    def __init__(self, count: CountTokens) -> None:
        self._count = count
        self._lock = asyncio.Lock()
        self.tokens: int | None = None  # once it has cut a request
        self.max_bytes: int | None = None  # of a request that is expected to fit
        self._largest_whole = 0  # tokens
        self._tokens_per_piece = 1.0  # the fewest in a request that was read whole
        self._constant: int | None = None  # a count that it gives for any request
        self._reads_images: bool | None = None

    async def was_cut(self, question: Question, reported: int) -> bool:
        """A doubtful count is tested by adding text: it grows only if the server reads all of it."""
        if not MIN_CONTEXT <= reported < question.size / 2 + 2_000 * len(question.images):
            return False
        async with self._lock:
            if reported == self._constant:
                return False
            pieces = len(_PIECE.findall(question.text))
            too_few = reported < 0.95 * self._tokens_per_piece * pieces
            is_round = any(-reported % size <= ROUND_SLACK for size in ROUND_SIZES)
            if reported != self.tokens:
                if not (too_few or (is_round and reported > self._largest_whole)):
                    return False
                padded = await self._count(_padded(question))
                if padded >= reported + PADDING_TOKENS / 2:
                    self._largest_whole = max(self._largest_whole, reported)
                    self._tokens_per_piece = min(self._tokens_per_piece, reported / pieces)
                    return False
                if await self._count(SAMPLE) == reported:
                    self._constant = reported
                    return False
            self.tokens = reported
            self.shrink(question, min(SHRINK, SHRINK * (reported - ROOM_FOR_ANSWER) / pieces))
            return True

    def shrink(self, too_long: Question, share: float = SHRINK) -> None:
        self.max_bytes = min(self.max_bytes or too_long.size, int(too_long.size * share))

    async def reads_images(self) -> bool:
        """Ollama, for one, answers as usual when its model has no vision."""
        async with self._lock:
            if self._reads_images is None:
                plain = await self._count(SAMPLE)
                try:
                    with_image = await self._count(replace(SAMPLE, images=(_BLACK_SQUARE,)))
                except ModelHTTPError as refusal:
                    if refusal.status_code not in (400, 404, 415, 422) and "image" not in str(refusal.body):
                        raise
                    self._reads_images = False
                else:
                    # If the count does not follow the text either, only a refusal can tell.
                    grew = with_image >= plain + MIN_IMAGE_TOKENS
                    self._reads_images = grew or await self._count(_padded(SAMPLE)) == plain
            return self._reads_images


def _padded(question: Question) -> Question:
    return replace(question, transcript=question.transcript + " end" * PADDING_TOKENS)
