"""Fetching and pushing."""

from collections.abc import Sequence

from selfrelease.core.errors import InputError, OutageError
from selfrelease.git.refs import RefUpdate
from selfrelease.git.repository import GitError, Repository


def fetch(repository: Repository, remote: str) -> None:
    """Every branch and tag, even in a clone of a single branch."""
    known = repository.remotes()
    if remote not in known:
        fix = f"Name one of: {', '.join(known)}." if known else "Add one with `git remote add`."
        raise InputError(f"There is no remote {remote!r}", fix)
    try:
        repository.run("fetch", "--no-tags", "--", remote, f"+refs/heads/*:refs/remotes/{remote}/*")
        repository.run("remote", "prune", "--", remote)
    except GitError as error:
        raise OutageError(
            f"{remote} could not be fetched: {error.detail}", "Mend that, then rerun."
        ) from None
    # A tag that differs here stays as it is, and the others arrive. Its number is taken either way.
    repository.attempt("fetch", "--no-prune", "--", remote, "refs/tags/*:refs/tags/*")


def push(repository: Repository, remote: str, updates: Sequence[RefUpdate]) -> str | None:
    """All or none, each only from its `old` value. Gives git's reason if it is none."""
    for update in updates:  # a lease alone would also allow a rewrite
        assert not (update.old and update.new) or repository.is_ancestor(update.old, update.new)
    leases = [f"--force-with-lease={update.ref}:{update.old or ''}" for update in updates]
    refspecs = [f"{update.new or ''}:{update.ref}" for update in updates]
    try:
        repository.run("push", "--atomic", "--no-follow-tags", *leases, "--", remote, *refspecs)
    except GitError as error:
        return error.detail
    return None
