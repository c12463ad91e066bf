"""What every rule is: a small dataclass with one method, whose fields are its serialised form."""

import hashlib
import inspect
import json
from collections.abc import Awaitable
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, get_type_hints

from spantrial_evalrules.errors import InvalidInput
from spantrial_evalrules.judge import JudgeConfig, Question, resolve_judge
from spantrial_evalrules.userfiles import validated
from spantrial_evalrules.verdict import Level, RuleSpec, Verdict

Result = bool | float | Verdict | None


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The base of every rule. To write your own, use `@st.rule`, or subclass this and define `check`.

    A subclass may also set `level`, `threshold` and `timeout`, which mean what they do for `@st.rule`.

    Attributes:
        name: What reports call it; unique in a run.
        kind: A built-in rule's name in YAML.
        revision: Raise it when `check` starts to judge differently, so that earlier runs are not compared.
    """

    kind: ClassVar[str] = ""
    revision: ClassVar[int] = 1

    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isprintable():
            raise InvalidInput(f"A rule's name must be one line of text, not {self.name!r}.")
        object.__setattr__(self, "name", self.name.strip() or self.kind or type(self).__name__)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "judge":
                object.__setattr__(self, "judge", None if value is None else resolve_judge(value))
            elif field.name != "name" and (field.default is MISSING or value is not field.default):
                hint = get_type_hints(type(self))[field.name]
                object.__setattr__(self, field.name, validated(value, hint, f"{self.name}: {field.name}"))

    def check(self, subject: Any, /) -> Result | Question | Awaitable[Result]:
        """Judge `subject`: a Trace, or a Session at that level. None means that the rule does not apply."""
        raise NotImplementedError

    @property
    def runtime(self) -> str:
        """How it judges, for people to read."""
        return "built-in"

    @property
    def needs_caller(self) -> bool:
        """Whether it runs in the caller's process, unless the collector was started with it."""
        return False

    @property
    def lacks_judge(self) -> bool:
        """Whether it needs a judge and has none."""
        return False

    @property
    def ceiling(self) -> bool:
        """Whether its pass rate is only an upper bound."""
        return False

    @property
    def spec(self) -> RuleSpec:
        """The rule as a run stores it, with its fingerprint."""
        level: Level = getattr(self, "level", "trace")
        text = json.dumps([self.kind, self.revision, level, self.fingerprint_parts()], sort_keys=True)
        return RuleSpec(
            name=self.name,
            kind=self.kind,
            runtime=self.runtime,
            fingerprint=hashlib.sha256(text.encode()).hexdigest(),
            level=level,
            ceiling=self.ceiling,
            config=self.config(),
            description=self._description(),
        )

    def _description(self) -> str:
        """A function's or a subclass's docstring. A built-in's is found by its kind."""
        if self.kind != "python" and type(self).__module__.startswith("spantrial_evalrules."):
            return ""
        said = self.__doc__ or ""
        return "" if said.startswith(f"{type(self).__name__}(") else inspect.cleandoc(said)  # a dataclass's

    def config(self) -> dict[str, Any]:
        """Its fields as JSON values."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "name"}
        return {k: v.to_dict() if isinstance(v, JudgeConfig) else v for k, v in values.items()}

    def fingerprint_parts(self) -> dict[str, Any]:
        """Everything that can change a verdict. A judge's concurrency or spending cap cannot."""
        judge = getattr(self, "judge", None)
        return self.config() | ({"judge": judge.identity} if judge else {})
