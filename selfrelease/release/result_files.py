"""Reads the results of other harnesses: ours, JSON Lines, CSV, JUnit XML and promptfoo's JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfrelease.blueprint.case_files import JSON, is_case_file
from selfrelease.blueprint.documents import check_size, decode
from selfrelease.blueprint.json_files import json_records
from selfrelease.blueprint.tables import TABLES, Header, plain, table_rows
from selfrelease.core.errors import InputError
from selfrelease.core.text import as_json, as_text, counted
from selfrelease.release.junit_results import junit_tests

TRUTHS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "pass", "passed"), True),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "fail", "failed"), False),
    **dict.fromkeys(("null", ""), None),
}
PROMPTFOO_ERROR = 2
"""Its `failureReason` where no assertion ran."""
HEADER = Header(
    lambda names: {"id", "passed"} <= set(names), "the columns `id` and `passed`", "Name them so."
)


@dataclass(frozen=True)
class ImportedTrial:
    id: str
    passed: bool | None
    """None where the harness could not score it."""
    output: str = ""
    input: str = ""
    expected: str = ""
    critical: bool = False
    of_suite: bool = False
    """It stands for a failure outside any test, so a healthy run has no such entry."""


@dataclass(frozen=True)
class Matched:
    """One case's scored trials on each side."""

    id: str
    old: list[ImportedTrial]
    new: list[ImportedTrial]
    added: bool
    """Only the candidate's results name it."""
    critical: bool
    fault: str | None
    """Why the candidate's trials may hide a regression, that their results would not show."""


def match_results(base: Path, candidate: Path) -> list[Matched]:
    """Every case of either side, less the base's broken suites that the candidate has mended."""
    before, after = read_results(base), read_results(candidate)
    matched, repeats = [], max(map(len, after.values()))
    for case_id in {**before, **after}:
        old, new = before.get(case_id, []), after.get(case_id, [])
        if new or not old[0].of_suite:
            gap = _gap(old, new, repeats, candidate)
            critical = any(trial.critical for trial in old)
            matched.append(
                Matched(case_id, _scored(old), _scored(new), not old, critical, gap and f"{case_id} {gap}.")
            )
    return matched


def _scored(trials: list[ImportedTrial]) -> list[ImportedTrial]:
    return [trial for trial in trials if trial.passed is not None]


def _gap(old: list[ImportedTrial], new: list[ImportedTrial], repeats: int, candidate: Path) -> str | None:
    """`repeats` is the most trials that the candidate has of any case."""
    before, after = _scored(old), _scored(new)
    if not after:
        return f"{'has no result in' if new else 'is missing from'} {candidate}"
    if len(new) - len(after) > len(old) - len(before):
        return (
            f"has no result in {len(new) - len(after):,} of its {counted(len(new), 'trial')} in {candidate}"
        )
    if len(after) < min(len(before), repeats):
        return f"has {counted(len(after), 'result')} in {candidate}, where other cases have {repeats:,}"
    return None


def read_results(path: Path) -> dict[str, list[ImportedTrial]]:
    """The trials of each case, from a file or from every file of a folder."""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    trials = defaultdict(list)
    for file in (file for file in files if file is path or is_case_file(file.name)):
        for result in _read(file):
            trials[result.id].append(result)
    if not trials:
        raise InputError(f"{path} holds no results", "Check that the harness ran its cases.")
    return dict(trials)


def _read(file: Path) -> Iterator[ImportedTrial]:
    name, suffix = str(file), file.suffix.lower()
    check_size(name, file.stat().st_size)
    if suffix == ".xml":
        for test in junit_tests(name, file.read_bytes()):
            yield ImportedTrial(test.id, test.passed, test.shown, of_suite=test.of_suite)
    elif suffix in TABLES:
        rows = table_rows(name, decode(name, file.read_bytes()), HEADER)
        yield from (_row(row, f"{name}:{line}") for line, row in rows)
    elif suffix in JSON or not suffix:
        for line, record in json_records(name, decode(name, file.read_bytes())):
            yield from _json(record, f"{name}:{line}")
    else:
        raise InputError(f"{name}: results cannot be read from this kind of file", "Use JSON, CSV or XML.")


def _json(record: Any, origin: str) -> Iterator[ImportedTrial]:
    match record:
        case {"cases": list(rows)} if "id" not in record:
            yield from (_row(row, origin) for row in rows)
        case {"results": {"results": list(rows)} | list(rows)} if "id" not in record:
            is_promptfoo = all(isinstance(row, dict) and "success" in row for row in rows)
            yield from _promptfoo(rows, origin) if is_promptfoo else (_row(row, origin) for row in rows)
        case _:
            yield _row(record, origin)


def _row(row: Any, origin: str) -> ImportedTrial:
    fields = {plain(key): value for key, value in row.items()} if isinstance(row, dict) else {}
    case_id = "" if fields.get("id") is None else as_text(fields["id"]).strip()
    if not case_id or "passed" not in fields:
        raise InputError(f"{origin}: a result needs `id` and `passed`", "Add them, or remove the line.")
    word = as_text(fields["passed"]).strip().lower()
    if word not in TRUTHS:
        raise InputError(f"{origin}: `passed` cannot be {word[:40]!r}", "Write true or false.")
    shown = {key: as_json(fields[key]) for key in ("output", "input", "expected") if key in fields}
    shown |= {"output": as_text(fields["error"])} if fields.get("error") else {}
    critical = TRUTHS.get(as_text(fields.get("critical")).strip().lower())
    return ImportedTrial(case_id, TRUTHS[word], **shown, critical=bool(critical), of_suite=False)


def _promptfoo(rows: list[dict[str, Any]], origin: str) -> Iterator[ImportedTrial]:
    """A test is known by its description and variables, since the prompt or the provider is what changed."""
    try:
        tests = [row.get("testCase") or {} for row in rows]
        inputs = [as_json(dict(sorted((row.get("vars") or {}).items()))) for row in rows]
        outputs = [(row.get("response") or {}).get("output") for row in rows]
        checks = [as_json(test.get("assert") or []) for test in tests]
        names = [
            f"{test.get('description') or ''} {each}".strip()
            for test, each in zip(tests, inputs, strict=True)
        ]
    except AttributeError:
        raise InputError(
            f"{origin}: this is not promptfoo's output", "Export it with `-o FILE.json`."
        ) from None
    several_columns = len({str(row.get("promptIdx")) for row in rows}) > 1
    namesakes = defaultdict(set)
    for name, check in zip(names, checks, strict=True):
        namesakes[name].add(check)
    for row, name, given, output, check in zip(rows, names, inputs, outputs, checks, strict=True):
        case_id = name + (f" {check}" if len(namesakes[name]) > 1 else "")
        case_id += f" (prompt {row.get('promptIdx')})" if several_columns else ""
        errored = row.get("failureReason") == PROMPTFOO_ERROR
        shown = as_text(row.get("error")) if errored else as_json(output)
        yield ImportedTrial(case_id, None if errored else row["success"] is True, shown, given, check)
