"""One blueprint as it stands in one tree."""

import contextlib
import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from selfrelease.blueprint import layout
from selfrelease.blueprint.case_files import is_case_file, read_cases, read_rows
from selfrelease.blueprint.cases import Case, require_unique_ids
from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.blueprint.documents import InvisibleCharacterError, ModelT, check_size, decode
from selfrelease.blueprint.json_files import json_value
from selfrelease.blueprint.originals import find_originals
from selfrelease.blueprint.settings import BlueprintSpec, GateSettings
from selfrelease.blueprint.strays import refuse_strays
from selfrelease.blueprint.yaml_files import load_yaml
from selfrelease.core.errors import InputError
from selfrelease.git.objects import store_files
from selfrelease.git.snapshot import EXECUTABLE, SUBMODULE, SYMLINK, Snapshot, is_within

_last_read: dict[str, tuple[bytes, dict[str, str], list[Case]]] = {}


def matches(path: str, pattern: str) -> bool:
    """A pattern is a file, a folder or a glob."""
    return is_within(path, pattern.rstrip("/")) or any(
        fnmatch.fnmatchcase(path, glob) for glob in (pattern, pattern.replace("**/", ""))
    )


def in_scope(path: str, folder: str, scope: Sequence[str]) -> bool:
    """`*` crosses folders, so a path outside the blueprint is matched only from the repository's root."""
    patterns = [posixpath.normpath(f"{folder}/{pattern}") for pattern in scope]
    patterns += [pattern for pattern in scope if re.match(r"[^*?\[]+/", pattern)]
    return any(matches(path, pattern) for pattern in patterns)


def _cases_of(path: str, content: bytes, columns: dict[str, str]) -> list[Case]:
    """Both sides nearly always have the same file, which is then read once and held once."""
    last = _last_read.get(path)
    if last is None or last[:2] != (content, columns):
        last = _last_read[path] = (content, columns, list(read_cases(path, content, columns)))
    return last[2]


