"""Step 3: sorts a candidate's changes into what the gate can test, and what a person must approve."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint, in_scope
from selfrelease.blueprint.case_files import is_case_file
from selfrelease.blueprint.project import blueprint_names
from selfrelease.core.errors import InputError
from selfrelease.core.text import counted, some_of
from selfrelease.decision.rules import Reason
from selfrelease.git.diffs import added_text
from selfrelease.git.snapshot import SUBMODULE, Snapshot, is_within
from selfrelease.release.added_tests import only_adds_tests
from selfrelease.release.candidate import Candidate
from selfrelease.release.engine_change import engine_changes
from selfrelease.runner.runner import SOURCE_SUFFIXES

_TRAILER = re.compile(r"^\s*Selfrelease-[\w-]*\s*:", re.IGNORECASE | re.MULTILINE)
_ACTS_ON_TOOLS = ("conftest.py", ".gitattributes", ".gitmodules")


@dataclass(frozen=True)
class Touched:
    """A blueprint that the diff reaches."""

    main: Blueprint
    candidate: Blueprint
    evals_approved: bool
    """Its evals/ changed with a person's approval."""

    @property
    def name(self) -> str:
        return self.main.name

    @property
    def evals(self) -> Blueprint:
        """The eval config: the side whose evals/ are in force for both."""
        return self.candidate if self.evals_approved else self.main

    @cached_property
    def runtime_files(self) -> tuple[Snapshot, Snapshot]:
        """What the sandbox holds for main, and for the candidate."""
        return self.evals.runtime_in(self.main.snapshot), self.evals.runtime_in(self.candidate.snapshot)

    @cached_property
    def added_text(self) -> str:
        return added_text(*self.runtime_files)


@dataclass(frozen=True)
class DiffCheck:
    touched: list[Touched]
    reasons: list[Reason]
    untested: list[str]
    """The changed paths that belong to no blueprint."""


def check_diff(candidate: Candidate, *, approved: bool, outside_is_free: bool = False) -> DiffCheck:
    touched = []
    doubts: dict[str, str] = {}
    for name in sorted({*blueprint_names(candidate.before), *blueprint_names(candidate.after)}):
        main, changed = Blueprint(name, candidate.before), Blueprint(name, candidate.after)
        edits = dict(_edits_to_evals(main, changed, candidate.changed))
        doubts |= edits
        each = Touched(main, changed, evals_approved=approved and bool(edits))
        if edits or any(map(each.evals.owns, candidate.changed)) or engine_changes(candidate, changed):
            layout.check_name(name)
            if edits:  # a file that cannot be read is an error now, and not only once it is approved
                changed.validate()
            touched.append(each)

    pending = bool(doubts) and not approved  # whose `include` will count is not known yet
    owners = [each.candidate if pending else each.evals for each in touched]
    untested = [path for path in candidate.changed if not any(owner.owns(path) for owner in owners)]
    if layout.CONFIG in untested:
        untested.remove(layout.CONFIG)
        doubts[layout.CONFIG] = "sets the models, and where the key is sent"
    for path in candidate.changed:
        if path in untested:
            doubts |= {} if outside_is_free else {path: "belongs to no blueprint"}
        elif doubt := _untestable(candidate, path):
            doubts.setdefault(path, doubt)
        elif any(path in owner.hidden for owner in owners):
            doubts[path] = "is the original of the cases, and only the copy in evals/ counts"

    reasons = [*_forgeries(candidate), *_out_of_scope(candidate, set(doubts))]
    if doubts and not approved:
        listed = some_of((f"{path} ({doubt})" for path, doubt in doubts.items()), 5)
        reasons.append(
            Reason("needs-approval", f"A person must approve what the gate cannot test: {listed}.")
        )
    if not approved and (packages := [path for path in candidate.changed if _sets_packages(candidate, path)]):
        problem = (
            f"It changes {some_of(packages)}, but both sides would run with the packages installed here."
        )
        reasons.append(Reason("untested", f"{problem} Test that yourself, then accept it with --approve."))
    return DiffCheck(touched, reasons, untested)


