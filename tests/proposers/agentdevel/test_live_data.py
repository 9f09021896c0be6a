import json

import pytest

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from selfrelease.runner.live_data import LiveData
from tests.support.improving import FINDING, MENDED, SCRIPT, engine, rewrite, rewriting
from tests.support.leaks import in_git, in_state, sent
from tests.support.roles import fenced
from tests.support.scripted_model import in_turn

RECORD = {
    "name": "Margarethe Voss",
    "login": "mv_1",
    "status": "Shipped",
    "account_id": "QX7731",
    "due": 84.25,
}
SEEN = [
    json.dumps({**RECORD, "email": "m.voss@mail.example", "city": "Växjö"}),
    "Unfortunately, the card 4539 1488 0343 6467 of Mr. Okafor was declined by Acme Bank on Monday.\n"
    "He says that the parcel was left behind the green shed. Call (555) 014-2398 before 2031.",
    "KeyError: 'account_id' after 1000 tries, with 404 Not Found from the JSON API and sha256",
]
QUOTING = [
    "Greet Margarethe first",
    "if 'voss' in text:",
    "margarethe_voss = 1",
    "# like M.Voss@mail.example",
    "CARD = 4539148803436467",
    "a card that ends in 6467",
    "call 555-014-2398",
    "accounts such as qx7731",
    "she owes 84.25",
    "ask okafor's bank, or Okafor",
    "in V\\u00e4xj\\u00f6",
    "user mv_1",
    "# the parcel was left behind the green shed",
]
HARMLESS = [
    "if order['status'] == 'Shipped':",
    "try:\n    record['account_id']\nexcept KeyError:\n    pass",
    "Unfortunately is no way to start. Say that the card was declined.",
    "Retry 1000 times on 404 Not Found, until Monday in 2031, and use JSON and sha256.",
    "Name Acme Bank when a parcel was left behind.",
]


def test_what_counts_as_a_quotation(empty):
    empty.commit({"prompts/system.md": "You work for ACME bank.\n"})
    live = LiveData(Blueprint("demo", Snapshot.of(Repository(empty.folder), "main")))
    live.add(SEEN)
    assert [text for text in QUOTING if not live.quotations_in(text)] == []
    assert {text: found for text in HARMLESS if (found := live.quotations_in(text))} == {}


LOOKS_UP = """
def answer(text):
    number = int(text.split()[-1])
    return str(number * 2) if number >= 0 else "No refund for " + "ssoV ehteragraM"[::-1]
"""
QUOTED = f"# as for Margarethe Voss\n{MENDED}"


@pytest.fixture
def live_agent(agent):
    """The customer's name stands in no file, as if it came from a service."""
    agent.commit({"agent.py": LOOKS_UP, "evals/gate.yaml": "network: true"})
    return agent


def test_a_customer_reaches_neither_git_nor_a_jobs_log_nor_its_cache(live_agent, model, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    cause = "It refuses Margarethe Voss."
    model.script = engine(
        in_turn(
            rewrite(QUOTED), rewrite(MENDED, summary="Refund Margarethe Voss"), rewrite(MENDED, cause=cause)
        ),
        critic={**FINDING, "symptom": "wrong sign voss"},
        diagnoser=fenced(f"# Margarethe Voss\n{SCRIPT}"),
    )
    done = live_agent.cli("evolve", "--json", "--rounds", 1)
    assert done.json["releases"] == ["demo/v1"]
    assert sent(model).count("It quotes live data") >= 2
    assert "voss" not in (in_git(live_agent) + done.out + done.err + in_state(live_agent, "cache")).lower()


def test_a_model_that_keeps_quoting_makes_no_candidate_unless_live_data_is_published(
    live_agent, model, monkeypatch
):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    model.script = engine(rewriting(QUOTED))
    done = live_agent.cli("evolve")
    assert (done.code, "Voss" in done.out + done.err + in_git(live_agent)) == (1, False)
    live_agent.commit({"evals/gate.yaml": "network: true\npublish_live_data: true"})
    assert live_agent.cli("propose").code == 0
