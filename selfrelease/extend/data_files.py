"""The files in data/, by their first rows as they stand, so that code can be written to read them."""

import contextlib
import json
from typing import Any

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.text import as_json, clip
from selfrelease.llm.search import shortlist

MOST_FILES = 4
SAMPLE_LINES, SAMPLE_ITEMS, SAMPLE_KEYS = 5, 2, 12
MAX_LINE_CHARACTERS = 400
HOW_TO_OPEN = '(open it with encoding="utf-8-sig")'
"""Advice for every text file, since that encoding reads UTF-8 with or without a byte-order mark."""


def describe_data(blueprint: Blueprint, request: str) -> list[str]:
    files = blueprint.files(layout.DATA).where(lambda path: "/." not in path)
    samples = {
        blueprint.inner_path(path): _sample(path, content)
        for path, content in files.read_many(files.entries).items()
    }
    return [f"{path} {samples[path]}" for path in shortlist(samples, request, MOST_FILES)]


def _sample(path: str, content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return f"is not UTF-8 text. Its {len(content):,} bytes start {content[:120]!r}"
    if path.lower().endswith(".json"):
        with contextlib.suppress(ValueError, RecursionError):
            shortened = clip(as_json(_shortened(json.loads(text))), SAMPLE_LINES * MAX_LINE_CHARACTERS)
            return f"is JSON {HOW_TO_OPEN}. With long lists and mappings cut short:\n{shortened}"
    lines = text.splitlines()
    shown = "\n".join(clip(line, MAX_LINE_CHARACTERS) for line in lines[:SAMPLE_LINES])
    return f"has {len(lines):,} lines {HOW_TO_OPEN}. It starts:\n{shown}"


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in list(value.items())[:SAMPLE_KEYS]}
    return list(map(_shortened, value[:SAMPLE_ITEMS])) if isinstance(value, list) else value
