"""The tools over a workspace: read, search, run in the sandbox, and edit. Paths are from the blueprint."""

import posixpath
import re
from collections.abc import Collection, Mapping

import regex

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.yaml_files import dump_yaml
from selfrelease.core.errors import OutageError
from selfrelease.core.text import clip, some_of
from selfrelease.core.trial import Trial
from selfrelease.git.snapshot import SYMLINK, Snapshot, is_within
from selfrelease.llm.parsing import parse_python
from selfrelease.llm.search import as_many_as_fit, shortlist
from selfrelease.proposers.loop import RESULT_SHARE
from selfrelease.proposers.turns import Tool
from selfrelease.proposers.workspace import Workspace
from selfrelease.release.diff_check import doubt_about
from selfrelease.runner.harness import Harness
from selfrelease.runner.session import Session

READING, EDITING = ("read", "search"), ("edit", "write", "move")
MOST_MATCHES = 100
MAX_MATCH_CHARACTERS = 300
SEARCH_SECONDS = 5
RANKED_CHARACTERS = 20_000
"""How much of each file counts when the best matches for a task are chosen."""

# A tree's files are git objects, and a script may quote live data. So it travels as an argument.
_LOADER = """
def _run(script, function=None, *arguments):
    scope = {"__name__": "script" if function else "__main__"}
    exec(compile(script, __file__, "exec"), scope)
    return scope[function](*arguments) if function else None
"""


def run_script(session: Session, main: Blueprint, files: Snapshot, script: str, *call: object) -> Trial:
    """Runs a model's script among these files, with no network, passed variable or model.

    `call` is the name of a function in it, and that function's arguments.
    """
    kept = main.settings.model_dump(
        include={"include", "pythonpath", "dependencies", "python", "timeout", "memory_mb"}
    )
    settings = dump_yaml({**kept, "max_calls_per_case": 0}).decode()
    closed = Blueprint(main.name, files).with_files({"_script.py": _LOADER, layout.GATE_SETTINGS: settings})
    subject = {"kind": "callable", "module": "_script", "name": "_run", "companions": {}}
    with Harness(session, closed) as harness:
        trial = harness.runner(closed).call(subject, ("script", {"args": [script, *call]}))
    if trial.fault:
        raise session.engine.halt or OutageError(str(trial.fault))
    return trial


