"""Several candidates against one baseline."""

import csv
import json
import math
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
import urllib3

import spantrial as st
from spantrial.errors import InvalidInput, NotFound
from spantrial_evalrules.compare import Options
from spantrial_evalrules.rank.engine import rank
from testkit.run_tables import rule, run
from testkit.simulated_rankings import BEST, false_alarm, names_the_best, rankings
from testkit.simulated_runs import Cell
from tests.support.monitors import AGENT, OUTCOME, now
from tests.support.otlp import agent_trace, score
from tests.support.pages import Site
from tests.support.store import command, store_spans

HOUR, DAY = 3_600, 86_400
MARKUP = "<blink>@all|x"


def model(label, rate, cost=1.0, cases=1000, safe=1.0):
    """It passes the easiest cases, so that models of one rate agree."""
    case = np.arange(cases)
    rules = rule(case % 100 < 100 * rate), rule(case % 100 < 100 * safe, "safe")
    measures = {"cost": cost * (1 + case % 7 / 10), "duration": 100.0 + case % 100}
    return run(case, *rules, label=label, measures=measures)


def ranked(*models, rank_by=None, **options):
    return rank([model("base", 0.7), *models], Options(**options), rank_by)


def standing(ranking, label):
    return next(each for each in ranking.standings if each.label == label)


def test_the_cheapest_of_those_that_may_be_best_is_recommended():
    found = ranked(model("poor", 0.5, 0.01), model("large", 0.9, 5), model("small", 0.9, 0.5))
    assert [each.label for each in found.standings] == ["small", "large", "base", "poor"]
    assert (found.contenders, found.cheapest) == (["small", "large"], "small")
    assert (found.recommended, found.exit_code) == ("small", 0)
    assert standing(found, "poor").beaten_by == ["small", "large", "base"]
    assert (found.standings[0].cost, found.standings[0].p95_ms) == pytest.approx((0.65, 194.5), rel=0.01)
    assert "small and large cannot be told from the best on quality" in str(found)


@pytest.mark.parametrize(
    ("rival", "options", "recommended"),
    [
        ({"cost": 0.1, "safe": 0.8}, {}, "good"),
        ({"cost": 0.1, "cases": 4}, {}, "good"),
        ({"cost": math.nan}, {}, "good"),
        ({"cost": 1.5}, {}, "rival"),
        ({"cost": 1.5}, {"guards": ["cost<=+10%"]}, "base"),
    ],
)
def test_a_broken_rule_or_guard_thin_evidence_or_an_unknown_price_wins_nothing(rival, options, recommended):
    assert ranked(model("rival", 0.9, **rival), model("good", 0.9, 2), **options).recommended == recommended


@pytest.mark.parametrize(("cases", "recommended", "exit_code"), [(1000, "base", 1), (4, None, 2)])
def test_it_fails_if_every_candidate_does_and_else_cannot_tell(cases, recommended, exit_code):
    found = ranked(model("a", 0.5), model("b", 0.5, cases=cases))
    assert (found.recommended, found.exit_code) == (recommended, exit_code)


def test_another_rule_or_metric_can_set_the_order():
    models = model("a", 0.9, 3, safe=0.5), model("b", 0.6, 0.5)
    assert ranked(*models, rank_by="safe").standings[-1].label == "a"
    assert [each.label for each in ranked(*models, metric="cost").standings] == ["b", "base", "a"]
    with pytest.raises(NotFound, match="these runs have quality"):
        ranked(*models, rank_by="qualty")


def test_the_best_of_five_is_named_95_times_in_100_and_chance_is_seldom_a_finding():
    cell = Cell("traffic", 400, "mixed", b_units=400)
    assert sum(map(names_the_best, rankings(cell, "close", 100))) >= 95
    # With no difference at all, both errors are near 5%, which gives over 10 in 100 about once in 100.
    unchanged = list(rankings(cell, "unchanged", 100))
    assert sum(map(names_the_best, unchanged)) >= 90
    assert sum(map(false_alarm, unchanged)) <= 10
    clear = rankings(Cell("traffic", 1000, "mixed", b_units=1000), "clear", 5)
    assert [ranking.contenders for ranking in clear] == [[BEST]] * 5


def versions(rates, count=100):
    for at, (version, rate) in enumerate(rates.items()):
        store_spans(
            part
            for n in range(count)
            for part in agent_trace(
                1 + n + 1000 * at, version=version, case=f"c{n}", outcome=n < rate * count
            )
        )


def test_python_the_command_http_and_the_dashboard_agree(collector, tmp_path):
    versions({"v1": 0.7, "v2": 0.4, MARKUP: 0.95})
    asked = ["compare", "v1", "v2", MARKUP, "--guard", "cost<=+10%"]
    done = command(*asked, "--agent", AGENT, "--rule", *OUTCOME, "--format", "json")
    ids = [each.id for each in reversed(st.evals.list())]
    found = st.evals.rank(ids[0], ids[1:], guards=["cost<=+10%"])
    assert (found.recommended, done.exit_code) == (MARKUP, 0)
    body = {"baseline": ids[0], "candidates": ids[1:], "guards": ["cost<=+10%"]}
    served = urllib3.request("POST", f"{collector.url}/api/v1/rank", json=body).data
    assert json.loads(done.stdout) == json.loads(served.replace(b'Z"', b'+00:00"')) == found.to_dict()

    # Each candidate is compared as it would be alone, at half the level.
    for run_id, label in zip(ids[1:], ("v2", MARKUP), strict=True):
        alone = st.evals.compare(ids[0], run_id, confidence=0.975, guards=["cost<=+10%"])
        own = standing(found, label)
        assert (own.verdict, own.ci_lower, own.guards) == (alone.verdict, alone.ci_lower, alone.guards)

    site = Site(collector.url)
    moved = site.peek(f"/compare?a={ids[0]}&b={ids[1]}&b={ids[2]}")
    page = site.get(moved.headers["location"])
    assert f"Use {MARKUP}." in page.text
    assert "Quality against cost" in page.text
    assert page.source.count('role="img" x=') == 3
    [saved] = map(site.get, page.links("/rank/report"))
    assert "<blink>" not in page.source + saved.source + found._repr_html_()
    assert "@all" not in st.stats.to_markdown(found)
    assert site.get(page.links("/compare")[0]).status == 200


