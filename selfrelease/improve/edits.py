"""The synthesizer's typed edits. Each gives a new draft, or a ValueError meant for the model."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint, in_scope
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.credential_check import CredentialError
from selfrelease.blueprint.yaml_files import dump_yaml
from selfrelease.core.errors import InputError
from selfrelease.core.text import as_json
from selfrelease.git.snapshot import EXECUTABLE, FILE, is_within
from selfrelease.improve.screen import Screen
from selfrelease.improve.soundness import check_file
from selfrelease.release.diff_check import doubt_about
from selfrelease.runner.readable import MAX_FILE_BYTES

TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
"""Data, not behaviour. A copy of the cases may lie among them."""

PARAMETERS: dict[str, Any] = {
    "temperature": Annotated[float, Field(ge=0, le=2)],
    "top_p": Annotated[float, Field(gt=0, le=1)],
    "max_tokens": Annotated[int, Field(gt=0)],
    "max_completion_tokens": Annotated[int, Field(gt=0)],
    "frequency_penalty": Annotated[float, Field(ge=-2, le=2)],
    "presence_penalty": Annotated[float, Field(ge=-2, le=2)],
    "reasoning_effort": Annotated[str, Field(pattern="^[a-z]+$")],
    "stop": Annotated[str, Field(min_length=1)] | list[str],
}
"""Not `model`, nor any other that could send a request elsewhere."""


@dataclass(frozen=True)
class Draft:
    """Paths are from the blueprint's folder."""

    version: Blueprint
    screen: Screen
    scope: Sequence[str] = ()
    withheld: Collection[str] = ()
    """The files that hold credentials, by their paths from the repository's root."""

    @property
    def is_built_in(self) -> bool:
        spec, cases = self.version.spec, self.version.cases
        return not (spec.entry or spec.command) and any("input" in case.fields for case in cases)

    @property
    def takes_examples(self) -> bool:
        reads_them = self.is_built_in or self.version.has(layout.EXAMPLE_TURNS)
        return reads_them and self._is_open(layout.EXAMPLE_TURNS)

    @property
    def takes_parameters(self) -> bool:
        return (self.is_built_in or bool(self.version.spec.parameters)) and self._is_open(layout.SPEC)

    def files(self) -> dict[str, str]:
        """The text files that may be rewritten."""
        runtime = self.version.runtime_in(self.version.snapshot)
        paths = [
            path
            for path, entry in runtime.entries.items()
            if entry.mode in (FILE, EXECUTABLE)
            and entry.size <= MAX_FILE_BYTES
            and self.may_write(self.version.inner_path(path))
        ]
        texts = {path: content.decode(errors="replace") for path, content in runtime.read_many(paths).items()}
        files = {self.version.inner_path(path): text for path, text in texts.items() if _is_text(text)}
        if self.is_built_in and self.may_write(layout.SYSTEM_PROMPT):
            files.setdefault(layout.SYSTEM_PROMPT, "")
        return files

    def may_write(self, inner_path: str) -> bool:
        path = self.version.path(inner_path)
        place = layout.locate(path)
        return (
            self.version.owns(path)
            and layout.is_runtime(path)
            and not (place and (place[0] != self.version.name or place[1].lower().startswith("blueprint.y")))
            and not any(part.startswith(".") for part in path.split("/"))
            and PurePosixPath(path).suffix.lower() not in TABLES
            and not doubt_about(path)
            and self._is_open(inner_path)
        )

    def rewritten(self, inner_path: str, text: str) -> "Draft":
        text = text.rstrip() + "\n"
        return self._edited(inner_path, text)

    def patched(self, inner_path: str, search: str, replacement: str) -> "Draft":
        old = self.version.text(inner_path)
        if "\r\n" in old:
            search, replacement = (re.sub(r"\r?\n", "\r\n", each) for each in (search, replacement))
        if not search or old.count(search) != 1:
            raise ValueError(
                f"The search text occurs {old.count(search) if search else 0} times in {inner_path}. "
                "Copy a passage that occurs exactly once."
            )
        return self._edited(inner_path, old.replace(search, replacement))

    def check_new_path(self, inner_path: str) -> None:
        path, taken = self.version.path(inner_path), self.version.snapshot.entries
        plain = re.fullmatch(r"(\.\./)*([\w-]+/)*[\w-]+\.\w+", inner_path)
        clashes = any(is_within(path, each) or is_within(each, path) for each in taken)
        if not plain or clashes or not self.may_write(inner_path):
            limit = f" within {', '.join(self.scope)}" if self.scope else ", such as helpers.py"
            raise ValueError(f"{inner_path[:80]!r} cannot be created. Give a new path{limit}.")
        self.screen.check(inner_path)

    def with_examples(self, cases: Sequence[Case]) -> "Draft":
        turns = ({"input": case.fields["input"], "output": case.expected} for case in cases)
        rows = [*self.version.example_turns, *turns]
        return self._with({layout.EXAMPLE_TURNS: "".join(as_json(row) + "\n" for row in rows)})

    def with_parameter(self, name: str, spelt: str) -> "Draft":
        try:
            value = json.loads(spelt)
        except ValueError:
            value = spelt
        try:
            value = TypeAdapter(PARAMETERS[name]).validate_python(value)
        except ValidationError as error:
            raise ValueError(f"{name} cannot be {spelt[:40]!r}: {error.errors()[0]['msg']}.") from None
        self.screen.check(spelt)
        spec = self.version.spec
        if spec.parameters.get(name) == value:
            raise ValueError(f"{name} has that value already.")
        lines = self.version.text(layout.SPEC).splitlines()
        comments = "".join(line + "\n" for line in lines if line.startswith("#"))
        changed = {**spec.model_dump(exclude_defaults=True), "parameters": {**spec.parameters, name: value}}
        return self._with({layout.SPEC: comments + dump_yaml(changed).decode()})

    def _is_open(self, inner_path: str) -> bool:
        path = self.version.path(inner_path)
        return path not in self.withheld and (
            not self.scope or in_scope(path, self.version.folder, self.scope)
        )

    def _edited(self, inner_path: str, text: str) -> "Draft":
        old = self.version.text(inner_path)
        check_file(inner_path, old, text)
        self.screen.check(text, old)
        return self._with({inner_path: text})

    def _with(self, texts: Mapping[str, str]) -> "Draft":
        try:
            version = self.version.with_files(texts)
            version.validate()
        except CredentialError:  # a patch can complete one that its reply does not hold
            raise ValueError("It puts a credential, or what looks like one, into the file.") from None
        except InputError as error:
            raise ValueError(str(error)) from None
        return replace(self, version=version)


def _is_text(decoded: str) -> bool:
    return "\0" not in decoded and "\N{REPLACEMENT CHARACTER}" not in decoded
