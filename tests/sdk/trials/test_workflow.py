"""The starter workflow's comment, written by the real `gh` to a local server that speaks GitHub's API."""

import json
import os
import shutil
import socketserver
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import yaml

import spantrial as st
from spantrial_evalrules.report import to_markdown
from tests.support.store import command

BOT, MARKER = "github-actions[bot]", "<!-- spantrial report -->"
COMMENTS = "/repos/acme/shop/issues/7/comments"
LONGEST_COMMENT = 65_536


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH; see .ci/run")


class GitHub(BaseHTTPRequestHandler):
    """Lists two comments a page."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        page = int(dict(pair.split("=") for pair in query.split("&") if pair).get("page", 1))
        more = len(self.server.comments) > 2 * page
        link = f'<http://api.github.localhost{COMMENTS}?page={page + 1}>; rel="next"' * more
        self.reply(200 if path == COMMENTS else 404, self.server.comments[2 * page - 2 : 2 * page], link)

    def do_POST(self):
        comments = self.server.comments
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if len(body) > LONGEST_COMMENT:
            return self.reply(422, {"message": "Body is too long"})
        if (self.command, self.path) == ("POST", COMMENTS):
            comments.append({"id": 4_000_000_000 + len(comments), "user": {"login": BOT}, "body": body})
            return self.reply(201, comments[-1])
        [edited] = [
            each for each in comments if self.path == f"/repos/acme/shop/issues/comments/{each['id']}"
        ]
        edited["body"] = body
        return self.reply(200, edited)

    do_PATCH = do_POST

    def reply(self, status, document, link=""):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Link": link}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def workflow(tmp_path):
    command("init", tmp_path)
    return tmp_path / ".github/workflows/spantrial.yml"


@pytest.fixture
def step(workflow):
    steps = yaml.safe_load(workflow.read_text())["jobs"]["evaluate"]["steps"]
    return next(each for each in steps if "gh api" in each.get("run", ""))


@pytest.fixture
def github():
    """`gh` sends every request to the socket that its config names."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.UnixStreamServer(f"{folder}/api", GitHub) as server,
    ):
        Path(folder, "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {folder}/api\n')
        server.comments, server.config = [], folder
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def comment(step, github, tmp_path):
    def post(report):
        (tmp_path / "report.md").write_text(report)
        given = {
            "GH_TOKEN": "token",
            "PULL_REQUEST": "7",
            "COMMIT": "abc123",
            "MARKER": step["env"]["MARKER"],
        }
        assert given.keys() == step["env"].keys()
        runner = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_REPOSITORY": "acme/shop",
            "GITHUB_SERVER_URL": "http://github.localhost",
            "GITHUB_RUN_ID": "1",
            "GH_HOST": "github.localhost",
            "GH_CONFIG_DIR": github.config,
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
        }
        subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=runner | given, check=True)
        return github.comments[-1]["body"]

    return post


@needs("actionlint")
def test_actionlint_passes(workflow):
    assert subprocess.run(["actionlint", workflow], capture_output=True, text=True).stdout == ""


def test_a_token_that_cannot_write_does_not_fail_the_gate_and_no_expression_reaches_the_shell(step):
    assert step["continue-on-error"] is True
    assert "head.repo.full_name == github.repository" in step["if"]
    assert "${{" not in step["run"]


@needs("gh")
def test_one_comment_is_kept_up_to_date(comment, github):
    others = [{"id": n, "user": {"login": "ann"}, "body": f"{MARKER} quoted"} for n in range(3)]
    others.append({"id": 9, "user": {"login": BOT}, "body": "Coverage is up"})
    github.comments += [dict(each) for each in others]
    assert comment("### regression\n").startswith(f"{MARKER}\n### regression\n")
    assert "regression" not in comment("### improvement\n")
    long = comment("| é | row |\n" * 20_000)
    assert "| row |\n\nThe rest is in the summary" in long
    assert "No verdict" in comment("")
    assert github.comments[:-1] == others


@needs("gh")
def test_users_words_stay_text(comment, tmp_path):
    words = "$(touch made) `touch made` @ann <img src=x> #12 http://shop.example"
    before, after = (
        st.TrialBatch.from_scores({f"{words} {n}": [score] * 5 for n in range(8)}) for score in (1, 0)
    )
    report = to_markdown(st.compare_runs(before, after))
    body = comment(report)
    assert report in body
    assert "touch made" in body
    assert not (tmp_path / "made").exists()
    assert [live for live in ("@ann", " <img", " `touch", "#12", "http://shop") if live in body] == []
