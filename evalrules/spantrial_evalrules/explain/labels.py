"""A group of requests in a few words."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spantrial_evalrules.arrow import to_numpy
from spantrial_evalrules.explain.contrast import Observations
from spantrial_evalrules.explain.facts import column_mask
from spantrial_evalrules.explain.groups import Group, Part
from spantrial_evalrules.explain.requests import Requests
from spantrial_evalrules.explain.terms import unit_vectors
from spantrial_evalrules.report.wording import shortened
from spantrial_evalrules.stats.arrays import Ints

KEYWORDS = 3
SAME_MEMBERS_FROM = 0.97
QUOTED = 70  # characters of a typical request
FULL_WORD = 6  # letters
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|$)", re.MULTILINE)


class Portrait:
    """A group as its conversations that did badly show it. Those that strayed into it mostly did well."""

    def __init__(self, group: Group, requests: Requests, seen: Observations) -> None:
        self._group, self._requests = group, requests
        members, vectors = group.members, requests.features.vectors
        values = seen.value if group.worse else -seen.value
        self._harm = (values[members].max() - values) * (members & seen.in_b)
        if not self._harm.any():
            self._harm = members * 1.0
        # What all requests have, such as a greeting, is not what the group is about.
        self._centre = np.maximum(vectors.T @ (self._harm / self._harm.sum() - 1 / len(members)), 0)

    def label(self) -> str:
        requests, parts = self._requests, self._group.parts
        if len(parts) <= 2 and not any(part.topic for part in parts):
            return "requests " + ", or ".join(_plain(part, requests) for part in parts)
        tags = [term for term in parts[0].terms if term >= requests.vocabulary.first_tag]
        typical = shortened(self.quote(requests.texts[self.by_typicality()[0]].as_py()), QUOTED)
        scope = f"{_plain(Part(tuple(tags)), requests)} " * bool(tags)
        return f'requests {scope}like "{typical}" ({", ".join(self._keywords())})'

    def by_typicality(self) -> Ints:
        """Its places in the sample, nearest its centre first. Requests too long to quote come later."""
        places = np.flatnonzero(self._group.members)
        closeness = self._requests.features.vectors[places] @ self._centre
        too_long = to_numpy(pc.utf8_length(self._requests.texts.take(places))) > QUOTED
        return np.asarray(places[np.argsort(-closeness * np.where(too_long, 0.7, 1), kind="stable")])

    def quote(self, text: str) -> str:
        """Of a text too long to quote, the line that says most about the group, from its best sentence."""
        sentences = list(_SENTENCE.finditer(text))
        if len(text) <= QUOTED or not sentences:
            return text
        rows = self._requests.vocabulary.rows(pa.array([each[0] for each in sentences], pa.string()), {})
        centre = self._centre[: rows.shape[1]]  # without the columns that embeddings add
        best = sentences[int(np.argmax(unit_vectors(rows, self._requests.idf) @ centre))]
        start = best.start() if best.end() > QUOTED and best is not sentences[0] else 0
        return "…" * bool(start) + text[start : best.end()] + text[best.end() :].partition("\n")[0]

    def _keywords(self) -> list[str]:
        """Words that are common in the group and rare outside it. Each adds requests to the others."""
        requests = self._requests
        words = requests.by_term[:, : requests.vocabulary.first_pair]
        inside = words.T @ self._group.members.astype(np.float32)
        spellings = list(map(requests.vocabulary.spelled, range(words.shape[1])))
        # In any language, the shortest words are mostly grammar.
        length = np.minimum(np.fromiter(map(len, spellings), int) / FULL_WORD, 1)
        telling = inside / np.maximum(np.diff(words.indptr), 1) * requests.idf[: words.shape[1]] * length
        counts, found = self._harm.copy(), list[int]()
        while len(found) < KEYWORDS and (scores := telling * (words.T @ counts)).any():
            found.append(best := int(np.argmax(scores)))
            counts[column_mask(words, best)] *= 0.5
            telling[best] = 0
        return [spellings[at] for at in found]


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

    def telling(each: int) -> tuple[float, int, int]:
        stems = vocabulary.stems(each)
        return round(float(requests.idf[stems].sum()), 1), -len(stems), len(vocabulary.spelled(each))

    return vocabulary.spelled(max(terms, key=telling))
