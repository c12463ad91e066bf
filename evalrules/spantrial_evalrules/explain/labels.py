"""A group of requests in a few words."""

import numpy as np
import pyarrow.compute as pc

from spantrial_evalrules.explain.facts import column_mask
from spantrial_evalrules.explain.groups import Group, Part
from spantrial_evalrules.explain.requests import Requests
from spantrial_evalrules.report.wording import shortened
from spantrial_evalrules.stats.arrays import Floats, Ints

KEYWORDS = 3
SAME_MEMBERS_FROM = 0.97
QUOTED = 70  # characters of a typical request


def label(group: Group, requests: Requests) -> str:
    if len(group.parts) <= 2 and not any(part.topic for part in group.parts):
        return "requests " + ", or ".join(_plain(part, requests) for part in group.parts)
    tags = [term for term in group.parts[0].terms if term >= requests.vocabulary.first_tag]
    typical = shortened(requests.texts[by_typicality(group, requests)[0]].as_py(), QUOTED)
    scope = f"{_plain(Part(tuple(tags)), requests)} " * bool(tags)
    return f'requests {scope}like "{typical}" ({", ".join(_keywords(group, requests))})'


def by_typicality(group: Group, requests: Requests) -> Ints:
    """Its places in the sample, nearest its centre first. Requests too long to quote come later."""
    places = np.flatnonzero(group.members)
    closeness = requests.features.vectors[places] @ _centre(group, requests)
    too_long = pc.utf8_length(requests.texts.take(places)).to_numpy() > QUOTED
    return np.asarray(places[np.argsort(-closeness * np.where(too_long, 0.7, 1), kind="stable")])


def _centre(group: Group, requests: Requests) -> Floats:
    return np.asarray(requests.features.vectors.T @ (group.members / group.members.sum()))


def _plain(part: Part, requests: Requests) -> str:
    vocabulary = requests.vocabulary
    tags = [
        vocabulary.tags[term - vocabulary.first_tag] for term in part.terms if term >= vocabulary.first_tag
    ]
    said = (_fullest(term, requests) for term in part.terms if term < vocabulary.first_tag)
    clauses = {
        "with": [f"{tag.subject}={tag.detail}" for tag in tags],
        "that say": [f'"{words}"' for words in dict.fromkeys(said)],
    }
    return " ".join(f"{lead} {' and '.join(items)}" for lead, items in clauses.items() if items)


def _fullest(term: int, requests: Requests) -> str:
    """Of the terms that mark the same requests, the one with the rarest words: "gift card", not "a gift"."""
    vocabulary, members = requests.vocabulary, column_mask(requests.by_term, term)
    shared, sizes = requests.by_term.T @ members.astype(np.float32), np.diff(requests.by_term.indptr)
    same = shared >= SAME_MEMBERS_FROM * (sizes + members.sum() - shared)
    terms = np.flatnonzero(same[: vocabulary.first_tag]).tolist()

    def telling(each: int) -> tuple[float, int]:
        return round(float(requests.idf[vocabulary.stems(each)].sum()), 1), len(vocabulary.spelled(each))

    return vocabulary.spelled(max(terms, key=telling))


def _keywords(group: Group, requests: Requests) -> list[str]:
    """Words that are common in the group and rare outside it. Each favours requests that lack the others."""
    words = requests.by_term[:, : requests.vocabulary.first_pair]
    counts = group.members.astype(np.float32)
    telling = (words.T @ counts) / np.maximum(np.diff(words.indptr), 1) * requests.idf[: words.shape[1]]
    found = []
    for _ in range(min(KEYWORDS, int(np.count_nonzero(telling)))):
        found.append(best := int(np.argmax(telling * (words.T @ counts))))
        counts[column_mask(words, best)] *= 0.5
        telling[best] = 0
    return list(map(requests.vocabulary.spelled, found))
