"""`st.init`, `st.flush` and `st.shutdown`."""

import atexit
import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from spantrial import target
from spantrial.tracing import options, patches
from spantrial.tracing.capture.privacy import Mask, Privacy
from spantrial.tracing.context import active, streams
from spantrial.tracing.context.scope import EMPTY_SCOPE, agent_scope
from spantrial.tracing.context.settings import Settings
from spantrial.tracing.delivery import sigterm
from spantrial.tracing.options import option, switch
from spantrial.tracing.report import FlushReport, forget_warnings, warn_once
from spantrial_collector.store.spool import Spool
from spantrial_evalrules.errors import InvalidInput

if TYPE_CHECKING:
    from spantrial.tracing.delivery.pipeline import Pipeline
    from spantrial_evalrules.specs import DecisionSpec

_changing = threading.RLock()
_turned_off = False
_pipeline: "Pipeline | None" = None
_last_privacy: Privacy | None = None  # for scores that come after `st.shutdown`
_patched: bool | None = None  # the `instrument` that the present patches were made for


def init(
    agent_name: str | None = None,
    agent_version: str | None = None,
    spec: "DecisionSpec | None" = None,
    *,
    environment: str | None = None,
    endpoint: str | None = None,
    grpc_endpoint: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    capture_content: bool | None = None,
    mask: Mask | None = None,
    mask_pii: bool | None = None,
    hash_key: str | None = None,
    spool_limit_mb: float | None = None,
    instrument: bool | None = None,
    enabled: bool | None = None,
) -> None:
    """Start tracing. A later call flushes, then replaces every setting.

    An argument that is left out is read from `SPANTRIAL_<NAME>`, except `spec` and `mask`.

    Args:
        agent_name: The agent that traces are filed under.
        agent_version: Its version, by which runs are compared.
        spec: The model, prompts and tools of this version.
        environment: Such as `staging`.
        endpoint: A collector's base URL. Without one, spans go to `data_dir`.
        grpc_endpoint: A URL to send spans to by gRPC. Queries still use `endpoint`.
        data_dir: The folder of the store and the spool; `./.spantrial` by default.
        api_key: Sent to the collector as a bearer token.
        headers: Further headers for the collector, or for a gateway in front of it.
        capture_content: False records no prompts, answers, arguments or results.
        mask: Rewrites every text before it is stored or sent. Secrets are masked in any case.
        mask_pii: True masks emails, and phone, card, bank and social security numbers.
        hash_key: A secret by which masked or unrecorded inputs can be paired across versions. It also
            keeps a masked id's pseudonym the same on every machine; by default each data folder has a key.
        spool_limit_mb: The disk space for unsent spans, 1024 by default. Past it, new spans are dropped.
        instrument: False leaves model clients and agent frameworks alone.
        enabled: False turns tracing off.

    Raises:
        InvalidInput: A setting cannot be used.
    """
    global _turned_off
    where = target.resolve(endpoint, data_dir, api_key, headers)
    if mask is not None and not callable(mask):
        raise InvalidInput(
            "mask must be a function from text to text; for the built-in masks use mask_pii=True."
        )
    pipeline = None
    if switch("enabled", enabled, True) and not options.otel_is_disabled():
        from spantrial.tracing.delivery.pipeline import Destination, Pipeline

        privacy = Privacy(
            switch("capture_content", capture_content, True),
            mask,
            switch("mask_pii", mask_pii, False),
            option("hash_key", hash_key),
            where,
        )
        connect = options.connection(where, option("grpc_endpoint", grpc_endpoint))
        settings = Settings(
            agent_scope(option("agent_name", agent_name), option("agent_version", agent_version), spec),
            privacy,
            options.resource(option("environment", environment)),
        )
        spool = Spool(where.data_dir, outbound=connect is not None)
        limit = options.spool_limit(option("spool_limit_mb", spool_limit_mb))
        pipeline = Pipeline(settings, Destination(spool, limit, connect))
    instrument = switch("instrument", instrument, True)
    with _changing:
        previous = _pipeline
        target.choose(where)
        forget_warnings()
        _turned_off = pipeline is None
        _start(pipeline, instrument)
        if previous:
            previous.close(None)


def flush(timeout: float | None = None) -> FlushReport:
    """Deliver what has been traced, and what earlier processes left in the spool.

    Args:
        timeout: Seconds to keep trying. Without it, give up at once if the collector is unreachable.
    """
    pipeline = _pipeline
    return pipeline.flush(timeout) if pipeline else FlushReport()


def shutdown(timeout: float | None = None) -> FlushReport:
    """Flush, undo every patch, and stop tracing until the next `st.init`. A normal exit does this by itself.

    Args:
        timeout: Seconds to keep trying, as in `st.flush`.
    """
    global _turned_off
    with _changing:
        pipeline, _turned_off = _pipeline, False
        active.pipeline = None
        report = pipeline.close(timeout) if pipeline else FlushReport()
        _start(None, instrument=False)
        return report


