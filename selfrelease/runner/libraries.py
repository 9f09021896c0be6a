"""What a blueprint's source code shows of the libraries that it uses."""

import itertools
import re
from collections.abc import Iterator, Sequence

from selfrelease.blueprint.layout import SOURCE_SUFFIXES
from selfrelease.git.snapshot import Snapshot

HTTP_CLIENTS = ("urllib.request", "requests", "httpx")
MODEL_CLIENTS = (
    "openai",
    "anthropic",
    "google.genai",
    "agents",
    "langchain_openai",
    "langchain_anthropic",
    "langgraph.graph",
)
"""Both kinds are worth preloading: each is slow to import, and reads no variable as it does."""
LEADS_TO = {"agents": "openai", "langchain_openai": "openai", "langgraph": "langgraph.graph"}
SIGNS_OF_A_MODEL = (
    "openai",
    "OPENAI_",
    "anthropic",
    "ANTHROPIC_",
    "genai",
    "GEMINI_",
    "langchain",
    "litellm",
    "pydantic_ai",
)

_IMPORT = re.compile(r"^[ \t]*(?:from (\w[\w.]*) )?import ([\w., ]*)", re.MULTILINE)


def mentioned(files: Snapshot, words: Sequence[str]) -> tuple[str, ...]:
    """Those of the words that occur in the source code among the files."""
    sources = files.read_many(path for path in files.entries if path.endswith(SOURCE_SUFFIXES)).values()
    return tuple(word for word in words if any(word.encode() in text for text in sources))


def to_preload(own: Snapshot) -> tuple[str, ...]:
    """Those that its own files import."""
    sources = own.read_many(path for path in own.entries if path.endswith(".py")).values()
    imported = {
        module
        for package, names in _IMPORT.findall(b"\n".join(sources).decode(errors="replace"))
        for name in re.findall(r"[\w.]+", names) or [""]
        for module in _with_parents(f"{package}.{name}".strip("."))
    }
    imported.update(LEADS_TO[name] for name in imported & LEADS_TO.keys())
    return tuple(name for name in (*HTTP_CLIENTS, *MODEL_CLIENTS) if name in imported)


def _with_parents(module: str) -> Iterator[str]:
    return itertools.accumulate(module.split("."), "{}.{}".format)
