import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
from markdown_it import MarkdownIt

from spantrial_evalrules.compare import compare
from spantrial_evalrules.report import to_json, to_junit, to_markdown
from testkit.run_tables import RAISED, rule, run, suite

CASES = np.arange(200)
AWKWARD = "\x1b[2J<img src=x> | [a](http://b) *c* `d` @someone\n# e\x00"


def three_rules():
    def side(label, share, spec):
        rules = [
            rule(share * 200 > CASES, "polite"),
            rule(np.where(CASES < 20, np.nan, 1), "finished", ceiling=True),
            rule(np.full(200, np.nan), "refunds"),
            rule(np.full(200, RAISED), "broken"),
        ]
        return run(
            CASES, *rules, label=label, specs={label: {"prompts": {"prompt_version": spec}}}, received=2000
        )

    return compare(side("v1", 0.9, "old"), side("v2", 0.7, "new"))


def test_the_text_reads_top_to_bottom():
    text = str(three_rules())
    parts = [
        "Compared v2 vs v1 on pass_rate (higher is better): paired over 200 cases",
        "2,000",
        "-20.0 pts",
        "at most 100.0%",
        "left out",
        "finished: unscored on 10.0% of v1 and 10.0% of v2",
        "broken: 200 errors in v1 and 200 in v2",
        "Verdict: REGRESSION (exit 1)",
        "prompts.prompt_version: old -> new",
        "Flips: 40 regressed, 0 fixed",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_an_inconclusive_suite_says_what_would_decide_it():
    before = {f"t{n:02}": [1] * 5 for n in range(20)}
    after = before | {"t00": [1, 1, 0, 0, 0], "t02": [0] * 5, "t03": [1, 0, 0, 0, 0]}
    text = str(replace(compare(suite(before), suite(after)), next_command="spantrial run --num-runs 20"))
    for line in (
        "delta = -0.1200  95% CI [-0.2600, +0.0000]",
        "readings: not significant, |delta| >= threshold 0.03, interval reaches -0.03",
        "would take about 376 tasks",
        "after Holm over 20 tasks): t02 1.000 -> 0.000 (p = 0.0020)",
        "before adjustment): t03 1.000 -> 0.200 (p = 0.0215), t00 1.000 -> 0.400 (p = 0.0618)",
        "Next: spantrial run --num-runs 20",
        "What moved (largest first): t02 -1.000 (n 5/5), t03 -0.800",
        "pass^k",
    ):
        assert line in text


def test_json_is_strict_and_has_null_for_no_rate():
    document = json.loads(to_json(three_rules()), parse_constant=lambda name: 1 / 0)
    assert document["per_rule"][2]["a_pass_rate"] is None
    assert (document["exit_code"], len(document["flips"]), document["a"]["received"]) == (1, 40, 2000)


def test_junit_has_a_case_for_each_rule():
    def outcomes(comparison):
        return [
            [child.tag for child in case]
            for case in ElementTree.fromstring(to_junit(comparison)).iter("testcase")
        ]

    assert outcomes(three_rules()) == [["failure"], [], ["skipped"], ["error"]]
    assert outcomes(replace(three_rules(), exit_code=0)) == [["skipped"], [], ["skipped"], ["skipped"]]
    assert outcomes(compare(run([1], [np.nan]), run([1], [np.nan]))) == [["skipped"], ["error"]]


def test_users_text_stays_text():
    sides = (
        run(CASES, rule(n > CASES, AWKWARD), label=f"{n}{AWKWARD}", names=[AWKWARD] * 200) for n in (200, 100)
    )
    result = compare(*sides)
    assert not {"\x1b", "\x00"} & set(str(result)) and "\n# e" not in str(result)
    assert "<img src=x>" in ElementTree.fromstring(to_junit(result)).find(".//testcase").get("name")
    html = MarkdownIt("commonmark").enable("table").render(to_markdown(result))
    assert not [tag for tag in ("<img", "<a ", "<em>", "<code>", "<h1>", "@someone") if tag in html]
    assert html.startswith("<h3>Verdict: REGRESSION") and html.count("<table>") == 2


def test_long_task_ids_keep_the_end_by_which_they_differ():
    ids = [f"can-you-refund-my-gift-card-for-order-g1-0000000{n}" for n in range(8)]
    text = str(compare(suite({id: [0] for id in ids}), suite({id: [1] for id in ids})))
    assert "can-you-refund-my-gift-card-fo…-00000001 +1.000" in text
