"""A rule made of feedback or a later event."""

import re
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, Literal

from spantrial_evalrules.durations import EXAMPLES, LONGEST_SECONDS, duration_text, parse_duration
from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.rules.base import Rule
from spantrial_evalrules.rules.results import DEFAULT_THRESHOLD
from spantrial_evalrules.trace import ReceivedScore, Session, Trace
from spantrial_evalrules.verdict import DELAY, LATE, Level, Verdict

_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_OPTION = re.compile(r"[\s,;]+(\w+)\s*=\s*")
_AT_LEAST = re.compile(r"(.*?)\s*>=\s*(.+)")


@dataclass(frozen=True)
class Score(Rule):
    """Passes when the latest score of that name, from `st.score` or an import, is good.

    Attributes:
        score: The score's name, which is also the rule's unless `name` is given.
        good: False for an event that should not happen. For a category, the labels that pass.
        threshold: A number counts as true from this value up. It is needed for scales beyond 0 to 1.
        absent: What a session with no such score is: "unscored", "pass" or "fail".
        within: Such as "24h", or seconds. Only scores that come so soon after the session count, and only
            sessions that old.
        level: "session" gives a conversation one verdict; "trace" gives each turn its own.
    """

    kind: ClassVar[str] = "score"
    runtime = "score"

    score: str
    _: KW_ONLY
    good: bool | str | list[str] = True
    threshold: float | None = None
    absent: Literal["unscored", "pass", "fail"] = "unscored"
    within: float | str | timedelta | None = None
    level: Level = "session"

    def __post_init__(self) -> None:
        if not (isinstance(self.score, str) and self.score.strip()):
            raise InvalidInput(f'A Score needs the score\'s name, as in Score("thumbs"), not {self.score!r}.')
        vars(self).update(score=self.score.strip(), name=self.name or self.score)
        if isinstance(self.good, str):
            vars(self)["good"] = _TRUTH.get(self.good.strip().lower(), [self.good])
        if self.within is not None:
            vars(self)["within"] = _seconds(self.within, self.name)
        super().__post_init__()

    def check(self, subject: Trace | Session) -> Verdict:
        last = subject.traces[-1] if isinstance(subject, Session) else subject
        scores = [score for score in subject.scores if score.name == self.score]
        if last.purpose != "production" and not scores:
            return Verdict(status="unscored", reason=f"nobody scores a {last.purpose}")
        latest = scores[-1] if scores else None
        if isinstance(self.within, float) and last.start_time and last.purpose == "production":
            deadline = last.start_time + timedelta(milliseconds=last.duration_ms, seconds=self.within)
            if deadline > datetime.now(UTC):
                return Verdict(status="unscored", reason=f"less than {duration_text(self.within)} old")
            scores = [score for score in scores if not score.time or score.time <= deadline]
        if scores:
            return self._judge(scores[-1])
        passed = None if self.absent == "unscored" else self.absent == "pass"
        if latest and isinstance(self.within, float):
            reason = f"{self.score} came after more than {duration_text(self.within)}"
            return Verdict(passed, reason=reason, metrics={LATE: latest.delay_seconds})
        return Verdict(passed, reason=f"no score named {self.score} has come")

    def _judge(self, score: ReceivedScore) -> Verdict:
        value, metrics = score.value, {DELAY: score.delay_seconds}
        found = f"{self.score} is {score.label or f'{value:g}'}"
        said = f"{found}: {score.comment}" if score.comment else found
        if isinstance(self.good, list):
            given = (score.label or f"{value:g}").strip().casefold()
            return Verdict(
                given in {each.strip().casefold() for each in self.good}, None, said, metrics=metrics
            )
        if value is None:
            return Verdict(status="error", reason=f"{found}; name the labels that pass with good=")
        if value > 1 and self.good and self.threshold is None:
            return Verdict(status="error", reason=f"{found}; give the lowest value that passes as threshold=")
        threshold = DEFAULT_THRESHOLD if self.threshold is None else self.threshold
        on_the_unit_scale = 0 <= value <= 1 and 0 < threshold < 1
        quality = (value if self.good else 1 - value) if on_the_unit_scale else None
        return Verdict((value >= threshold) == self.good, quality, said, metrics=metrics | {"value": value})


def score_options(text: str) -> dict[str, Any]:
    """The options in one line, such as `reopened good=false within=24h` or `stars>=4`."""
    name, *pairs = _OPTION.split(text.strip())
    if bounded := _AT_LEAST.fullmatch(name):
        name, pairs = bounded[1], ["threshold", bounded[2], *pairs]
    if set(name) & set("<>="):
        raise InvalidInput(
            f"{text!r} is not a score's rule; write stars>=4, or 'effort good=false threshold=3'."
        )
    options: dict[str, Any] = {"score": name.strip("'\"")}
    for key, given in zip(pairs[::2], pairs[1::2], strict=True):
        value = (
            [each.strip(" '\"") for each in given.split(",")]
            if key == "good" and "," in given
            else given.strip("'\"")
        )
        if options.setdefault(key, value) != value:
            raise InvalidInput(f"{name}: {key} is given more than once, with different values; keep one.")
    return options


def _seconds(within: object, name: str) -> float:
    given = within.total_seconds() if isinstance(within, timedelta) else within
    seconds = parse_duration(given) if isinstance(given, str) else given
    if isinstance(seconds, bool) or not (isinstance(seconds, int | float) and 0 < seconds <= LONGEST_SECONDS):
        raise InvalidInput(f"{name}: within must be a time such as {EXAMPLES}, not {within!r}.")
    return float(seconds)
