import pytest

import spantrial as st
from spantrial_evalrules.errors import NotFound
from tests.support.sending import column
from tests.support.store import command

KEY, ADDRESS = "k" * 32, "zoe@example.com"


@st.agent
def answer(question):
    return "Done."


def talk(text, user, session="c", **settings):
    st.init(agent_name="clinic", **settings)
    with st.conversation(session, user_id=user):
        answer(text)


def test_the_key_finds_a_user_under_both_names(either_way, monkeypatch):
    talk("masked", ADDRESS, "c1", mask_pii=True, hash_key=KEY)
    talk("plain", ADDRESS, "c2")
    talk("stays", "ann@example.com", "c3", mask_pii=True, hash_key=KEY)
    monkeypatch.setenv("SPANTRIAL_HASH_KEY", KEY)
    assert command("prune", "--user", ADDRESS, "--dry-run").output == "Would prune 2 traces and 2 spans.\n"
    assert command("prune", "--user", ADDRESS).output == "Pruned 2 traces and 2 spans.\n"
    assert column("select input from traces") == ["stays"]


def test_an_erasure_that_may_have_missed_says_what_it_tried():
    talk("masked", ADDRESS, "call from +1 415 555 0100", mask_pii=True, hash_key=KEY)
    with pytest.raises(NotFound, match=f"no trace has user '{ADDRESS}'.*SPANTRIAL_HASH_KEY"):
        command("prune", "--user", ADDRESS)
    with pytest.raises(NotFound, match=rf"user '{ADDRESS}' or 'masked-\w+'"):
        command("prune", "--user", ADDRESS, "--hash-key", "another key")
    talk("plain", ADDRESS)
    with pytest.raises(NotFound, match="More traces may be left"):
        command("prune", "--user", ADDRESS)
    assert column("select input from traces") == ["masked"]
    command("prune", "--session", "call from +1 415 555 0100", "--hash-key", KEY)
    assert column("select input from traces") == []


def test_with_no_pseudonyms_to_miss_finding_nothing_is_no_error():
    talk("plain", ADDRESS)
    result = command("prune", "--user", "zoe@example.org")
    assert result.exit_code == 0 and "no trace has user 'zoe@example.org'" in result.stderr


def test_with_no_key_set_a_user_has_one_pseudonym_and_can_be_erased(data_dir):
    for session in "c1", "c2":
        talk("masked", ADDRESS, session, mask_pii=True)
    talk("stays", "ann@example.com", "c3", mask_pii=True)
    assert len(column("select distinct user_id from traces")) == 2
    assert (data_dir / "hash_key").stat().st_mode & 0o077 == 0
    assert command("prune", "--user", ADDRESS).output == "Pruned 2 traces and 2 spans.\n"
    assert column("select input from traces") == ["stays"]

    of_first_machine = (data_dir / "hash_key").rename(data_dir / "moved").read_text()
    talk("from another machine", "ann@example.com", "c4", mask_pii=True)
    st.flush()
    with pytest.raises(NotFound, match="More traces may be left"):
        command("prune", "--user", "ann@example.com")
    command("prune", "--user", "ann@example.com", "--hash-key", of_first_machine)
    assert column("select input from traces") == []
