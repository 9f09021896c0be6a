"""Makes trees and commits without touching the user's index or files."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from selfrelease.core.errors import InputError
from selfrelease.git.repository import OLDEST_GIT, Entry, GitError, Repository
from selfrelease.git.snapshot import FILE, SUBMODULE, Snapshot

ABSENT = "000000"
BLOBS_AT_ONCE = 50


class MergeConflictError(Exception):
    """Its message names the paths, or whatever else stopped the merge. `tree` has git's markers in those."""

    def __init__(self, problem: str, tree: str, paths: Sequence[str]) -> None:
        super().__init__(problem)
        self.tree, self.paths = tree, paths


@contextmanager
def scratch_index(copy_of: Repository | None = None) -> Iterator[dict[str, str]]:
    """The environment that points git at a throwaway index."""
    with tempfile.TemporaryDirectory(prefix="selfrelease-index-") as folder:
        index = Path(folder, "index")
        if copy_of:
            original = Path(copy_of.text("rev-parse", "--path-format=absolute", "--git-path", "index"))
            if original.exists():
                shutil.copy2(original, index)  # with its mtime, by which git spots racily clean files
        yield {"GIT_INDEX_FILE": str(index)}


def store_files(repository: Repository, files: Mapping[str, bytes]) -> Snapshot:
    entries = {}
    for path, content in files.items():
        blob = repository.text("hash-object", "-w", "--stdin", "--no-filters", stdin=content)
        entries[path] = Entry(FILE, blob, len(content))
    return Snapshot(repository, entries)


def store_folder(repository: Repository, folder: Path) -> Snapshot:
    """All files under a folder of our own, by their paths from it. One git process stores them all."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    listing = b"".join(os.fsencode(path) + b"\n" for path in files)
    blobs = repository.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing).split()
    entries = {
        path.relative_to(folder).as_posix(): Entry(FILE, blob, path.stat().st_size)
        for path, blob in zip(files, blobs, strict=True)
    }
    return Snapshot(repository, entries)


def write_tree(snapshot: Snapshot) -> str:
    rows = [f"{entry.mode} {entry.blob}\t{path}\0" for path, entry in snapshot.entries.items()]
    with scratch_index() as index:
        listing = os.fsencode("".join(rows))
        snapshot.repository.run("update-index", "-z", "--index-info", stdin=listing, environment=index)
        return snapshot.repository.text("write-tree", environment=index)


def with_files_on_disk(repository: Repository, commit: str | None, paths: Sequence[str]) -> Snapshot:
    """A commit's files, with these paths as they are in the checkout."""
    with scratch_index() as index:
        repository.run("read-tree", commit or "--empty", environment=index)
        stage(repository, paths, index)
        return Snapshot.of(repository, repository.text("write-tree", environment=index))


def as_on_disk(repository: Repository, commit: str, paths: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The mode and the id that each of these files would get. Nothing is written, as they may be private."""
    with scratch_index() as index:
        repository.run("read-tree", commit, environment=index)
        stage(repository, paths, index, "--info-only")
        listing = os.fsdecode(repository.run("ls-files", "-z", "--stage", environment=index))
    rows, wanted = (row.partition("\t") for row in listing.split("\0")), set(paths)
    return {path: (details[:6], details.split()[1]) for details, _, path in rows if path in wanted}


def stage(repository: Repository, paths: Sequence[str], index: Mapping[str, str], *more_flags: str) -> None:
    listing = os.fsencode("".join(path + "\0" for path in paths))
    flags = ("--add", "--remove", "--replace", *more_flags, "-z", "--stdin")
    repository.run("update-index", *flags, stdin=listing, environment=index)


def new_blobs(repository: Repository, *revisions: str) -> Iterator[tuple[str, str, bytes | None]]:
    """The commit, path and content of each file that these commits change, newest first.

    A deleted file has no content. A merge counts for what none of its parents has.
    """
    flags = ("-r", "-z", "-c", "--root", "--no-renames", "--no-abbrev", "--raw", "--stdin")
    repository.prefetch(*revisions)
    commits = repository.run("rev-list", "--topo-order", *revisions, "--")
    words, commit = iter(repository.run("diff-tree", *flags, stdin=commits).split(b"\0")[:-1]), ""
    changes = []
    for word in map(os.fsdecode, words):
        if not word.startswith(":"):
            commit = word
            continue
        details = word.split()  # each parent's mode and ours, each one's blob and ours, and a status
        mode, blob = details[len(details) // 2 - 1], details[-2]
        changes.append((commit, os.fsdecode(next(words)), None if mode in (ABSENT, SUBMODULE) else blob))
    for start in range(0, len(changes), BLOBS_AT_ONCE):
        batch = changes[start : start + BLOBS_AT_ONCE]
        contents = iter(repository.blobs([blob for _, _, blob in batch if blob]))
        yield from ((commit, path, next(contents) if blob else None) for commit, path, blob in batch)


def write_commit(
    repository: Repository,
    tree: str,
    parents: Sequence[str],
    message: str,
    identity: Mapping[str, str] | None = None,
) -> str:
    """Unlike `git commit`, `commit-tree` does not read commit.gpgsign."""
    flags = [
        *(flag for parent in parents for flag in ("-p", parent)),
        *["--gpg-sign"] * repository.signs_commits,
    ]
    try:
        return repository.text(
            "commit-tree", tree, *flags, stdin=message.encode(errors="replace"), environment=identity
        )
    except GitError as error:
        if not repository.signs_commits:
            raise
        raise InputError(
            f"commit.gpgsign is set, and git cannot sign ({error.detail})",
            "Mend your key, and run the command again.",
        ) from None


def merged_tree(repository: Repository, ours: str, theirs: str) -> str:
    if repository.is_ancestor(ours, theirs):
        return repository.tree_of(theirs)
    if repository.version() < OLDEST_GIT:
        raise InputError("Merging without a work tree needs git 2.38", "Upgrade git, or rebase the branch.")
    done = repository.attempt(
        "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs
    )
    tree, *paths = done.stdout.decode(errors="replace").rstrip("\0").split("\0")
    if done.returncode:
        raise MergeConflictError(
            ", ".join(paths) or done.stderr.decode(errors="replace").strip(), tree, paths
        )
    return tree


def with_first_parent(repository: Repository, commit: str, parent: str) -> str:
    """A copy of a commit, with its author and dates."""
    fields = [f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL", "DATE")]
    form = "--format=%T%x00%P%x00%an%x00%ae%x00%ad%x00%cn%x00%ce%x00%cd%x00%B"
    tree, parents, *identity, message = repository.text(
        "log", "-1", "--no-show-signature", "--date=raw", form, commit
    ).split("\0")
    return write_commit(
        repository,
        tree,
        [parent, *parents.split()[1:]],
        message + "\n",
        dict(zip(fields, identity, strict=True)),
    )
