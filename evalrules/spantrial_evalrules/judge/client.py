"""Get a verdict from a model, and tell a fault of one trace from one that no request gets past."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace

from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponse

from spantrial_evalrules.judge.budget import Budget, CapReached
from spantrial_evalrules.judge.config import JudgeConfig
from spantrial_evalrules.judge.connection import TOO_LONG, Connection
from spantrial_evalrules.judge.context import Context
from spantrial_evalrules.judge.question import SAMPLE, Question
from spantrial_evalrules.judge.replies import OUT_OF_RANGE, error, parse_verdict
from spantrial_evalrules.plaintext import one_line
from spantrial_evalrules.verdict import Verdict

FATAL_STATUSES = (401, 402, 404, 405)  # a wrong key, address or model name, or no credit
REFUSED_STATUSES = (400, 422)
FIRST_REPLY_SECONDS = 2.0  # other requests wait this long for the first, which shows most wrong settings
MAX_REASON = 400  # characters of a server's error
SAMPLE_OUTPUT_TOKENS = 16  # the fewest that every server allows
NO_VISION = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)

Failure = (ModelAPIError, UnexpectedModelBehavior)


class Judge:
    """One run's client. Once `stop_reason` is set it sends nothing, and the run should end."""

    def __init__(self, config: JudgeConfig) -> None:
        self._config, self._budget, self._connection = config, Budget(config), Connection(config)
        self._form = self._first_form = self._connection.first_form()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._replies = 0
        self.stop_reason = ""

    async def ask(self, question: Question) -> Verdict:
        if self._loop is asyncio.get_running_loop():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_replied.wait(), FIRST_REPLY_SECONDS)
        else:
            self._start()
        try:
            return error(self.stop_reason) if self.stop_reason else await self._verdict(question)
        except CapReached as reached:
            return error(str(reached))
        except Failure as failure:
            return await self._after_failure(failure, question)
        finally:
            self._has_replied.set()

    async def close(self) -> None:
        await self._connection.close()

    def _start(self) -> None:
        if self._loop:  # connections and locks cannot be used on another event loop
            self._connection = Connection(self._config)
        self._loop, self._has_replied = asyncio.get_running_loop(), asyncio.Event()
        self._context, self._sampling = Context(self._count_tokens), asyncio.Lock()

    async def _verdict(self, question: Question) -> Verdict:
        config, context = self._config, self._context
        if question.images and not await self._reads_images():
            return Verdict(
                status="unscored", reason=f"the input has an image, which {config.model} does not read"
            )
        sent = question.shortened(context.max_bytes)
        while True:
            try:
                response = await self._request(sent)
            except ModelHTTPError as refusal:
                too_long = refusal.status_code in REFUSED_STATUSES and TOO_LONG.search(str(refusal.body))
                shorter = question.shortened(sent.size // 2)
                if not (too_long or refusal.status_code == 413) or shorter.size >= sent.size:
                    raise
                if too_long and not sent.images:
                    context.shrink(sent)
                sent = shorter
                continue
            # A provider's own server refuses a request that is too long.
            if config.base_url and await context.was_cut(sent, response.usage.input_tokens):
                shorter = question.shortened(context.max_bytes)
                if shorter.size >= sent.size:
                    return self._too_small(sent)
                sent = shorter
                continue
            verdict = parse_verdict(response, question.wants_message)
            if question.wants_message:
                return verdict
            if verdict.reason.startswith(OUT_OF_RANGE) and not (response.metadata or {}).get("listed_scores"):
                self._form = replace(self._form, listed_scores=True)
                continue
            if sent.size < question.size and verdict.status == "scored":
                return replace(
                    verdict, reason=f"{verdict.reason} (The trace was shortened to fit the judge.)"
                )
            return verdict

    async def _request(self, question: Question, max_tokens: int | None = None) -> ModelResponse:
        """A setting that the server refuses is changed, for this request and the later ones."""
        while True:
            form = self._form
            try:
                async with self._budget.reserve(question):
                    sent = replace(form, max_tokens=max_tokens or form.max_tokens)
                    response = await self._connection.request(question, sent)
                    self._budget.record(question, response)
            except ModelHTTPError as refusal:
                if refusal.status_code in REFUSED_STATUSES and self._form == form:
                    self._form = form.after_refusal(str(refusal.body), self._first_form)
                if self._form == form:
                    raise
            else:
                self._replies += 1
                return replace(response, metadata={"listed_scores": form.listed_scores})

    async def _count_tokens(self, question: Question) -> int:
        return (await self._request(question, SAMPLE_OUTPUT_TOKENS)).usage.input_tokens

    async def _reads_images(self) -> bool:
        if self._config.images is not None:
            return self._config.images
        return self._config.base_url is None or await self._context.reads_images()

    def _too_small(self, sent: Question) -> Verdict:
        problem = f"{self._config.model} reads only {self._context.tokens:,} tokens"
        if not sent.images:
            self.stop_reason = (
                f"The judge {problem}, too few for the criterion and a trace. Raise its context; "
                "for Ollama, set OLLAMA_CONTEXT_LENGTH."
            )
        return error(f"the judge {problem}, too few for this trace")

    async def _after_failure(self, failure: Exception, question: Question) -> Verdict:
        """If a harmless sample fails too, the fault is not the trace's."""
        status, problem = self._describe(failure)
        if status in FATAL_STATUSES:
            self.stop_reason = f"The {problem}"
        elif status != 413:
            replies = self._replies
            async with self._sampling:
                try:
                    if not self.stop_reason and self._replies == replies:
                        await self._count_tokens(SAMPLE)
                except CapReached:
                    pass
                except Failure as again:
                    if self._replies == replies:  # a server that answers others is only busy
                        self.stop_reason = f"The {self._describe(again)[1]}"
        if question.images and (status in REFUSED_STATUSES or NO_VISION.search(problem)):
            return Verdict(status="unscored", reason=f"the input has an image, and the {problem}")
        return error(f"the {problem}")

    def _describe(self, failure: Exception) -> tuple[int | None, str]:
        status, detail = None, str(failure)
        if isinstance(failure, ModelHTTPError):
            body = failure.body.get("error", failure.body) if isinstance(failure.body, dict) else failure.body
            status = failure.status_code
            detail = f"HTTP {status}: {body.get('message', body) if isinstance(body, dict) else body}"
        if key := self._config.key():
            detail = detail.replace(key, "[key]")  # reasons are stored, and servers quote a wrong key
        return status, f"judge {self._config.model} failed with {one_line(detail, MAX_REASON)}"
