"""Brings a checkout along when its branch moves, keeping the user's edits."""

from pathlib import Path

from selfrelease.git.objects import as_on_disk, scratch_index, stage
from selfrelease.git.repository import GitError, Repository
from selfrelease.git.snapshot import Snapshot


class DirtyCheckoutError(Exception):
    """A branch cannot move now, because of work that the user has not committed or finished."""

    def __init__(self, problem: str, fix: str = "Commit or stash.") -> None:
        super().__init__(problem.rstrip("."))
        self.fix = fix


class Checkout:
    def __init__(self, repository: Repository, folder: Path, old: str, new: str, turn: int | None) -> None:
        self._repository = (repository if folder == repository.checkout else Repository(folder)).surviving(
            turn
        )
        self._old, self._new = old, new
        self._before, self._after = (Snapshot.of(repository, commit) for commit in (old, new))

    def check(self) -> None:
        """Raise what `follow` would, changing nothing."""
        with scratch_index(copy_of=self._repository) as index:
            self._read_tree(index, "--dry-run")

    def follow(self) -> None:
        self._read_tree({})

    def _read_tree(self, index: dict[str, str], *flags: str) -> None:
        try:
            self._stage_matching_edits(index)
            self._repository.attempt("update-index", "-q", "--refresh", environment=index)
            self._repository.run("read-tree", *flags, "-m", "-u", self._old, self._new, environment=index)
        except GitError as error:
            raise DirtyCheckoutError(error.detail) from None

    def _stage_matching_edits(self, index: dict[str, str]) -> None:
        """An edit that is the release itself, as after `propose --from-worktree`, is no conflict."""
        changed = self._after.changed_from(self._before)
        staged = Snapshot.of(self._repository, self._repository.text("write-tree", environment=index))
        on_disk = self._as_on_disk(changed)
        matching = []
        for path in changed:
            old, new, in_index = (_identity(tree, path) for tree in (self._before, self._after, staged))
            actual = on_disk.get(path)
            if actual not in (old, new, None):  # ignored files too, which read-tree would overwrite
                raise DirtyCheckoutError(f"{path} has uncommitted changes")
            if actual == new and in_index == old:
                matching.append(path)
            self._refuse_file_in_the_way(path)
        if matching:
            if not index:  # the user's own index, which a refusal must leave as it is
                self.check()
            stage(self._repository, matching, index)

    def _refuse_file_in_the_way(self, path: str) -> None:
        place = self._repository.folder / path
        if path in self._after and place.is_dir() and not place.is_symlink():
            inside = [file for file in place.rglob("*") if not file.is_dir()]
        else:
            folders = [self._repository.folder / parent for parent in Path(path).parents]
            inside = [folder for folder in folders[:-1] if folder.is_symlink() or folder.is_file()]
        for file in inside:
            name = str(file.relative_to(self._repository.folder))
            if name not in self._before and name not in self._after:
                raise DirtyCheckoutError(f"the untracked {name} is in the way")

    def _as_on_disk(self, paths: list[str]) -> dict[str, tuple[str, str]]:
        folder = self._repository.folder
        present = [path for path in paths if (folder / path).is_file() or (folder / path).is_symlink()]
        return as_on_disk(self._repository, self._old, present)


def _identity(tree: Snapshot, path: str) -> tuple[str, str] | None:
    return tree.entries[path][:2] if path in tree else None