_recordings = 0  # open `recording` blocks; the last one to end shuts tracing down


@contextlib.contextmanager
def recording() -> Iterator[None]:
    """Tracing for the length of a block, in a process that may not have called `st.init`."""
    global _recordings
    with _changing:
        borrowed = _recordings > 0 or (active.pipeline is None and not _turned_off)
        if borrowed and not _recordings:
            chosen = target.current()
            follows_environment = chosen == target.resolve()
            init(
                endpoint=chosen.endpoint,
                data_dir=chosen.data_dir,
                api_key=chosen.api_key,
                headers=dict(chosen.headers) or None,
            )
            target.choose(None if follows_environment else chosen)
        _recordings += borrowed
    try:
        yield
    finally:
        with _changing:
            _recordings -= borrowed
            if borrowed and not _recordings:
                shutdown()


def pipeline_for_scores() -> "Pipeline | None":
    """In a process that has not called `st.init`, such as a feedback worker. Spans stay off."""
    global _pipeline
    with _changing:
        if _pipeline or _turned_off or options.otel_is_disabled() or not switch("enabled", None, True):
            return _pipeline
        from spantrial.tracing.delivery.pipeline import Destination, Pipeline

        where = target.current()
        # The app's masks are unknown here, so no text may leave.
        privacy = Privacy(False, None, switch("mask_pii", None, False), option("hash_key", None), where)
        connect = options.connection(where, option("grpc_endpoint", None))
        limit = options.spool_limit(option("spool_limit_mb", None))
        destination = Destination(Spool(where.data_dir, outbound=connect is not None), limit, connect)
        _pipeline = Pipeline(Settings(EMPTY_SCOPE, _last_privacy or privacy, {}), destination)
        _patch_exits()
        _watch_the_process()
        _pipeline.send_leftovers()
        if _last_privacy is None:
            place = "the collector of SPANTRIAL_ENDPOINT" if connect else where.data_dir
            warn_once("no init", f"st.init was not called, so scores go to {place}, without their comments")
        return _pipeline


def privacy_with(mask: Mask | None, mask_pii: bool | None) -> Privacy:
    """The masks of the last `st.init`, else of the environment, but for those that are given here."""
    if mask is not None and not callable(mask):
        raise InvalidInput("mask must be a function from text to text.")
    hook, personal = (_last_privacy.hook, _last_privacy.personal) if _last_privacy else (None, False)
    if mask_pii is None:
        mask_pii = personal or switch("mask_pii", None, False)
    return Privacy(True, mask or hook, mask_pii, None)


def _start(pipeline: "Pipeline | None", instrument: bool) -> None:
    global _pipeline, _patched, _last_privacy
    active.pipeline = _pipeline = pipeline
    _last_privacy = pipeline.settings.privacy if pipeline else _last_privacy
    if pipeline is None or _patched != instrument:
        patches.undo()
        _patched = None
    if pipeline is None:
        sigterm.stop()
        return
    if _patched is None:
        _patch(instrument)
        _patched = instrument
    _watch_the_process()
    pipeline.send_leftovers()


def _patch(instrument: bool) -> None:
    from spantrial.tracing.integrations import (
        bridge,
        dependencies,
        frameworks,
        instrumentors,
        pools,
        responses,
    )

    _patch_exits()
    of_models = [frameworks, instrumentors] if instrument else []
    for integration in (bridge, dependencies, pools, responses, *of_models):
        integration.patch()


def _patch_exits() -> None:
    # Celery, RQ and multiprocessing end a child by `os._exit`, and uvicorn ends by raising SIGTERM again.
    # Neither runs exit handlers.
    patches.wrap(os, "_exit", _exit)
    patches.wrap(os, "kill", _kill)
    patches.wrap(signal, "raise_signal", _raise_signal)


def _exit(end: Callable[..., None], *args: int, **kwargs: int) -> None:
    try:
        if _pipeline:
            _pipeline.flush_before_kill()
    finally:
        end(*args, **kwargs)


def _kill(kill: Callable[[int, int], None], pid: int, number: int, /) -> None:
    if pid == os.getpid():
        _raise_signal(functools.partial(kill, pid), number)
    else:
        kill(pid, number)


def _raise_signal(send: Callable[[int], None], number: int, /) -> None:
    is_fatal = number in (signal.SIGTERM, signal.SIGINT) and signal.getsignal(number) is signal.SIG_DFL
    if is_fatal and _pipeline and os.getpid() != 1:  # the first process of a container ignores them
        _pipeline.flush_before_kill()
        sigterm.release()
    send(number)


@functools.cache
def _watch_the_process() -> None:
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def _at_exit() -> None:
    if _pipeline:
        streams.end_open_streams()
        _pipeline.close_at_exit()
    sigterm.stop()


def _after_fork() -> None:
    global _changing, _pipeline
    _changing = threading.RLock()
    if inherited := _pipeline:
        inherited.abandon()
        _pipeline = type(inherited)(inherited.settings, inherited.destination)
        active.pipeline = active.pipeline and _pipeline
