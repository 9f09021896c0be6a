"""Clones as teams have them: another default branch, signed commits, and files that are fetched on demand."""

from tests.support.knowledge_base import FIX, KnowledgeBase

SIGNER = r"""#!/bin/sh
cat >/dev/null
printf '\n[GNUPG:] SIG_CREATED D\n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\nx\n-----END PGP SIGNATURE-----\n'
"""


def clone_of(kb, tmp_path, *flags):
    kb.git("clone", "-q", *flags, kb.folder.as_uri(), tmp_path / "clone")
    return KnowledgeBase(tmp_path / "clone", ["--quick"])


def test_init_on_a_feature_branch_takes_the_remotes_default_branch_for_main(empty, tmp_path):
    empty.commit({"/README.md": "An agent."})
    empty.git("branch", "-m", "trunk")
    clone = clone_of(empty, tmp_path)
    clone.git("switch", "-qc", "feature")
    assert "The gate judges by trunk" in clone.cli("init").err
    assert clone.path("/selfrelease.yaml").read_text().startswith("main: trunk")


def test_commits_are_signed_where_git_is_told_to(kb, tmp_path):
    branch, signer = kb.candidate(FIX), tmp_path / "sign"
    signer.write_text(SIGNER)
    kb.git("config", "commit.gpgsign", "true")
    kb.git("config", "gpg.program", signer)
    before = kb.refs()
    assert ("cannot sign" in kb.gate(branch).err, kb.refs()) == (True, before)
    signer.chmod(0o755)
    assert kb.gate(branch).verdict == ["promote"]
    assert ["gpgsig" in kb.git("cat-file", "commit", ref) for ref in ("main", "selfrelease/audit")] == [
        True
    ] * 2


def test_a_partial_clone_fetches_a_trees_files_at_once(kb, tmp_path, monkeypatch):
    kb.commit({f"data/{number}.txt": str(number) for number in range(20)})
    kb.git("config", "uploadpack.allowFilter", "true")
    kb.git("config", "uploadpack.allowAnySHA1InWant", "true")
    clone = clone_of(kb, tmp_path, "--filter=blob:none", "--sparse")
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    assert len(clone.results("main")) == 3
    assert (tmp_path / "trace").read_text().count("built-in: git fetch") == 1
