"""The service in docs/typescript.md, compiled and run."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import urllib3

import spantrial as st
from testkit.collector import Collector
from tests.support.store import command

PAGE = (Path(__file__).parents[3] / "docs" / "typescript.md").read_text()
PACKAGES = Path(__file__).with_name("javascript") / "node_modules"
USERS = ["zoë", *(f"u-{number}" for number in range(119))]


@pytest.mark.skipif(
    not (shutil.which("node") and (PACKAGES / "typescript").is_dir()),
    reason="needs node, and `npm install --no-package-lock --prefix tests/collector/server/javascript`",
)
def test_it_traces_splits_and_scores(tmp_path, data_dir):
    (tmp_path / "node_modules").symlink_to(PACKAGES)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "service.ts").write_text(re.search(r'title="service.ts"\n(.*?)^```', PAGE, re.S | re.M)[1])
    compile_it = [PACKAGES / ".bin" / "tsc", *re.search(r"^npx tsc (.*)", PAGE, re.M)[1].split()]
    subprocess.run(compile_it, cwd=tmp_path, check=True)

    with Collector(data_dir, "--ingest-key", "ingest-key") as collector:
        settings = {"SPANTRIAL_ENDPOINT": collector.url, "SPANTRIAL_INGEST_KEY": "ingest-key", "PORT": "0"}
        with subprocess.Popen(
            ["node", "service.js"], cwd=tmp_path, env=os.environ | settings, stdout=subprocess.PIPE
        ) as service:
            try:
                url = f"http://127.0.0.1:{json.loads(service.stdout.readline())['port']}"
                for user in USERS:
                    asked = {"user": user, "session": f"c-{user}", "question": f"Where is {user}'s order?"}
                    reply = urllib3.request("POST", f"{url}/ask", json=asked).json()
                    vote = {"traceId": reply["traceId"], "helpful": "Friday" in reply["answer"]}
                    assert urllib3.request("POST", f"{url}/feedback", json=vote).status == 200
            finally:
                service.terminate()
        assert service.returncode == 0

    traces = st.sql("from traces where agent_id = 'support' and output is not null").to_pylist()
    assert sorted(trace["user_id"] for trace in traces) == sorted(USERS)
    for trace in traces:
        with st.split({"v1": 50, "v2": 50}, key=trace["user_id"]) as version:
            assert trace["agent_version"] == version
    assert {trace["user_id"]: trace["split_key"] for trace in traces}["u-7"] == "c91956d5c42fa75d"
    attach, drift = (command(*line.split()) for line in re.findall(r"^spantrial (.*)", PAGE, re.M))
    assert attach.exit_code == 0 and "randomised" in drift.output
    assert st.evals.drift("support", "v1", "v2").drift == "worse"
