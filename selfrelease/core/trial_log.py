"""Whole trials on disk, scrubbed, in the JSON Lines files that become part of an audit record.

A case's lines are all in one file, chosen by its id. Requests repeat the conversation so far, so each
message stands once in a file, as a part, and requests refer to it by its hash.
"""

import hashlib
import json
import math
import tempfile
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfrelease.core.errors import InputError
from selfrelease.core.scrubber import Scrubber
from selfrelease.core.trial import Side, Trial

CASES_A_FILE = 100
MOST_PARTS_REMEMBERED = 200_000
NOT_LIVE_DATA = ("case", "side", "version", "sample", "started", "tokens", "seconds")

_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


@dataclass
class LoggedCase:
    input: str = ""
    expected: str = ""
    trials: dict[Side, list[Trial]] = field(default_factory=lambda: defaultdict(list))

    def trial(self, side: Side, *, passed: bool) -> Trial | None:
        """That side's first trial with this result, or else its first."""
        trials = self.trials[side]
        return next((each for each in trials if each.passed == passed), trials[0] if trials else None)


@dataclass(frozen=True)
class TrialLog:
    """Reads the files, wherever they are: in a running gate, a saved folder or git."""

    files: int = 0
    read: Callable[[int], bytes] = lambda number: b""

    def cases(self, ids: Iterable[str]) -> Iterator[tuple[str, LoggedCase]]:
        """Those of the cases that it has, in no set order. One file is in memory at a time."""
        by_file = defaultdict(set)
        for case in ids if self.files else ():
            by_file[_file_of(case, self.files)].add(case)
        for number, wanted in by_file.items():
            try:
                yield from _cases_in(self.read(number), wanted).items()
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(f"A file of recorded trials is damaged ({error!r:.200})") from None

    def withheld(self) -> "TrialLog":
        """The same log with a hash in place of each trial's output, trace and remarks."""
        return TrialLog(self.files, lambda number: b"".join(map(_withheld, self.read(number).splitlines())))


class TrialWriter:
    """Appends to files in a temporary folder, which lasts as long as its log is in use. Thread-safe."""

    def __init__(self, cases: int, scrubber: Scrubber) -> None:
        self._files, self._scrubber = math.ceil(cases / CASES_A_FILE), scrubber
        self._folder = tempfile.TemporaryDirectory(prefix="selfrelease-trials-")
        self._lock = threading.Lock()
        self._parts_written: set[tuple[int, str]] = set()

    @property
    def log(self) -> TrialLog:
        return TrialLog(self._files, self._read)

    def add(self, side: Side, trials: Iterable[Trial]) -> None:
        self._append({"case": each.case, "side": side, **each.to_json(self._scrubber)} for each in trials)

    def describe(self, cases: Iterable[tuple[str, str, str]]) -> None:
        """Adds each case's id, input and expectation, for reports."""
        scrub = self._scrubber.scrub
        self._append(
            {"case": case, "input": scrub(given), "expected": scrub(wanted)} for case, given, wanted in cases
        )

    def _append(self, rows: Iterable[dict[str, Any]]) -> None:
        lines: dict[int, list[bytes]] = defaultdict(list)
        with self._lock:
            for row in rows:
                number = _file_of(row["case"], self._files)
                for call in row.get("trace", ()):
                    lines[number] += self._split_off_parts(call, number)
                lines[number].append(_line(row))
            for number, new in lines.items():
                with open(f"{self._folder.name}/{number}", "ab", buffering=0) as file:
                    file.write(b"".join(new))

    def _split_off_parts(self, call: dict[str, Any], number: int) -> list[bytes]:
        """Puts hashes in place of the items of the request's lists. Gives the lines of the new parts."""
        if len(self._parts_written) > MOST_PARTS_REMEMBERED:
            self._parts_written.clear()
        lines = []

        def hash_of(item: object) -> str:
            digest = hashlib.sha256(_line(item)).hexdigest()[:16]
            if (number, digest) not in self._parts_written:
                self._parts_written.add((number, digest))
                lines.append(_line({"part": digest, "value": item}))
            return digest

        call["request"] = _with_items(call.get("request"), hash_of)
        return lines

    def _read(self, number: int) -> bytes:
        path = Path(self._folder.name, str(number))
        with self._lock:
            return path.read_bytes() if path.exists() else b""


def _file_of(case: str, files: int) -> int:
    return zlib.crc32(case.encode(errors="replace")) % files


def _line(value: object) -> bytes:
    return _encoder.encode(value).encode(errors="replace") + b"\n"


def _with_items(request: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(request, dict):
        return request
    return {key: list(map(change, each)) if isinstance(each, list) else each for key, each in request.items()}


def _cases_in(content: bytes, wanted: set[str]) -> dict[str, LoggedCase]:
    parts: dict[str, Any] = {}
    cases: dict[str, LoggedCase] = defaultdict(LoggedCase)
    for row in map(json.loads, content.splitlines()):
        if "part" in row:
            parts[row["part"]] = row["value"]
        elif row["case"] in wanted and "side" in row:
            for call in row.get("trace", ()):
                call["request"] = _with_items(call.get("request"), parts.__getitem__)
            cases[row["case"]].trials[row["side"]].append(Trial.from_json(row))
        elif row["case"] in wanted:
            cases[row["case"]].input, cases[row["case"]].expected = str(row["input"]), str(row["expected"])
    return cases


def _withheld(line: bytes) -> bytes:
    row = json.loads(line)
    if "side" not in row:
        return b"" if "part" in row else line + b"\n"
    scores = [{"name": each["name"], "passed": each["passed"]} for each in row.get("scores", ())]
    excerpt = f"withheld as live data (sha256 {hashlib.sha256(line).hexdigest()})"
    return _line(
        {**{key: row[key] for key in NOT_LIVE_DATA if key in row}, "scores": scores, "excerpt": excerpt}
    )
