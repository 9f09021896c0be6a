import hashlib
import shutil
import subprocess

import pytest

from selfrelease.core.errors import InputError
from selfrelease.git.repository import Repository
from selfrelease.git.resolved import resolved_contents, unresolved
from selfrelease.git.snapshot import EXECUTABLE, FILE, Snapshot
from tests.support.knowledge_base import KnowledgeBase

WEIGHTS = b"\0weights" * 500
OID = hashlib.sha256(WEIGHTS).hexdigest()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize {len(WEIGHTS)}\n".encode()
LOCAL = ("-c", "protocol.file.allow=always")


def store(folder, content=WEIGHTS):
    file = folder / "objects" / OID[:2] / OID[2:4] / OID
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


def snapshot(kb, commit="HEAD"):
    return Snapshot.of(Repository(kb.folder), commit).where(lambda path: ".gitmodules" not in path)


def files(kb, commit="HEAD"):
    return {path: content for path, (_, content) in resolved_contents(snapshot(kb, commit)).items()}


@pytest.mark.parametrize("pointer", [POINTER, POINTER.replace(b"\n", b"\r\n"), b"\n" + POINTER.strip()])
def test_a_pointer_becomes_its_object_whatever_the_attributes_say(empty, pointer):
    empty.write({"/w.bin": pointer, "/.gitattributes": "* -filter"})
    empty.path("/w.bin").chmod(0o755)
    empty.commit({})
    store(empty.path("/.git/lfs"))
    assert resolved_contents(snapshot(empty))["w.bin"] == (EXECUTABLE, WEIGHTS)
    assert unresolved(snapshot(empty)) == []


@pytest.mark.parametrize("is_absolute", [True, False])
def test_a_worktree_finds_the_configured_store(empty, tmp_path, is_absolute):
    empty.commit({"/w.bin": POINTER})
    empty.git("config", "lfs.storage", tmp_path / "big" if is_absolute else "big")
    store(tmp_path / "big" if is_absolute else empty.path("/.git/big"))
    empty.git("worktree", "add", "-q", tmp_path / "linked")
    assert files(KnowledgeBase(tmp_path / "linked")) == {"w.bin": WEIGHTS}


def test_a_missing_or_damaged_object_is_named_and_never_given(empty):
    empty.commit({"/data/w.bin": POINTER})
    [missing] = unresolved(snapshot(empty))
    assert (missing.split()[0], "`git lfs fetch`" in missing) == ("data/w.bin", True)
    file = store(empty.path("/.git/lfs"), WEIGHTS[::-1])
    [damaged] = unresolved(snapshot(empty))
    assert (f"delete {file}" in damaged, files(empty)) == (True, {"data/w.bin": POINTER})


def test_an_object_that_needs_an_extension_is_named(empty):
    empty.commit({"/w.bin": POINTER.replace(b"oid", f"ext-0-zip sha256:{OID}\noid".encode())})
    store(empty.path("/.git/lfs"))
    assert ["extension" in phrase for phrase in unresolved(snapshot(empty))] == [True]


def test_text_that_quotes_a_pointer_is_ordinary(empty):
    texts = {"before.md": b"Like this:\n" + POINTER, "after.md": POINTER + b"That was one.\n"}
    empty.commit({f"/{name}": text for name, text in texts.items()})
    assert (files(empty), unresolved(snapshot(empty))) == (texts, [])


@pytest.fixture
def outer(empty, tmp_path):
    """It holds the submodule vendor/lib, which holds the submodule deep."""
    deep, lib = (KnowledgeBase.create(tmp_path / name) for name in ("deep", "lib"))
    deep.commit({"/deep.py": "deep"})
    lib.git(*LOCAL, "submodule", "add", deep.folder, "deep")
    lib.commit({"/lib.py": "pinned"})
    empty.git(*LOCAL, "submodule", "add", "--name", "some/name", lib.folder, "vendor/lib")
    empty.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    empty.commit({})
    return empty


def assert_whole(kb, commit="HEAD"):
    given = {path: content for path, content in files(kb, commit).items() if path.endswith(".py")}
    assert given == {"vendor/lib/lib.py": b"pinned", "vendor/lib/deep/deep.py": b"deep"}
    assert unresolved(snapshot(kb, commit)) == []


def test_submodules_give_their_pinned_commits_and_not_their_checkouts(outer):
    KnowledgeBase(outer.path("/vendor/lib")).commit({"/lib.py": "later"})
    outer.write({"/vendor/lib/deep/deep.py": "edited"})
    assert_whole(outer)
    assert resolved_contents(snapshot(outer))["vendor/lib/lib.py"][0] == FILE


def test_submodules_are_found_with_no_checkout_and_from_another_worktree(outer, tmp_path):
    shutil.rmtree(outer.path("/vendor"))
    outer.git("worktree", "add", "-q", tmp_path / "linked")
    assert_whole(outer)
    assert_whole(KnowledgeBase(tmp_path / "linked"))


def test_a_submodule_that_keeps_its_own_git_folder_gives_its_lfs_files(empty):
    inner = KnowledgeBase.create(empty.path("/inner"))
    inner.commit({"/w.bin": POINTER})
    empty.commit({})
    assert ["`git -C inner lfs fetch`" in phrase for phrase in unresolved(snapshot(empty))] == [True]
    store(inner.path("/.git/lfs"))
    assert files(empty) == {"inner/w.bin": WEIGHTS}


def test_a_submodule_that_was_never_fetched_is_named_at_each_depth(outer, tmp_path):
    outer.git("clone", "-q", ".", tmp_path / "clone")
    clone = KnowledgeBase(tmp_path / "clone")
    assert files(clone) == {}
    for path, flags in (("vendor/lib", []), ("vendor/lib/deep", ["--recursive"])):
        [phrase] = unresolved(snapshot(clone))
        assert (phrase.split()[0], "`git submodule update --init" in phrase) == (path, True)
        clone.git(*LOCAL, "submodule", "update", "--init", *flags)
    assert_whole(clone)


def test_an_unsafe_path_in_a_submodule_is_refused(outer):
    lib = KnowledgeBase(outer.path("/vendor/lib"))
    row = f"040000 tree {lib.tip('HEAD^{tree}')}\t..\n"
    tree = subprocess.check_output(["git", "mktree"], cwd=lib.folder, input=row, text=True).strip()
    outer.git("update-index", "--cacheinfo", f"160000,{lib.git('commit-tree', tree, '-m', 'Up')},vendor/lib")
    with pytest.raises(InputError, match="unsafe path"):
        files(outer, outer.git("write-tree"))
