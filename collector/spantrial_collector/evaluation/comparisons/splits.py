"""Finding the split that sent traffic to two runs' versions."""

import orjson

from spantrial_collector.evaluation.runs.models import Run
from spantrial_collector.evaluation.runs.scope import Scope
from spantrial_collector.store.database import Database
from spantrial_collector.store.sql_files import sql_file
from spantrial_evalrules.runs.table import Split, Stage

SPLITS_TRIED = 5


def shared_split(database: Database, a: Run, b: Run) -> Split | None:
    """The newest of B's splits in which both versions had a share at once."""
    if a.agent_version == b.agent_version or any(run.scope.get("purpose") != "production" for run in (a, b)):
        return None
    names = database.read(
        f"select split_name from run_traces where run = {b.number} and split_name is not null "
        f"group by 1 order by min(start_ns) desc limit {SPLITS_TRIED}"
    )[0].to_pylist()
    for name in names:
        stages = _stages(database, b, name)
        if any(all(stage.shares.get(str(run.agent_version)) for run in (a, b)) for stage in stages):
            return Split(name, stages)
    return None


def _stages(database: Database, run: Run, name: str) -> list[Stage]:
    """From all the stored traffic, since a sample or a monitor's queue may hold back more of one version."""
    own = Scope.parse(run.scope)
    values = {key: own.values[key] for key in ("agent_id", "environment", "purpose") if key in own.values}
    if run.agent_id:
        values["agent_id"] = [run.agent_id]
    end = min(filter(None, [own.end, run.finished_at]), default=None)
    where, params = Scope(values, own.start, end).where()
    return [
        Stage(
            orjson.loads(row["shares"]),
            dict(zip(row["versions"], row["keys"], strict=True)),
            row["in_several"],
            row["started"],
            row["ended"],
        )
        for row in database.rows(sql_file(__file__, "stages").format(where=where), params | {"split": name})
    ]