def _edits_to_evals(main: Blueprint, candidate: Blueprint, changed: list[str]) -> Iterator[tuple[str, str]]:
    case_files = []
    for path in (path for path in changed if is_within(path, main.path(layout.EVALS))):
        inner = path.removeprefix(main.folder + "/")
        if is_within(inner, layout.CASES) and is_case_file(inner):
            case_files.append(path)
        elif not _only_adds_tests(main, candidate, inner):
            yield path, "changes what judges the blueprint"
    if case_files:
        yield from _edits_to_cases(main, candidate, case_files[0])


def _edits_to_cases(main: Blueprint, candidate: Blueprint, first_file: str) -> Iterator[tuple[str, str]]:
    after = {case.id: json.dumps(case.fields, sort_keys=True) for case in candidate.cases}
    try:
        edited = [
            case for case in main.cases if after.get(case.id) != json.dumps(case.fields, sort_keys=True)
        ]
    except InputError:
        yield first_file, "replaces cases that cannot be read"
        return
    if edited:
        names = some_of(case.id for case in edited)
        yield (
            edited[0].origin.rpartition(":")[0],
            f"changes or removes {counted(len(edited), 'case')}: {names}",
        )


def _only_adds_tests(main: Blueprint, candidate: Blueprint, inner: str) -> bool:
    if not is_within(inner, layout.TESTS) or not candidate.has(inner):
        return False
    if not main.has(inner):  # any other new module could stand in for one that main's tests import
        return layout.is_test_file(inner) or not inner.endswith((".py", ".pyc", ".so"))
    old, new = (side.snapshot.read(side.path(inner)) for side in (main, candidate))
    return layout.is_test_file(inner) and only_adds_tests(old, new)


def doubt_about(path: str) -> str | None:
    """Why a file of this name needs a person's approval, whatever it holds."""
    if layout.is_dependency_file(path):
        return "both sides run with the same installed packages"
    if posixpath.basename(path).lower() in _ACTS_ON_TOOLS:
        return "changes how git or pytest behaves"
    place = layout.locate(path)
    if (
        place
        and not layout.is_runtime(path)
        and place[1].partition("/")[0] not in (layout.EVALS, layout.INTENTS)
    ):
        return "differs from evals/ or intents/ only in letter case"
    return None


def _sets_packages(candidate: Candidate, path: str) -> bool:
    """Whether it is a dependency file of a blueprint: its own, or one in a folder above its code."""
    if not layout.is_dependency_file(path):
        return False
    folder = posixpath.dirname(path).removesuffix("requirements").rstrip("/") or "."
    for blueprint in (Blueprint(name, candidate.before) for name in blueprint_names(candidate.before)):
        code = blueprint.runtime_in(candidate.before).entries
        has_code_below = any(is_within(each, folder) and each.endswith(SOURCE_SUFFIXES) for each in code)
        if has_code_below or (blueprint.owns(path) and layout.is_runtime(path)):
            return True
    return False


def _untestable(candidate: Candidate, path: str) -> str | None:
    entries = [side.entries[path] for side in (candidate.before, candidate.after) if path in side]
    return "is a submodule" if any(entry.mode == SUBMODULE for entry in entries) else doubt_about(path)


def _forgeries(candidate: Candidate) -> Iterator[Reason]:
    messages = candidate.project.repository.messages(f"{candidate.base}..{candidate.commit}")
    if forged := [commit[:10] for commit, message in messages.items() if _TRAILER.search(message)]:
        yield Reason(
            "forged", f"Only the gate may write a Selfrelease-* trailer, and {some_of(forged)} has one."
        )


def _out_of_scope(candidate: Candidate, doubtful: set[str]) -> Iterator[Reason]:
    scope, intent_path = candidate.intent.scope, candidate.intent_path
    if not scope or not intent_path or not candidate.aimed_at:
        return
    folder = layout.folder_of(candidate.aimed_at)

    def allowed(path: str) -> bool:
        if path == intent_path or is_within(path, layout.notes_folder(intent_path)):
            return True
        if path not in doubtful and is_within(path, f"{folder}/{layout.EVALS}"):
            return True
        return in_scope(path, folder, scope)

    if outside := [path for path in candidate.changed if not allowed(path)]:
        yield Reason("out-of-scope", f"It changes {some_of(outside)}, outside its scope ({some_of(scope)}).")
