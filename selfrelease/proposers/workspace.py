"""A proposer's files: the visible part of one blueprint on main, with the edits that it has made so far."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint, in_scope
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.functions import refuse_cycles
from selfrelease.core.errors import InputError
from selfrelease.core.text import some_of
from selfrelease.git.objects import store_files
from selfrelease.git.snapshot import FILE, SYMLINK, Contents, Snapshot, is_within
from selfrelease.proposers.screen import Screen
from selfrelease.proposers.soundness import check_change
from selfrelease.proposers.visibility import Visibility
from selfrelease.runner.live_data import LiveData
from selfrelease.runner.session import Session

Edits = Mapping[str, tuple[str, bytes] | None]
"""Each file's new mode and content, or None where it is deleted."""


def is_hidden(path: str) -> bool:
    return "/." in f"/{path}"


class Workspace:
    """Paths are from the repository's root. Each ValueError is in words meant for the proposer."""

    def __init__(
        self, session: Session, base: str, main: Blueprint, suite: Sequence[Case], scope: Sequence[str] = ()
    ) -> None:
        self.session, self.base, self.main, self.scope = session, base, main, scope
        self.visibility = Visibility(session, main, suite)
        self.screen = Screen(session.scrubber, LiveData(main))
        self._before = self.visibility.runtime_files
        self.files: Contents = dict(self._before)
        """The edits stay here, out of git, until they have passed the checks."""
        self.gated: Collection[str] = ()
        """The digests of the versions that must not be proposed again."""

    @property
    def changed(self) -> list[str]:
        paths = self.files.keys() | self._before.keys()
        return sorted(path for path in paths if self.files.get(path) != self._before.get(path))

    @cached_property
    def _lines_on_main(self) -> str:
        """Text that only moves between files is no new quotation, nor a new placeholder."""
        return b"\n".join(content for _, content in self._before.values()).decode(errors="replace")

    def judges(self, path: str) -> bool:
        """Whether a file has a say in a verdict, or in the record of one."""
        return self.main.judges(path) or path == layout.CONFIG or is_within(path, ".github")

    def is_foreign(self, path: str) -> bool:
        place = layout.locate(path)
        return not self.main.owns(path) or bool(place and place[0] != self.main.name)

    def is_in_scope(self, path: str) -> bool:
        return not self.scope or in_scope(path, self.main.folder, self.scope)

    def refusal(self, path: str) -> str | None:
        """Why a file may not be changed, if so."""
        main = self.main
        if self.judges(path):
            return "it judges the blueprint"
        if self.is_foreign(path):
            return f"it is no part of the blueprint {main.name}"
        if path not in self._before and is_hidden(path):
            return "it would be a new hidden file"
        if not self.is_in_scope(path):
            return f"it is outside the scope ({some_of(self.scope)})"
        if path in main.snapshot and path not in self._before:
            return "it is kept from the proposer"
        gone = self._before.keys() - self.files.keys()
        taken = (each for each in {*main.snapshot.entries, *self.files} - gone if each != path)
        if clash := next((each for each in taken if is_within(path, each) or is_within(each, path)), None):
            return f"{main.inner_path(clash)} is in the way"
        return None

    def write(self, path: str, content: bytes, mode: str | None = None) -> None:
        self._require_open(path)
        text = content.decode(errors="replace")
        self.screen.check(f"{path}\n{text}", self._lines_on_main)
        if self.session.credentials.in_files({path: content}, self.main.snapshot):
            raise ValueError(f"It puts a credential, or what looks like one, into {path}.")
        old_mode = self.files.get(path, (FILE, b""))[0]
        self.files[path] = (mode or (FILE if old_mode == SYMLINK else old_mode), content)

    def remove(self, path: str) -> None:
        self._require_open(path)
        del self.files[path]

    def runnable(self, leaving_out: Collection[str] = ()) -> Snapshot:
        """The visible files alone, as edited, so that no code in them can print any other."""
        # A submodule is one entry, which is named like a folder above its files.
        around = {str(folder) for path in self._before for folder in PurePosixPath(path).parents}
        kept = self.main.snapshot.where(lambda path: path in self._before or path in around)
        files = {path: self.files.get(path) for path in self.changed}
        files |= {path: self.files[path] for path in self.visibility.redacted & self.files.keys()}
        return _edited(kept, files).where(lambda path: path not in leaving_out)

    def testable(self) -> Blueprint:
        """Like `runnable`, with the files that hold credentials, which the agent may need."""
        secret = self.session.readable.withheld(self.main)
        return Blueprint(self.main.name, self.runnable() | self.main.snapshot.where(secret.__contains__))

    def finished(self) -> Blueprint:
        """Main with the edits, if they are fit to be a candidate."""
        if not (changed := self.changed):
            raise ValueError("No file was changed.")
        before, after = (
            {self.main.inner_path(path): side[path][1] for path in changed if path in side}
            for side in (self._before, self.files)
        )
        check_change(before, after)
        restore = self.visibility.restore
        files = {path: (file := self.files.get(path)) and (file[0], restore(file[1])) for path in changed}
        version = Blueprint(self.main.name, _edited(self.main.snapshot, files))
        try:
            version.validate()
            refuse_cycles(version, changed)
        except InputError as error:
            raise ValueError(str(error)) from None
        for key in ("model", "dependencies"):
            if getattr(version.spec, key) != getattr(self.main.spec, key):
                raise ValueError(f"It changes `{key}` in {layout.SPEC}. Leave that as it is.")
        if version.digest in self.gated:
            raise ValueError("This very change was gated before, and discarded. Make another.")
        return version

    def _require_open(self, path: str) -> None:
        if why := self.refusal(path):
            raise ValueError(f"{self.main.inner_path(path)} cannot be changed: {why}.")


def _edited(snapshot: Snapshot, edits: Edits) -> Snapshot:
    files = {path: file for path, file in edits.items() if file}
    stored = store_files(snapshot.repository, {path: content for path, (_, content) in files.items()})
    entries = {path: entry._replace(mode=files[path][0]) for path, entry in stored.entries.items()}
    return snapshot.where(lambda path: path not in edits) | Snapshot(snapshot.repository, entries)
