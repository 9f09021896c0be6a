from tests.support.knowledge_base import DOUBLE


def test_edits_become_a_candidate_and_the_checkout_is_not_disturbed(kb):
    kb.write({"functions/double.py": DOUBLE, "data/new.txt": "new"})
    main, status = kb.tip(), kb.git("status", "--porcelain")
    done = kb.cli("propose", "--from-worktree", "-m", "Keep the sign")
    assert (done.code, done.out) == (0, "rc/keep-the-sign\n")
    assert (kb.tip(), kb.git("status", "--porcelain")) == (main, status)
    assert kb.gate("rc/keep-the-sign").verdict == ["promote"]
    assert kb.git("status", "--porcelain") == ""


def test_secrets_and_strangers_stay_out(kb):
    kb.write({"functions/double.py": DOUBLE, ".env": "KEY=1", "/scratch.txt": "mine"})
    done = kb.cli("propose", "--from-worktree", "-m", "Sign", "--kind", "refactor")
    assert kb.git("diff", "--name-only", "main", "rc/sign").split() == [
        "blueprints/demo/functions/double.py",
        "blueprints/demo/intents/sign.yaml",
    ]
    assert "scratch.txt" in done.err


def test_a_name_that_is_taken_gets_a_number(kb):
    kb.write({"functions/double.py": DOUBLE})
    names = [kb.cli("propose", "--from-worktree", "-m", "Sign").out for _ in range(2)]
    assert names == ["rc/sign\n", "rc/sign-2\n"]