def test_trials_files_in_each_format(tmp_path):
    files = [tmp_path / f"{name}-trials.json" for name in ("base", "worse", "better")]
    for file, passing in zip(files, (30, 10, 50), strict=True):
        st.TrialBatch.from_scores({f"t{n}": [n < passing] * 2 for n in range(50)}).save(file)
    assert st.evals.rank(files[0], files[1:]).contenders == ["better"]
    done = command("compare", *files, "--format", "csv", "--output", tmp_path / "out.xml")
    rows = [(row["run"], row["verdict"]) for row in csv.DictReader(done.stdout.splitlines())]
    assert rows == [("better", "improvement"), ("base", ""), ("worse", "regression")]
    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    assert {case.get("name"): len(case) for case in cases} == {"better": 0, "worse": 1}
    with pytest.raises(InvalidInput, match="is given twice"):
        st.evals.rank(files[0], [files[1], files[1]])


@pytest.mark.parametrize(
    ("candidates", "cause"), [("v2", "must be a list"), ([], "1 to 20"), (["v"] * 21, "1 to 20")]
)
def test_candidates_that_cannot_be_ranked(candidates, cause):
    with pytest.raises(InvalidInput, match=cause):
        st.evals.rank("v1", candidates)


def test_versions_are_checked_before_any_run_is_made():
    versions({"v1": 0.9, "v2": 0.2}, count=20)
    with pytest.raises(NotFound, match="v3"):
        command("compare", "v1", "v2", "v3", "--agent", AGENT)
    with pytest.raises(NotFound, match=f"add --agent {AGENT}"):
        command("compare", "v1", "v2")
    assert "only be used with --agent" in command("compare", "v1", "v2", "--rule", "no_errors").stderr
    assert st.evals.list() == []
    done = command("compare", "v1", "v2", "--agent", AGENT, "--rule", *OUTCOME, "--rule", "no_errors")
    assert (done.exit_code, "v2 is worse than v1" in done.stdout) == (1, True)
    assert [len(each.rules) for each in st.evals.list()] == [2, 2]
    assert f"runs {AGENT}@v1 {AGENT}@v2," in done.stderr
    assert command("explain", f"{AGENT}@v1", f"{AGENT}@v2").exit_code == 0


def test_a_version_whose_failures_are_lost_from_a_split_beats_nobody():
    st.init(agent_name=AGENT, instrument=False)
    answer = st.agent(lambda works: st.outcome(works))
    for key in range(900):
        with st.split({"v1": 1, "v2": 1, "lossy": 1}, key=key) as version:
            if (works := key % 10 < (8 if version == "v2" else 5)) or version != "lossy":
                answer(works)
    base, *others = (st.evals.run(agent_version=v, zero_configs=OUTCOME) for v in ("v1", "v2", "lossy"))
    found = st.evals.rank(base, others)
    lossy = found.standings[-1]
    assert (lossy.label, lossy.value, lossy.placed) == ("lossy", 1, False)
    assert lossy.verdict == st.evals.compare(base, others[1]).verdict == "inconclusive"
    assert "traces of lossy are lost" in lossy.objection
    assert (found.recommended, found.standings[0].beaten_by) == ("v2", [])
    assert "MISMATCH" in str(found)


def test_a_version_too_young_for_its_scores_beats_nobody():
    # One in five is reopened after 20 hours, and one in twenty under v2.
    spans = []
    for at, (version, oldest, every) in enumerate([("v1", 5 * DAY, 5), ("v2", 5 * DAY, 20), ("new", DAY, 5)]):
        for n, ago in enumerate(np.linspace(oldest - HOUR, 60, 400)):
            start, session = now() - ago, f"{version}-{n}"
            fields = {"version": version, "session": session, "input": session, "start": start}
            spans += agent_trace(1 + n + 1000 * at, **fields)[-1:]
            if n % every == 0 and ago > 20 * HOUR:
                spans.append(score("reopened", 1, at=start + 20 * HOUR, session=session))
    store_spans(spans)
    reopened = "reopened good=false absent=pass within=24h"
    done = command("compare", "v1", "v2", "new", "--agent", AGENT, "--score", reopened, "--format", "json")
    found = json.loads(done.stdout)
    assert [(each["label"], each["verdict"], each["beaten_by"]) for each in found["standings"]] == [
        ("v2", "improvement", []),
        ("v1", None, ["v2"]),
        ("new", "insufficient_evidence", []),
    ]
    assert found["recommended"] == "v2"
    assert "a conversation counts once it is 24 hours old" in " ".join(found["notes"])
