"""Which files a proposer may see: none that holds a credential, a sealed case or an unseen one."""

import contextlib
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.case_files import is_case_file
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.originals import find_originals
from selfrelease.blueprint.splits import input_key, rows_where, unseen_ids
from selfrelease.core.errors import InputError
from selfrelease.core.text import some_of
from selfrelease.git.resolved import resolved_contents
from selfrelease.git.snapshot import FILE, Contents, Snapshot, is_within
from selfrelease.release.memorising import quoted_cases
from selfrelease.runner.session import Session


class Visibility:
    def __init__(self, session: Session, main: Blueprint, suite: Sequence[Case]) -> None:
        """`suite` has the development cases, among which the unseen ones are chosen."""
        self._session, self._main = session, main
        unseen, sealed = unseen_ids(suite, main.settings.unseen_share), main.cases_in(layout.HOLDOUT)
        self._all = [*suite, *sealed]
        self._held_out = [*(case for case in suite if case.id in unseen), *sealed]
        keys = set(map(input_key, self._held_out))
        self.case_ids = {case.id for case in suite if input_key(case) not in keys}
        """Of the development cases that may be shown."""

    def runtime_files(self) -> Contents:
        """What the blueprint runs with. The user is told of each file that is left out."""
        main, files = self._main, self._main.runtime_in(self._main.snapshot)
        secret = self._session.readable.withheld(main)
        contents = resolved_contents(files.where(lambda path: path not in secret))
        quoting = {path for path in self._quoting(contents) if not self._is_the_agent(path)}
        if quoting := quoting | self._originals(files):
            told = some_of(sorted(quoting), 5)
            self._session.progress.say(f"Kept from the proposer, for quoting sealed or unseen cases: {told}")
        return {path: file for path, file in contents.items() if path not in quoting}

    def other_files(self) -> Contents:
        """The rest of the repository, with no intents, and no evals/ but this blueprint's."""
        main, runtime = self._main, self._main.runtime_in(self._main.snapshot)
        apart = [layout.CASES, layout.HOLDOUT]
        if any(case.test_file for case in self._held_out):  # a test cannot be parted from its fixtures
            apart.append(layout.TESTS)
        evals = main.files(layout.EVALS).where(
            lambda path: not any(is_within(path, main.path(folder)) for folder in apart)
        )
        files = evals | main.snapshot.where(lambda path: layout.is_runtime(path) and path not in runtime)
        contents = resolved_contents(files)
        unfit = self._quoting(contents) | self._originals(files) | set(main.settings.copied_from or ())
        found = {path: file for path, file in contents.items() if path not in unfit} | self._case_files()
        return {
            path: file for path, file in found.items() if not self._session.credentials.holds_one(file[1])
        }

    def _case_files(self) -> Contents:
        files, kept = self._main.files(layout.CASES).where(is_case_file), Contents()
        for path, content in files.read_many(files.entries).items():
            suffix, rows = rows_where(
                path, content, self._main.settings.columns, lambda case: case.id in self.case_ids
            )
            kept |= (
                {path if PurePosixPath(path).suffix == suffix else path + suffix: (FILE, rows)}
                if rows
                else {}
            )
        return kept

    def _quoting(self, contents: Contents) -> set[str]:
        texts = {path: content.decode(errors="replace") for path, (_, content) in contents.items()}
        texts = {path: text for path, text in texts.items() if "\0" not in text}
        quoted = quoted_cases(
            self._held_out, self._all, "\n".join(texts.values())
        )  # mostly none, in one pass
        # A function's argument may well be a key in its data, so there the function must be named too.
        return {
            path
            for path, text in texts.items()
            if quoted and any((case.function or "") in text for case in quoted_cases(quoted, self._all, text))
        }

    def _originals(self, files: Snapshot) -> set[str]:
        """The copies of any blueprint's case files, which are known even by inputs of a word or two."""
        found: set[str] = set()
        for name in layout.blueprints_in(self._main.snapshot.entries):
            each = Blueprint(name, self._main.snapshot)
            with contextlib.suppress(InputError):  # another blueprint's fault is not this command's
                if each.settings.copied_from != []:
                    copies = each.files(layout.CASES) | each.files(layout.HOLDOUT)
                    cases = [*each.cases, *each.cases_in(layout.HOLDOUT)]
                    found |= find_originals(files, copies, cases, each.settings.columns)
        return {path for path in found if not self._is_the_agent(path)}

    def _is_the_agent(self, path: str) -> bool:
        """Nothing could be mended without these, and a case that they quote is known to the agent anyway."""
        module = (self._main.spec.entry or "").partition(":")[0].replace(".", "/")
        inner = self._main.inner_path(path)
        own: Collection[str] = (layout.SYSTEM_PROMPT, layout.EXAMPLE_TURNS)
        return inner in own or is_within(inner, layout.FUNCTIONS) or f"/{path}".endswith(f"/{module}.py")
