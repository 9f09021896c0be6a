from tests.support.improving import (
    MENDED,
    NEGATED,
    SCRIPT,
    UNSIGNED,
    engine,
    proposed,
    rewrite,
    rewriting,
)
from tests.support.leaks import in_git, in_state, sent
from tests.support.made_up import shaped_key
from tests.support.roles import asked, fenced
from tests.support.scripted_model import in_turn

KEY = shaped_key("improve")
WITH_A_KEY = f"KEY = {KEY!r}  # the vendor's\n"


def test_a_file_with_a_credential_is_not_shown_and_is_named_once(agent, model):
    agent.commit({"vendor.py": WITH_A_KEY, "helper.py": "HELPFUL = 1\n"})
    model.script = engine(rewriting(NEGATED, MENDED))
    done = agent.cli("evolve", "--rounds", 2)
    assert "2 rounds, 1 release" in done.out
    assert done.err.count("blueprints/demo/vendor.py:1") == 1
    assert ("HELPFUL" in sent(model), "the vendor's" in sent(model)) == (True, False)


def test_the_only_file_to_change_needs_its_alarm_cleared(agent, model):
    agent.commit({"agent.py": WITH_A_KEY + UNSIGNED})
    place = "blueprints/demo/agent.py:1"
    refused = agent.cli("propose")
    assert (refused.code, f"--not-secret {place}" in refused.err, model.requests) == (2, True, [])
    model.script = engine(rewriting(WITH_A_KEY + MENDED))
    proposed(agent, "--not-secret", place)
    assert KEY in asked(model, "synthesizer")[0].text


def test_a_reply_with_a_credential_is_refused_before_anything_is_written(agent, model):
    model.script = engine(
        in_turn(rewrite(WITH_A_KEY + MENDED), rewrite(MENDED, summary=f"Use {KEY}"), rewrite(MENDED)),
        diagnoser=in_turn(fenced(WITH_A_KEY + SCRIPT), fenced(SCRIPT)),
    )
    assert proposed(agent) == "rc/keep-the-sign"
    assert sum("It holds a credential" in request.last for request in model.requests) == 3
    assert KEY.lower() not in (in_git(agent) + in_state(agent)).lower()


def test_a_passed_value_is_masked_and_its_placeholder_is_never_committed(agent, model, monkeypatch):
    host = "https://crm.corp.example/api"
    monkeypatch.setenv("CRM_URL", host)
    agent.commit({"agent.py": f"URL = {host!r}\n{UNSIGNED}", "evals/gate.yaml": "env: [CRM_URL]"})
    model.script = engine(rewriting(f"URL = '[$CRM_URL]'\n{MENDED}", MENDED))
    branch = proposed(agent)
    assert (host in sent(model), "URL = '[$CRM_URL]'" in sent(model)) == (False, True)
    assert agent.git("show", f"{branch}:blueprints/demo/agent.py") == MENDED.strip()
