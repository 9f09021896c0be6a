from tests.support.credentials import all_objects
from tests.support.knowledge_base import DOUBLE


def test_edits_become_a_candidate_and_the_checkout_is_not_disturbed(kb):
    kb.write({"functions/double.py": DOUBLE, "prompts/new.md": "new"})
    main, status = kb.tip(), kb.git("status", "--porcelain")
    done = kb.cli("propose", "--from-worktree", "-m", "Keep the sign")
    assert (done.code, done.out) == (0, "rc/keep-the-sign\n")
    assert (kb.tip(), kb.git("status", "--porcelain")) == (main, status)
    assert kb.gate("rc/keep-the-sign").verdict == ["promote"]
    assert kb.git("status", "--porcelain") == ""


TAKEN = {
    "helper.py": "ONE = 1",
    "web/client.ts": "export {}",
    "prompts/system.md": "Be brief.",
    "prompts/variants.yaml": "short: Be brief.",
    "system_prompt.txt": "Be brief.",
    "prompts/keys.md": "On car keys.",
    "functions/reset_password.py": "",
    "reply.j2": "{{ text }}",
    "tools/double.json": '{"name": "double", "parameters": {}}',
    "evals/cases/more.csv": "function,args,expected\ndouble,[1],2\n",
    "requirements.txt": "pyyaml",
}
LEFT_OUT = [
    "credentials.json",
    "id_rsa",
    "config.yaml",
    "data/customers.csv",
    "notes.md",
    "dump.sql",
    ".npmrc",
]
LEFT_OUT += ["prompts/api_key.txt", "prompts/server.pem", "tools/auth.json", "evals/cases/.history.jsonl"]
LEFT_OUT += ["secrets.py", "local_settings.py", "env.sh", "prompt_log.txt", "promptfooconfig.yaml"]
ENV_FILES = [".env", ".env.local", "prod.env"]


def proposed_files(kb, *flags):
    done = kb.cli("propose", "--from-worktree", "-m", "Sign", *flags)
    changed = kb.git("diff", "--name-only", "--no-renames", "main", done.out.strip()).splitlines()
    return {path.removeprefix("blueprints/demo/") for path in changed if "/intents/" not in path}, done.err


def test_of_untracked_files_only_the_usual_kinds_are_taken_and_all_are_named(kb):
    kb.write({**TAKEN, **dict.fromkeys([*LEFT_OUT, *ENV_FILES, "/scratch.py"], '{"private": "thought"}')})
    taken, said = proposed_files(kb)
    assert (taken, "thought" in all_objects(kb), "git add" in said) == (set(TAKEN), False, True)
    assert [path for path in [*TAKEN, *LEFT_OUT, *ENV_FILES, "scratch.py"] if path not in said] == []
    assert ("id_rsa" in kb.cli("run").err, "thought" in all_objects(kb)) == (True, False)


def test_a_file_that_is_staged_or_named_is_taken_unless_it_is_a_dot_env(kb):
    kb.commit({"tracked.env": "A=1", "data/tracked.csv": "1"})
    kb.write(dict.fromkeys(["data/staged.csv", "data/named.csv", "data/tracked.csv", "data/other.csv"], "2"))
    kb.write(dict.fromkeys([".env", "named.env", "tracked.env"], "A=2"))
    kb.git("add", kb.path("data/staged.csv"), kb.path(".env"))
    taken, _ = proposed_files(kb, *(f"--scope={each}" for each in ("data/*", "data/named.csv", "named.env")))
    assert taken == {"data/staged.csv", "data/named.csv", "data/tracked.csv"}


def test_a_file_that_git_was_told_to_forget_is_removed(kb):
    kb.commit({"credentials.json": "{}"})
    kb.git("rm", "-q", "--cached", kb.path("credentials.json"))
    assert proposed_files(kb)[0] == {"credentials.json"}
    assert "credentials.json" not in kb.git("ls-tree", "-r", "rc/sign")


def test_where_all_is_left_out_the_error_says_so(kb):
    kb.write({"data/prices.csv": "1"})
    assert (
        "prices.csv. To take one, run `git add`" in kb.cli("propose", "--from-worktree", "-m", "P").complaint
    )


def test_a_name_that_is_taken_gets_a_number(kb):
    kb.write({"functions/double.py": DOUBLE})
    names = [kb.cli("propose", "--from-worktree", "-m", "Sign").out for _ in range(2)]
    assert names == ["rc/sign\n", "rc/sign-2\n"]