class Actions:
    def __init__(
        self,
        workspace: Workspace,
        leaving_out: Collection[str] = (),
        documents: Mapping[str, str] | None = None,
    ) -> None:
        """`documents` can be read and searched like files, but are no part of the tree."""
        self._workspace, self._main, self._documents = workspace, workspace.main, documents or {}
        self._left_out = set(map(self._main.path, leaving_out))
        self.room = workspace.session.engine.settings.context_characters

    def texts(self) -> dict[str, str]:
        return {
            self._main.inner_path(path): content.decode(errors="replace")
            for path, (mode, content) in sorted(self._workspace.files.items())
            if mode != SYMLINK and path not in self._left_out
        }

    def tools(self, *names: str) -> dict[str, Tool]:
        return {name: Tool.of(getattr(self, name)) for name in names}

    def describe(self, topic: str, room: int) -> str:
        """The files that fit, whole, those that bear most on the topic first. The rest are named."""
        texts = self.texts()
        starts = {path: text[:RANKED_CHARACTERS] for path, text in texts.items()}
        ranked = shortlist(starts, topic, len(texts))
        legible = (
            path for path in ranked if "\0" not in texts[path] and self._main.owns(self._main.path(path))
        )
        blocks = {f"--- {path} ---\n{texts[path].rstrip()}\n": path for path in legible}
        shown = sorted(as_many_as_fit(blocks, room))
        roots = ", ".join([".", *map(self._main.inner_path, self._main.settings.pythonpath)])
        workdir = self._main.inner_path(self._main.workdir)
        start = (
            "the folder that the code runs in"
            if workdir == "."
            else f"the blueprint's folder, and the code runs in {workdir}"
        )
        parts = [f"Paths are from {start}. Python imports from: {roots}\n"]
        parts += [*shown, "--- end of files ---"] if shown else []
        whole = {blocks[block] for block in shown}
        if rest := [f"{path} ({len(texts[path]):,} characters)" for path in ranked if path not in whole]:
            named = max(len(as_many_as_fit(rest, self.room // 20)), 1)
            parts.append(f"Not shown, but there to read or search: {some_of(rest, named)}")
        return "\n".join(parts)

    def run(self, script: str) -> str:
        """Run Python source code in a sandbox, and see what it prints. It can import the code and open
        the files. It has no network, and cannot change a file."""
        parse_python(script)
        files = self._workspace.runnable(self._left_out)
        trial = run_script(self._workspace.session, self._main, files, script)
        ending = [trial.failure.message, *trial.failure.frames] if trial.failure else []
        return "\n".join(filter(None, [trial.printed.rstrip(), *ending])) or "It printed nothing."

    def write(self, path: str, content: str) -> str:
        """Create a file, or replace all of one."""
        self._workspace.write(self._open_path(path), content.encode(errors="replace"))
        return f"Wrote {path}: {len(content):,} characters."

    def read(self, path: str, line: int = 1) -> str:
        """Read a file from a line on (1 is the first), or list a folder."""
        texts, wanted = {**self.texts(), **self._documents}, self._path(path)
        inside = [each for each in texts if is_within(self._main.path(each), wanted)]
        if not inside:
            raise ValueError(f"There is no file {path[:200]!r}. Search, or read a folder.")
        lines = texts.get(self._main.inner_path(wanted), "\n".join(inside)).splitlines()
        start = end = max(line, 1) - 1
        room = self.room // RESULT_SHARE - 100
        while end < len(lines) and (end == start or len(lines[end]) < room):
            room, end = room - len(lines[end]) - 1, end + 1
        more = [f"(It goes on at line {end + 1:,} of {len(lines):,}.)"] if end < len(lines) else []
        return "\n".join([*lines[start:end], *more]) or f"It has {len(lines):,} lines."

    def search(self, pattern: str) -> str:
        """Find the lines that match a regular expression, in all files, whatever the letter case."""
        try:
            compiled = regex.compile(pattern, regex.IGNORECASE)
            found = [
                f"{path}:{number}: {clip(self._workspace.session.scrubber.mask(line), MAX_MATCH_CHARACTERS)}"
                for path, text in {**self.texts(), **self._documents}.items()
                for number, line in enumerate(text.splitlines(), 1)
                if compiled.search(line, timeout=SEARCH_SECONDS)
            ]
        except (regex.error, TimeoutError) as error:
            raise ValueError(f"The pattern cannot be used: {error}.") from None
        more = [f"({len(found) - MOST_MATCHES:,} more match.)"] if len(found) > MOST_MATCHES else []
        return "\n".join([*found[:MOST_MATCHES], *more]) or "No line matches."

    def edit(self, path: str, old: str, new: str) -> str:
        """Replace a passage that occurs exactly once in a file."""
        content = self._workspace.files[file := self._existing(path)][1]
        ending = "\r\n" if b"\r\n" in content else "\n"
        before, after = (re.sub(r"\r?\n", ending, each).encode(errors="replace") for each in (old, new))
        if (times := content.count(before) if before else 0) != 1:
            raise ValueError(f"`old` occurs {times} times in {path}. Copy a passage that occurs once.")
        self._workspace.write(file, content.replace(before, after))
        return f"Edited {path}."

    def move(self, path: str, to: str) -> str:
        """Rename a file. With "" for `to`, delete it."""
        mode, content = self._workspace.files[file := self._existing(path)]
        if to:
            if (target := self._open_path(to)) in self._workspace.files:
                raise ValueError(f"{to} exists already.")
            self._workspace.write(target, content, mode)
        self._workspace.remove(file)
        return f"Moved {path} to {to}." if to else f"Deleted {path}."

    def _path(self, given: str) -> str:
        """A path from the repository's root is understood too, where it can mean nothing else."""
        path, rooted = self._main.path(given), self._main.path(f"../../{given}")

        def fits(way: str) -> bool:
            return any(is_within(each, posixpath.dirname(way) or way) for each in self._workspace.files)

        return rooted if fits(rooted) and not fits(path) else path

    def _open_path(self, given: str) -> str:
        path = self._path(given)
        if not given.isprintable() or given.startswith("/"):
            raise ValueError(f"{given[:200]!r} cannot name a file. Give a path like those above.")
        needs_approval = doubt_about(path) and "a person would have to approve it"
        if why := self._workspace.refusal(path) or needs_approval:
            raise ValueError(f"{given[:200]} cannot be changed: {why}.")
        return path

    def _existing(self, given: str) -> str:
        if (path := self._open_path(given)) not in self._workspace.files:
            raise ValueError(f"There is no file {given[:200]!r}.")
        return path
