"""A git repository: running commands, and reading refs and history."""

import copy
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import git

from selfrelease.core.errors import InputError, SelfreleaseError

OLDEST_GIT = (2, 38)  # merge-tree --write-tree
SMALL_BLOB_BYTES, BLOBS_REMEMBERED = 8192, 4096

_ENVIRONMENT = {
    "GIT_NO_REPLACE_OBJECTS": "1",  # a replace ref would make us test one object and ship another
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_TERMINAL_PROMPT": "0",
}


class GitError(SelfreleaseError):
    def __init__(self, command: str, stderr: str) -> None:
        self.detail = " ".join(stderr.split())
        is_full = "No space left" in stderr or "quota exceeded" in stderr
        self.exit_code = InputError.exit_code if is_full else self.exit_code
        fix = "Free some disk space, and run the command again." if is_full else ""
        super().__init__(f"git {command} failed: {self.detail}", fix)


class NotARepositoryError(InputError):
    pass


class Entry(NamedTuple):
    mode: str
    blob: str
    size: int


@dataclass(frozen=True)
class Worktree:
    path: Path
    branch: str | None


class Repository:
    """Keeps no child process between calls, so it is safe to share between threads."""

    def __init__(self, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {**_ENVIRONMENT, **(environment or {})}
        self._small_blobs: dict[str, bytes | None] = {}
        self._spawning: dict[str, Any] = {}
        self.folder = folder.resolve()
        if not self.folder.is_dir():
            raise InputError(f"{folder} is not a folder", "Check the path given to -C.")
        _require_git()
        try:
            self.git_dir = Path(self.text("rev-parse", "--path-format=absolute", "--git-common-dir"))
        except GitError as error:
            if "not a git repository" in error.detail:
                raise NotARepositoryError(
                    f"{self.folder} is not in a git repository",
                    "Run `selfrelease init` to start one, or name one with `selfrelease -C DIR`.",
                ) from None
            raise InputError(error.detail) from None
        top = self.optional_text("rev-parse", "--show-toplevel")
        self.checkout = Path(top) if top else None
        self.folder = self.checkout or self.folder

    @classmethod
    def create(cls, folder: Path, branch: str, environment: Mapping[str, str] | None = None) -> "Repository":
        _require_git()
        git.Repo.init(folder, initial_branch=branch, expand_vars=False).close()
        return cls(folder, environment)

    def surviving(self, descriptor: int | None) -> "Repository":
        """Its gits hold the descriptor, and are spared a signal to our group, so they leave no lock."""
        if descriptor is None:
            return self
        survivor = copy.copy(self)
        survivor._spawning = {"start_new_session": True, "pass_fds": [descriptor]}
        return survivor

    def start(self, *arguments: str, environment: Mapping[str, str] | None = None) -> git.Git.AutoInterrupt:
        """A running git with its streams piped. It is killed when the result is dropped."""
        process: git.Git.AutoInterrupt = git.Git(self.folder).execute(
            ["git", *arguments],
            as_process=True,
            istream=subprocess.PIPE,
            env={**self._environment, **(environment or {})},
            **self._spawning,
        )
        return process

    def attempt(
        self, *arguments: str, stdin: bytes = b"", environment: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        process = self.start(*arguments, environment=environment)
        stdout, stderr = process.communicate(stdin)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def run(self, *arguments: str, stdin: bytes = b"", environment: Mapping[str, str] | None = None) -> bytes:
        done = self.attempt(*arguments, stdin=stdin, environment=environment)
        if done.returncode:
            raise GitError(arguments[0], done.stderr.decode(errors="replace"))
        return done.stdout

    def text(self, *arguments: str, stdin: bytes = b"", environment: Mapping[str, str] | None = None) -> str:
        output = self.run(*arguments, stdin=stdin, environment=environment)
        return output.decode(errors="replace").rstrip("\n")

    def optional_text(self, *arguments: str) -> str | None:
        try:
            return self.text(*arguments)
        except GitError:
            return None

    def version(self) -> tuple[int, ...]:
        return git.Git(self.folder).version_info

    def commit_of(self, revision: str) -> str | None:
        return self.optional_text("rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")

    def tree_of(self, commit: str) -> str:
        return self.text("rev-parse", f"{commit}^{{tree}}")

    def branch_tip(self, branch: str) -> str | None:
        """By its full name, because a tag of the same name would shadow the branch."""
        return self.target_of(f"refs/heads/{branch}")

    def target_of(self, ref: str) -> str | None:
        return self.optional_text("show-ref", "--verify", "--hash", ref)

    def refs(self, prefix: str) -> dict[str, str]:
        """The refs below a prefix that ends in a slash, by the rest of their names."""
        lines = self.text("for-each-ref", "--format=%(objectname) %(refname)", prefix).splitlines()
        return {name.removeprefix(prefix): target for target, name in (line.split(" ", 1) for line in lines)}

    def remotes(self) -> list[str]:
        """`origin` comes first."""
        return sorted(self.text("remote").splitlines(), key=lambda name: name != "origin")

    def require_whole_history(self) -> None:
        if (self.git_dir / "shallow").exists():
            raise InputError(
                "This clone is shallow, so it lacks the history that the gate works from",
                "Run `git fetch --unshallow --tags origin '+refs/heads/*:refs/remotes/origin/*'`. "
                "In actions/checkout, set `fetch-depth: 0`.",
            )

    def prefetch(self, *revisions: str) -> None:
        """In a partial clone, gets the files of these revisions at once. Git would fetch each by itself."""
        if self._promisor:
            listing = self.text("rev-list", "--objects", "--missing=print", *revisions, "--").splitlines()
            if missing := "".join(f"{line[1:]}\n" for line in listing if line.startswith("?")):
                flags = (
                    "--no-tags",
                    "--no-write-fetch-head",
                    "--recurse-submodules=no",
                    "--filter=blob:none",
                    "--stdin",
                )
                self.attempt(
                    "-c",
                    "fetch.negotiationAlgorithm=noop",
                    "fetch",
                    *flags,
                    self._promisor,
                    stdin=missing.encode(),
                )

    @cached_property
    def _promisor(self) -> str | None:
        """The remote that a partial clone gets its missing objects from."""
        if not any(self.git_dir.glob("objects/pack/*.promisor")):
            return None
        found = self.optional_text("config", "--name-only", "--get-regexp", r"^remote\..*\.promisor$") or ""
        return found.partition("\n")[0].removeprefix("remote.").removesuffix(".promisor") or None

    @cached_property
    def signs_commits(self) -> bool:
        return self.optional_text("config", "--type=bool", "commit.gpgsign") == "true"

    def current_branch(self) -> str | None:
        head = self.optional_text("symbolic-ref", "-q", "HEAD")
        return head.removeprefix("refs/heads/") if head else None

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", ancestor, descendant).returncode == 0

    def messages(self, *revisions: str) -> dict[str, str]:
        """Commit messages by commit, newest first."""
        log = self.text("log", "-z", "--no-show-signature", "--format=%H%n%B", *revisions, "--")
        return {commit: body for commit, _, body in (row.partition("\n") for row in log.split("\0") if row)}

    def blobs(self, names: Sequence[str]) -> list[bytes | None]:
        """Each name is an object's id or `commit:path`. None stands for one that is missing."""
        if all(name in self._small_blobs for name in names):
            return [self._small_blobs[name] for name in names]
        contents = self._read_objects(names)
        for name, content in zip(names, contents, strict=True):
            is_small = content is not None and len(content) < SMALL_BLOB_BYTES
            if is_small and ":" not in name and len(self._small_blobs) < BLOBS_REMEMBERED:
                self._small_blobs[name] = content
        return contents

    def _read_objects(self, names: Sequence[str]) -> list[bytes | None]:
        stream = self.run("cat-file", "--batch", stdin="".join(name + "\n" for name in names).encode())
        contents: list[bytes | None] = []
        position = 0
        for _ in names:
            start = stream.index(b"\n", position) + 1
            size = stream[position:start].split()[-1]
            contents.append(stream[start : start + int(size)] if size.isdigit() else None)
            position = start + int(size) + 1 if size.isdigit() else start
        return contents

    def files_of(self, treeish: str) -> dict[str, Entry]:
        entries = {}
        for row in self.run("ls-tree", "-rzl", "--full-tree", treeish).split(b"\0")[:-1]:
            details, _, raw_path = row.partition(b"\t")
            mode, _, blob, size = details.decode().split()
            path = os.fsdecode(raw_path)
            if path in entries or not is_safe(path):
                raise InputError(f"{treeish} holds the unsafe path {path!r}", "Remove it from the commit.")
            entries[path] = Entry(mode, blob, int(size) if size.isdigit() else 0)
        return entries

    def worktrees(self) -> list[Worktree]:
        found = []
        for block in self.text("worktree", "list", "--porcelain", "-z").split("\0\0"):
            fields = {key: value for key, _, value in (line.partition(" ") for line in block.split("\0"))}
            if "worktree" in fields and "bare" not in fields and Path(fields["worktree"]).is_dir():
                branch = fields.get("branch", "").removeprefix("refs/heads/")
                found.append(Worktree(Path(fields["worktree"]), branch or None))
        return found

    def has_identity(self) -> bool:
        return all(self.optional_text("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER"))

    def require_identity(self) -> None:
        if not self.has_identity():
            raise InputError(
                "git has no identity to commit with",
                'Run `git config --global user.name "Your Name"`, and the same for user.email.',
            )


def is_safe(path: str) -> bool:
    return {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/"))


def _require_git() -> None:
    if not git.GIT_OK:
        raise InputError("git is not installed", "Install git 2.38 or later.")
