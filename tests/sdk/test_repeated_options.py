"""An option that is given twice is used twice, or refused."""

import click
import pytest
import urllib3

import spantrial as st
from spantrial.cli import cli
from tests.support.pages import Site
from tests.support.store import command

REFUSAL = "is given more than once"


def single_options(group=cli, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        for option in found.params:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                yield (*path, name), option
        if isinstance(found, click.Group):
            yield from single_options(found, (*path, name))


def test_no_option_of_any_command_keeps_only_its_last_value():
    options = list(single_options())
    assert len(options) > 100
    for path, option in options:
        done = command(*path, option.opts[0], "first", f"{option.opts[-1]}=second", "--help")
        assert (done.exit_code, REFUSAL in done.stderr) == (2, True), (path, option.opts)
        assert "first" not in done.stderr  # it may be a key


def test_the_same_value_twice_is_one_value(data_dir):
    data_dir.mkdir()
    assert command("sql", "select 1 as a", "--format", "csv", "--format=csv").stdout.split() == ["a", "1"]


@pytest.mark.parametrize(
    "words",
    [
        ["run", "--column", "input=a", "--column", "input=b"],
        ["eval", "--score", "thumbs within=1h within=2h"],
    ],
)
def test_a_name_inside_an_option(words):
    assert REFUSAL in command(*words).stderr


def test_two_files_that_stub_one_tool(tmp_path):
    files = tmp_path / "first_stubs.py", tmp_path / "second_stubs.py"
    for file in files:
        file.write_text(f"stubs = {{'refund': {file.stem!r}}}")
    with pytest.raises(st.errors.InvalidInput, match=f"refund {REFUSAL}"):
        st.evals.replay("baseline", print, "v2", stubs=files)


def test_in_a_request(collector):
    address, headers = f"{collector.url}/api/v1/list_runs", {"content-type": "application/json"}
    twice = urllib3.request("POST", address, body='{"limit": 1, "limit": 2}', headers=headers)
    assert (twice.status, REFUSAL in twice.json()["message"]) == (400, True)
    assert urllib3.request("POST", f"{address}?limit=1", json={}).status == 400
    assert REFUSAL in Site(collector.url).get("/run?id=a&id=b").text
