"""The calls that users made. It holds their inputs, so it stays in this clone, and can be turned off."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from selfrelease.blueprint import layout
from selfrelease.blueprint.project import Project
from selfrelease.runner.progress import Progress

SWITCH = "SELFRELEASE_USAGE_LOG"
MAX_FILE_BYTES = 10 << 20
MAX_ENTRY_BYTES = 100_000


class LoggedCall(BaseModel):
    blueprint: str
    tool: str
    arguments: dict[str, Any]
    error: str | None


class UsageLog:
    def __init__(self, project: Project, progress: Progress) -> None:
        self.path = project.state_folder / "usage.jsonl"
        self._older = self.path.with_suffix(".1.jsonl")
        self._progress = progress
        switched_off = os.environ.get(SWITCH, "").strip().lower() in ("0", "off", "false", "no")
        self._is_on = project.config.usage_log and not switched_off

    def add(self, call: LoggedCall) -> None:
        line = call.model_dump_json().encode(errors="replace") + b"\n"
        if not self._is_on or len(line) > MAX_ENTRY_BYTES:
            return
        with contextlib.suppress(OSError):  # a full or read-only disk must not cost the user a result
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._progress.say(
                    f"Tool calls, inputs and all, are logged in {self.path} for `propose --from-usage`. "
                    f"To turn that off, set {SWITCH}=0, or `usage_log: false` in {layout.CONFIG}."
                )
            elif self.path.stat().st_size > MAX_FILE_BYTES:
                self.path.replace(self._older)
            with open(
                self.path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)
            ) as log:
                log.write(line)

    def calls(self) -> Iterator[LoggedCall]:
        """Oldest first."""
        for path in (path for path in (self._older, self.path) if path.exists()):
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValidationError):  # a kill can leave half a line
                    yield LoggedCall.model_validate_json(line)
