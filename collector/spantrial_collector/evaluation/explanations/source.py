"""What an explanation reads of a run, in SQL over three tables: `turns`, `steps` and `failures`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager

import pyarrow as pa

from spantrial_collector.evaluation.explanations.prompts import prompts_of
from spantrial_collector.evaluation.runs.conversations import GREETING
from spantrial_collector.store.database import Cursor
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.explain.source import Fact, Kind
from spantrial_evalrules.stats.arrays import Ints
from spantrial_evalrules.trace import Span
from spantrial_evalrules.verdict import RuleSpec

LONGEST_REQUEST, LONGEST_ANSWER = 2_000, 1_000  # characters that are read
_REQUESTS = {"longest": LONGEST_REQUEST, "greeting": GREETING}


class SqlSource(ABC):
    """An `explain.source.Source`. sql/stored.sql shows the columns of its tables."""

    @abstractmethod
    def open(self, conversations: Ints | None) -> AbstractContextManager[tuple[Cursor, str]]:
        """A cursor, and the SQL that defines the three tables for these conversations, or for all."""

    @abstractmethod
    def spans(self, conversations: Ints) -> list[Sequence[Span]]:
        """Of their first traces, a list for each."""

    def requests(self, conversations: Ints) -> pa.Table:
        return self._read(conversations, sql_file(__file__, "requests"), _REQUESTS)

    def answers(self, conversations: Ints) -> pa.Table:
        text = f"left(output, {LONGEST_ANSWER}) as text"
        return self._read(
            conversations, f"select conversation, {text} from turns where output <> '' order by position"
        )

    def facts(self, conversations: Ints, kinds: Sequence[Kind]) -> pa.Table:
        each = (f"select '{kind}' as kind, * from ({_facts(kind)})" for kind in kinds if kind != "phrase")
        sql = " union all by name ".join([*each, "(select null::bigint as step limit 0)"])
        # A sample is small, and many facts read it.
        return self._read(conversations, f"from ({sql}) where detail is not null", shared=len(kinds) > 2)

    def holders(self, fact: Fact, conversations: Ints | None) -> pa.Table:
        params: dict[str, object] = {"detail": fact.detail}
        if fact.kind == "phrase":
            sql = f"from turns where regexp_matches(left(output, {LONGEST_ANSWER}), $detail)"
        else:
            params["subject"] = fact.subject
            sql = f"from ({_facts(fact.kind)}) where subject = $subject and detail = $detail"
        return self._read(conversations, f"select conversation {sql}", params)

    def trace_ids(self) -> pa.Table:
        return self._read(
            None, "select conversation, trace_id from members where trace_id is not null order by position"
        )

    def examples(self, conversations: Ints, rule: RuleSpec) -> pa.Table:
        requests, examples = sql_file(__file__, "requests"), sql_file(__file__, "examples")
        sql = f"select * rename (text as request) from ({requests}) join ({examples}) using (conversation)"
        return self._read(
            conversations, sql, _REQUESTS | {"rule": rule.name, "of_turns": rule.level == "trace"}
        )

    def prompts(self, conversations: Ints) -> dict[str, list[str]]:
        return prompts_of(self.spans(conversations))

    def _read(
        self,
        conversations: Ints | None,
        sql: str,
        params: dict[str, object] | None = None,
        *,
        shared: bool = False,
    ) -> pa.Table:
        with self.open(conversations) as (cursor, tables):
            tables = f"{tables},\n{sql_file(__file__, 'calls')}"
            tables = tables.replace("not materialized", "") if shared else tables
            return cursor.sql(f"with {tables}\n{sql}", params=params).to_arrow_table()


def _facts(kind: Kind) -> str:
    return sql_file(__file__, f"facts/{kind}")
