"""`spantrial mcp`, through the official client."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from testkit.collector import COMMAND
from tests.support.otlp import agent_trace, span, span_id, trace_id
from tests.support.store import command, store_spans
from tests.support.team import AGENT, READ_KEY

LONGEST = 20_000


@asynccontextmanager
async def tools(*arguments, **env):
    server = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp", *map(str, arguments)], env=env
    )
    async with Client(server) as client:

        async def ask(tool, fails=False, **given):
            result = await client.call_tool(tool, given)
            [content] = result.content
            assert result.is_error == fails and len(content.text) <= LONGEST, content.text[:500]
            return content.text

        listed = (await client.list_tools()).tools
        assert [tool.name for tool in listed] == ["list_agents", "compare", "explain", "get_trace", "sql"]
        assert all(tool.annotations.read_only_hint and tool.description for tool in listed)
        yield ask


async def from_an_agent_to_a_trace(ask, **compared):
    assert f'["{AGENT}","v2","production",80,' in await ask("list_agents")
    report = await ask("compare", **compared)
    assert "v2 is worse than v1" in report and "Trace ids of 10 of the 40 flips" in report
    explanation = await ask("explain", **compared)
    assert "refund" in explanation
    for text in report, explanation:
        trace = await ask("get_trace", trace_id=re.search(r"B ([0-9a-f]{32})", text)[1])
        assert "I want a refund" in trace and '["done","scored",false' in trace and "lookup_order" in trace
    assert await ask(
        "sql", statement="select count(*) as n from traces where output = ?", params=["No."]
    ) == ('["n"]\n[40]')
    assert "read-only" in await ask("sql", fails=True, statement="delete from labels")


def test_against_a_collector_with_a_read_key_and_with_answers_of_bounded_size(team, monkeypatch):
    monkeypatch.setenv("SPANTRIAL_DATA_DIR", str(team.data_dir))
    long_text = "".join(f"{number} " for number in range(10_000))
    steps = [span("step", {"input.value": "x" * 900}, trace=7000, id=n, parent=1) for n in range(4, 90)]
    store_spans(agent_trace(7000, agent="other", output=long_text) + steps)

    async def session():
        async with tools("--endpoint", team.url, SPANTRIAL_READ_KEY=READ_KEY) as ask:
            await from_an_agent_to_a_trace(ask, agent=AGENT)
            assert "refund" in await ask("explain", a="v2")
            for agent, why in ("other", "run `spantrial eval --agent other"), ("suport", "No trace is of"):
                assert why in await ask("compare", fails=True, agent=agent, a="v1", b="v2")
            assert "no trace" in await ask("get_trace", fails=True, trace_id="abcdef1")
            assert "Several traces" in await ask("get_trace", fails=True, trace_id="")
            assert f"the agents are: {AGENT}" in await ask("list_agents", fails=True, agent=AGENT[:-1])
            assert "its versions are: v1" in await ask("compare", fails=True, agent="other")

            seen, text = [], "[cut: more rows"
            while "[cut: more rows" in text:
                text = await ask("get_trace", trace_id=trace_id(7000), offset=len(seen))
                seen += re.findall(r'^\["([0-9a-f]{16})"', text, re.M)
            assert sorted(seen) == [span_id(number) for number in range(1, 90)]
            whole, offset = "", 0
            while offset is not None:
                text = await ask("get_trace", trace_id=trace_id(7000), span_id=span_id(1), offset=offset)
                text, _, note = text.partition("\n[cut")
                whole, offset = whole + text, int(re.search(r"offset=(\d+)", note)[1]) if note else None
            assert long_text in whole

            lines = (await ask("sql", statement="from range(100000000)")).splitlines()
            assert lines[200] == "[199]" and lines[201].startswith("[cut: more rows follow these 200")
            assert "[cut" not in await ask("sql", statement="from range(200)")
            wide = ", ".join(f"repeat('\"', 9000) as c{number}" for number in range(30))
            cells = json.loads((await ask("sql", statement=f"select {wide}")).splitlines()[1])
            assert len(cells) == 30 and all(cell.endswith("more characters]") for cell in cells)

    asyncio.run(session())


def test_on_a_folder(team, data_dir, tmp_path):
    async def session():
        async with tools("--data-dir", data_dir) as ask:
            assert "no data folder" in await ask("list_agents", fails=True)
            command("backup", tmp_path / "copy", "--data-dir", team.data_dir)
            command("restore", tmp_path / "copy", "--data-dir", data_dir)
            await from_an_agent_to_a_trace(ask, a="v1", b="v2")
            command("monitors", "detach", AGENT, "--data-dir", data_dir)  # and not the shared collector's
            assert "v2 is worse" in await ask("compare", agent=AGENT, a="v1", b="v2")

    asyncio.run(session())
