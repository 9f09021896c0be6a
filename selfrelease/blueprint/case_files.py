"""Turns a file of any supported format into cases."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from selfrelease.blueprint.cases import FIELDS, Case
from selfrelease.blueprint.documents import decode
from selfrelease.blueprint.json_files import json_records
from selfrelease.blueprint.yaml_files import load_yaml
from selfrelease.errors import InputError

JSON, YAML = (".jsonl", ".ndjson", ".json"), (".yaml", ".yml")
WRAPPERS = ("cases", "tests")


def is_case_file(path: str) -> bool:
    """Any other file among the cases is an error, so that none is skipped silently."""
    file = PurePosixPath(path)
    return not file.name.startswith((".", "~$")) and file.suffix.lower() != ".md"


def read_rows(
    name: str, content: bytes, columns: Mapping[str, str] | None = None
) -> Iterator[tuple[int, Any]]:
    """Each record with its line."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in JSON:
        for line, record in json_records(name, decode(name, content)):
            wrapper = _wrapper_of(record)
            yield from ((line, row) for row in (record[wrapper] if wrapper else [record]))
    elif suffix in YAML:
        document = load_yaml(name, content)
        wrapper = _wrapper_of(document.value)
        rows = document.value[wrapper] if wrapper else document.value or []
        for index, row in enumerate(rows if isinstance(rows, list) else [rows]):
            yield document.line_of((wrapper, index) if wrapper else (index,)), row
    else:
        raise InputError(
            f"{name}: cases cannot be read from this kind of file", "Save it as .jsonl, .json or .yaml."
        )


def read_cases(name: str, content: bytes, columns: Mapping[str, str]) -> Iterator[Case]:
    ours = {field: field for field in FIELDS if field not in columns}
    ours |= {plain(theirs): field for field, theirs in columns.items()}
    for line, row in read_rows(name, content):
        origin = f"{name}:{line}"
        yield Case.from_row(_renamed(row, ours, origin) if isinstance(row, dict) else row, origin)


def _wrapper_of(record: object) -> str | None:
    if not isinstance(record, dict) or "input" in record or "function" in record:
        return None
    return next((key for key in WRAPPERS if isinstance(record.get(key), list)), None)


def plain(key: str) -> str:
    return "_".join(key.casefold().replace("-", " ").split())


def _renamed(row: dict[str, Any], ours: Mapping[str, str], origin: str) -> dict[str, Any]:
    renamed: dict[str, Any] = {}
    for key, value in row.items():
        field = ours.get(key) or ours.get(plain(key), key)
        if field in renamed:
            raise InputError(f"{origin}: two fields stand for `{field}`", "Rename one, or mend `columns`.")
        renamed[field] = value
    return renamed
