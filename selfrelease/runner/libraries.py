"""What a blueprint's source code shows of the libraries that it uses."""

import re
from collections.abc import Sequence

from selfrelease.blueprint.layout import SOURCE_SUFFIXES
from selfrelease.git.snapshot import Snapshot

WORTH_PRELOADING = (
    "openai",
    "anthropic",
    "google.genai",
    "agents",
    "langchain_openai",
    "langchain_anthropic",
    "langgraph.graph",
)
"""Each takes a second or more to import, and reads no variable as it does."""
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


def mentioned(files: Snapshot, words: Sequence[str]) -> tuple[str, ...]:
    """Those of the words that occur in the source code among the files."""
    sources = files.read_many(path for path in files.entries if path.endswith(SOURCE_SUFFIXES)).values()
    return tuple(word for word in words if any(word.encode() in text for text in sources))


def to_preload(own: Snapshot, tree: Snapshot) -> tuple[str, ...]:
    """Those that its own files import, unless a module of the tree has the same name."""
    source = b"\n".join(own.read_many(path for path in own.entries if path.endswith(".py")).values())
    source = re.sub(rb"from google import genai", b"import google.genai", source)
    imported = set(map(bytes.decode, re.findall(rb"^[ \t]*(?:from|import) ([\w.]+)", source, re.MULTILINE)))
    local = {
        part.removesuffix(".py") for path in tree.entries if path.endswith(".py") for part in path.split("/")
    }
    tops = {name.partition(".")[0] for name in imported} - local
    found = [name for name in WORTH_PRELOADING if name.partition(".")[0] in tops]
    found = [
        name for name in found if name != "google.genai" or any(each.startswith(name) for each in imported)
    ]
    needs_openai = not {"agents", "langchain_openai"}.isdisjoint(found) and "openai" not in local
    return tuple(dict.fromkeys([*["openai"] * needs_openai, *found]))
