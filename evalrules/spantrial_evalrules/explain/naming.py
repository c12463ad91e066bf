"""Names for groups of requests, from a judge. It has no say in which groups there are."""

import asyncio
from dataclasses import replace

from spantrial_evalrules.explain.explanation import Explanation
from spantrial_evalrules.judge import JudgeConfig, open_judge
from spantrial_evalrules.judge.question import question_for_name
from spantrial_evalrules.report.wording import shortened

LONGEST_NAME = 60  # characters


class Namer:
    """Made before the search, so that a wrong setting is refused at once."""

    def __init__(self, config: JudgeConfig) -> None:
        self._config, self._judge = config, open_judge(config)

    async def named(self, found: Explanation) -> Explanation:
        """A group keeps its label after its name, since that says which requests are in it."""
        groups = [each for each in found.slices if each.requests]
        try:
            replies = await asyncio.gather(
                *(self._judge.ask(question_for_name(each.requests, self._config)) for each in groups)
            )
        finally:
            await self._judge.close()
        labels = {
            group.name: f"{shortened(reply.reason, LONGEST_NAME)}: {group.label}"
            for group, reply in zip(groups, replies, strict=True)
            if reply.status == "scored" and reply.reason
        }
        problems = [reply.reason for reply in replies if reply.status != "scored"]
        return replace(
            found,
            slices=[replace(each, label=labels.get(each.name, each.label)) for each in found.slices],
            notes=[*found.notes, *(f"the judge left a group unnamed: {why}" for why in problems[:1])],
        )
