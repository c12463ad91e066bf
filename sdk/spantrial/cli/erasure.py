"""Erasing a user or a session under its id, and under the pseudonym that a mask may have given it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

from spantrial import target
from spantrial.client import service
from spantrial.progress import progress_bar
from spantrial.tracing.capture import folder_key
from spantrial.tracing.capture.privacy import Privacy
from spantrial.tracing.capture.values import valid_text
from spantrial_collector.evaluation.runs.scope import parse_time
from spantrial_collector.ingest.pseudonyms import PSEUDONYM_PREFIX, prefix_of, pseudonym
from spantrial_collector.store.pruning.operations import (
    Choice,
    Pruned,
    count_pseudonyms,
    prune,
)
from spantrial_evalrules.errors import NotFound


def erase(
    choice: Choice, hash_key: str | None, dry_run: bool, report: Callable[[Pruned], object]
) -> str | None:
    """Raises, after `report`, if traces may have been missed. Returns a caution, if there is one."""
    privacy = Privacy(capture_content=True, hook=None, personal=True, hash_key=hash_key)
    given = {"user": choice.user, "session": choice.session}
    of_folder = folder_key.read(target.current().data_dir)
    keys = [key.encode() for key in dict.fromkeys([hash_key, of_folder]) if key]
    names = {kind: _names(name, keys) for kind, name in given.items() if name is not None}
    choices = [
        replace(choice, user=user, session=session)
        for user, session in product(names.get("user", [None]), names.get("session", [None]))
    ]
    results = _erase_each(choices, dry_run)
    pruned = replace(
        results[0],
        traces=sum(r.traces for r in results),
        spans=sum(r.spans for r in results),
        scores=sum(r.scores for r in results),
    )
    report(pruned)

    counts = service().call(count_pseudonyms, of_folder and prefix_of(of_folder.encode()))
    masked = [
        kind for kind, (name, *_) in names.items() if counts[kind] and not name.startswith(PSEUDONYM_PREFIX)
    ]
    advice = "".join(
        f" {counts[kind]:,} of the store's {kind} ids are pseudonyms, found only with st.init's hash_key "
        "(--hash-key, or SPANTRIAL_HASH_KEY); where none was set, it is the file hash_key in the app's "
        "data folder. Or erase by the pseudonym itself."
        for kind in masked
    )
    if not (pruned.traces or pruned.scores or dry_run):
        tried = " and ".join(f"{kind} {' or '.join(map(repr, each))}" for kind, each in names.items())
        narrowed = " among those that meet the other options" if choice.before or choice.agent else ""
        nothing = f"Nothing was erased: no trace{narrowed} has {tried}."
        if masked:
            raise NotFound(nothing + advice)
        return nothing
    if hash_key or not masked:
        return None
    if not dry_run and any(privacy.built_in(names[kind][0]) != names[kind][0] for kind in masked):
        raise NotFound(f"More traces may be left, since mask_pii replaces such an id.{advice}")
    return advice.strip()


def _names(name: str, keys: list[bytes]) -> list[str]:
    return [name, *(pseudonym(key, valid_text(name)) for key in keys)]


def _erase_each(choices: list[Choice], dry_run: bool) -> list[Pruned]:
    store = target.current()
    if store.archive:  # each name, since a collector may have traces that are not archived yet
        from spantrial_collector.client.archive_copy import LocalCopy

        copy = LocalCopy(store.archive, store.data_dir, partial(progress_bar, "Reading the archive", 1))
        return [copy.erase(choice, dry_run) for choice in choices]

    def call(choice: Choice, dry_run: bool) -> Pruned:
        return service().call(
            prune, parse_time(choice.before), choice.agent, choice.session, choice.user, dry_run
        )

    # Each erasure rewrites the store, so a name that matches nothing is left out.
    matching = [
        each for each in choices if len(choices) == 1 or (found := call(each, True)).traces or found.scores
    ]
    return [call(choice, dry_run) for choice in matching or choices[:1]]