class Blueprint:
    def __init__(self, name: str, snapshot: Snapshot) -> None:
        self.name, self.snapshot = name, snapshot
        self.folder = layout.folder_of(name)

    def path(self, inner_path: str) -> str:
        return posixpath.normpath(f"{self.folder}/{inner_path}")

    def inner_path(self, path: str) -> str:
        """That of an included file starts with `../`."""
        return posixpath.relpath(f"/{path}", f"/{self.folder}")

    def files(self, inner_folder: str) -> Snapshot:
        return self.snapshot.under(self.path(inner_folder))

    def has(self, inner_path: str) -> bool:
        return self.path(inner_path) in self.snapshot

    def text(self, inner_path: str) -> str:
        path = self.path(inner_path)
        text = decode(path, self.snapshot.read(path)) if path in self.snapshot else ""
        if "\0" in text:  # a prompt has no parser that would refuse it
            raise InvisibleCharacterError(path, text, "\0")
        return text

    def with_files(self, texts: Mapping[str, str]) -> "Blueprint":
        """Raises CredentialError, before it writes anything, if they would add a credential."""
        files = {self.path(inner_path): text.encode(errors="replace") for inner_path, text in texts.items()}
        self.credential_check.require_none(files, self.snapshot)
        written = store_files(self.snapshot.repository, files).entries
        modes = {path: self.snapshot.entries[path].mode for path in written if path in self.snapshot}
        entries = {
            path: entry._replace(mode=EXECUTABLE) if modes.get(path) == EXECUTABLE else entry
            for path, entry in written.items()
        }
        return Blueprint(self.name, self.snapshot | Snapshot(self.snapshot.repository, entries))

    @cached_property
    def credential_check(self) -> CredentialCheck:
        return CredentialCheck(self.snapshot.repository, self.settings.env)

    @cached_property
    def exists(self) -> bool:
        return bool(self.snapshot.under(self.folder).entries)

    @cached_property
    def spec(self) -> BlueprintSpec:
        return self._load(layout.SPEC, BlueprintSpec)

    @cached_property
    def settings(self) -> GateSettings:
        return self._load(layout.GATE_SETTINGS, GateSettings)

    @cached_property
    def cases(self) -> list[Case]:
        return self.cases_in(layout.CASES)

    def cases_in(self, inner_folder: str) -> list[Case]:
        cases = [
            case
            for path, content in self._read(inner_folder, is_case_file)
            for case in _cases_of(path, content, self.settings.columns)
        ]
        require_unique_ids(cases)
        return cases

    @property
    def has_holdout(self) -> bool:
        return any(map(is_case_file, self.files(layout.HOLDOUT).entries))

    @cached_property
    def test_files(self) -> list[str]:
        """From evals/tests/, as in a test's id."""
        inner = (path.removeprefix(self.folder + "/") for path in sorted(self.files(layout.TESTS).entries))
        return [path.removeprefix(layout.TESTS + "/") for path in inner if layout.is_test_file(path)]

    @cached_property
    def tools(self) -> dict[str, dict[str, Any]]:
        """OpenAI tool descriptors, by the name of their function."""
        tools = {}
        for path, content in self._read(layout.TOOLS, lambda path: path.endswith(".json")):
            name = path.rpartition("/")[2].removesuffix(".json")
            descriptor = json_value(path, decode(path, content))
            function = descriptor.get("function", descriptor) if isinstance(descriptor, dict) else None
            if not isinstance(function, dict) or function.get("name") != name:
                raise InputError(f"{path} does not describe a tool named `{name}`", "Set its `name` to that.")
            tools[name] = {"type": "function", "function": {k: v for k, v in function.items() if k != "type"}}
        return tools

    def purpose_of(self, function: str) -> str:
        return str(self.tools.get(function, {}).get("function", {}).get("description", ""))

    @cached_property
    def example_turns(self) -> list[dict[str, Any]]:
        turns = []
        for path, content in self._read(layout.EXAMPLE_TURNS, bool):
            for line, row in read_rows(path, content):
                if not isinstance(row, dict) or not {"input", "output"} <= row.keys():
                    raise InputError(f"{path}:{line}: an example needs `input` and `output`", "Add them.")
                turns.append({"input": row["input"], "output": row["output"]})
        return turns

    def validate(self) -> None:
        """Raise InputError for any file that cannot be read, and for cases or tests that nothing reads."""
        for part in ("spec", "settings", "cases", "tools", "example_turns"):
            getattr(self, part)
        refuse_strays(self.folder, self.snapshot, self.settings.columns, self.cases)

    def owns(self, path: str) -> bool:
        if is_within(path, self.folder):
            return True
        return path != layout.CONFIG and any(matches(path, pattern) for pattern in self.settings.include)

    def runtime_in(self, snapshot: Snapshot) -> Snapshot:
        """The files of a tree that this blueprint may see while it runs."""
        hidden = self.hidden
        return snapshot.where(lambda path: self.owns(path) and layout.is_runtime(path) and path not in hidden)

    @cached_property
    def hidden(self) -> set[str]:
        """The originals of every blueprint's cases. They hold the answers, and the sealed cases too."""
        if not self.settings.include:
            return set()
        return self.originals_among(
            self.snapshot.where(lambda path: self.owns(path) and not layout.locate(path))
        )

    def originals_among(self, files: Snapshot) -> set[str]:
        """The files that any blueprint's cases were copied from, as its settings or their content show."""
        found: set[str] = set()
        for name in layout.blueprints_in(self.snapshot.entries):
            with contextlib.suppress(InputError):  # `validate` reports a blueprint that cannot be read
                each = self if name == self.name else Blueprint(name, self.snapshot)
                found |= each._originals(files)
        return found

    def _originals(self, files: Snapshot) -> set[str]:
        named = self.settings.copied_from
        if named == []:
            return set()
        copies = self.files(layout.CASES) | self.files(layout.HOLDOUT)
        cases = [*self.cases, *self.cases_in(layout.HOLDOUT)]
        return find_originals(files, copies, cases, self.settings.columns).union(named or ())

    @cached_property
    def unsealed(self) -> Snapshot:
        """What runs and what judges it: all but the intents and the sealed set."""
        judges = self.files(layout.EVALS).where(lambda path: not is_within(path, self.path(layout.HOLDOUT)))
        return self.runtime_in(self.snapshot) | judges

    @cached_property
    def digest(self) -> str:
        return self.unsealed.digest()

    @cached_property
    def content_key(self) -> str:
        """Of all its files but the intents, so that it is the same after a squash or a rebase."""
        try:
            files = self.snapshot.where(self.owns)
        except InputError:  # its `include` cannot be read
            files = self.snapshot.under(self.folder)
        return (
            files.where(lambda path: not layout.is_in_intents(path)).digest()[:20] if self.exists else "none"
        )

    def _load(self, inner_path: str, model: type[ModelT]) -> ModelT:
        misspelt = inner_path.replace(".yaml", ".yml")
        if self.has(misspelt) and not self.has(inner_path):
            raise InputError(f"{self.path(misspelt)} would be ignored", f"Rename it to {inner_path}.")
        for path, content in self._read(inner_path, bool):
            return load_yaml(path, content).as_(model)
        return model()

    def _read(self, inner_folder: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
        files = self.files(inner_folder).where(wanted)
        for path, entry in files.entries.items():
            check_size(path, entry.size)
            if entry.mode in (SYMLINK, SUBMODULE):
                raise InputError(f"{path} is a link", "Commit the file itself in its place.")
        yield from sorted(files.read_many(files.entries).items())
