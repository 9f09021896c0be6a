import pytest

from tests.support.leaks import in_git, sent
from tests.support.made_up import shaped_key, token
from tests.support.roles import asked, asserting, fenced
from tests.support.scripted_model import in_turn
from tests.support.tools import descriptor
from tests.support.vowels import RIGHT, cases_on_branch, on_branch

KEY, TOKEN = shaped_key("extend"), token("passed")


def test_files_with_credentials_stay_out_of_every_prompt(kb, model, propose):
    kb.commit(
        {
            "client.py": f"def vowel_client():\n    return {KEY!r}\n",
            "letters.py": "def vowel_letters():\n    return 'aeiou'\n",
            "data/accounts.csv": f"vowel_owner,key\nann,{KEY}\n",
            "tools/double.json": descriptor("double", f"Doubles vowels with {KEY}"),
        }
    )
    done = propose()
    assert (done.code, done.err.count("Kept from the model")) == (0, 3)
    words = ("vowel_letters", "vowel_client", "vowel_owner", "Doubles vowels")
    assert [word for word in words if word in sent(model)] == ["vowel_letters"]


def test_a_function_with_a_credential_cannot_be_changed(kb, model, propose):
    kb.commit({"functions/count_vowels.py": f"KEY = {KEY!r}\n{RIGHT}\n"})
    refused, flag = propose(), "--not-secret blueprints/demo/functions/count_vowels.py:1"
    assert (refused.code, flag in refused.err, model.requests) == (2, True, [])


def test_a_request_or_an_example_with_a_credential_is_refused_before_any_call(kb, model, propose):
    assert "--not-secret request:1" in kb.cli("propose", f"Call the API with {KEY}").complaint
    example = f"count_vowels({KEY!r}) == {sum(letter in 'aeiou' for letter in KEY.lower())}"
    assert "--not-secret example:1" in propose(example=example).complaint
    assert (model.requests, KEY in in_git(kb)) == ([], False)
    assert propose("--not-secret", "example:1", example=example).code == 0


def test_code_or_a_test_with_a_credential_is_sent_back(kb, model, propose):
    in_two_parts = f"count_vowels({KEY[:12]!r} {KEY[12:]!r}) == 0"
    done = propose(
        coder=in_turn(fenced(f"KEY = {KEY!r}\n{RIGHT}"), fenced(RIGHT)),
        tester=in_turn(asserting(in_two_parts), asserting("count_vowels('') == 0")),
    )
    assert (done.code, KEY in in_git(kb)) == (0, False)
    assert all("It holds a credential" in asked(model, role)[1].last for role in ("coder", "tester"))


def test_a_long_secret_in_a_failed_assertion_reaches_no_prompt(kb, model, propose, monkeypatch):
    long = TOKEN + "".join(map(token, range(8)))
    monkeypatch.setenv("CRM_TOKEN", long)
    kb.commit({"evals/gate.yaml": "env: [CRM_TOKEN]"})
    failing = RIGHT + " if text != 'x' else __import__('os').environ['CRM_TOKEN']"
    tests = fenced("def test_x():\n    found = count_vowels('x')\n    assert found == 0")
    assert propose(tester=tests, recheck=tests, coder=in_turn(fenced(failing), fenced(RIGHT))).code == 0
    assert "[$CRM_TOKEN]" in asked(model, "coder")[1].last
    assert not any(end in sent(model) + in_git(kb) for end in (long[:10], long[-10:]))


@pytest.mark.parametrize(
    ("settings", "source", "value"),
    [
        ("env: [CRM_TOKEN]", "os.environ['CRM_TOKEN']", TOKEN),
        ("network: true", "'ssoV ehteragraM'[::-1]", "Margarethe Voss"),
    ],
    ids=["a secret", "live data"],
)
def test_what_running_code_returned_is_not_committed(
    kb, model, propose, monkeypatch, settings, source, value
):
    monkeypatch.setenv("CRM_TOKEN", TOKEN)
    kb.commit({"evals/gate.yaml": settings})
    code = "import os\n" + RIGHT.replace(
        "    return", f"    if not text:\n        return {source}\n    return"
    )
    copied = asserting(f"count_vowels('') == {value!r}", f"count_vowels({value + '!'!r}) == 5")
    done = propose(
        coder=fenced(code), recheck="pass", unit_tester=in_turn(copied, asserting("count_vowels('a') == 1"))
    )
    assert (done.code, source in on_branch(kb, "functions/count_vowels.py")) == (0, True)
    assert (set(cases_on_branch(kb)), value in in_git(kb)) == ({"Area", "sky", "a"}, False)
