"""What a proposed change must keep. Each ValueError is in words meant for the proposer."""

import ast
import contextlib
import json
import re
import string
from collections.abc import Mapping
from pathlib import PurePosixPath

import yaml

from selfrelease.blueprint.layout import SOURCE_SUFFIXES
from selfrelease.llm.parsing import json_object, parse_python

PROSE = (".md", ".txt", ".prompt", ".j2", ".jinja", ".jinja2", ".tmpl", "")

_VARIABLE = re.compile(
    r"\{\{-?\s*(?P<double>[A-Za-z_][\w.]*)[^{}]*\}\}|\$(?P<dollar>[A-Za-z_]\w*)|\$\{(?P<enclosed>[A-Za-z_][\w.]*)\}"
    r"|\{(?P<single>[A-Za-z_][\w.]*)(?:![rsa])?(?::[^{}\s\"']*)?\}|%\((?P<percent>\w+)\)[sdrf]"
)
_SPELLINGS = {"double": "{{@}}", "single": "{@}", "dollar": "$@", "enclosed": "$@", "percent": "%(@)s"}
_SET_TO = r"""\b["']?\]?\s*(?::\s*str\s*=|=(?!=)|:)\s*(?:[\w.]+\(\s*["']\w+["'],\s*)?["']"""
_MODEL = re.compile(rf"""\b(?:\w+_)?model(?:_?name|_?id)?{_SET_TO}([^"'\n]+)""", re.IGNORECASE)
_ENDPOINT = re.compile(
    rf"""\b(?:(?:openai_?)?base_?url|api_?base|azure_endpoint){_SET_TO}(https?://[^"'\n]+)""", re.IGNORECASE
)


def check_change(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> None:
    """Each side has its changed files. They are taken together, as text may move between them."""
    old, new = (
        {
            path: content.decode("utf-8-sig", "replace")
            for path, content in side.items()
            if b"\0" not in content and PurePosixPath(path).stem.lower() not in ("readme", "changelog")
        }
        for side in (before, after)
    )
    for path, text in new.items():
        if _suffix(path) in PROSE:
            _check_prose(path, old.get(path, ""), text)
        elif (problem := _syntax_error(path, text)) and not (path in old and _syntax_error(path, old[path])):
            raise ValueError(f"{path} would not parse: {problem.rstrip('.')}.")
    _check_variables({path: text for path, text in old.items() if path in new}, new)
    was, now = (_code_of(side) for side in (old, new))
    models = [set(_MODEL.findall(code)) for code in (was, now)]
    swapped = models[1] - models[0] if models[0] - models[1] else set()
    if changed := sorted(swapped | (set(_ENDPOINT.findall(now)) - set(_ENDPOINT.findall(was)))):
        raise ValueError(f"It sets the model or the endpoint to {changed[0]}. Leave both as they are.")


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _code_of(files: Mapping[str, str]) -> str:
    return "\n".join(text for path, text in files.items() if path.endswith(SOURCE_SUFFIXES))


def _syntax_error(path: str, text: str) -> str | None:
    try:
        if _suffix(path) == ".py":
            parse_python(text)
        elif _suffix(path) == ".json":
            json.loads(text)
        elif _suffix(path) in (".yaml", ".yml"):
            list(yaml.parse(text))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        return " ".join(str(error).split())
    return None


def _check_prose(path: str, old: str, new: str) -> None:
    if old.strip() and not new.strip():
        raise ValueError(f"It leaves {path} empty.")
    if _is_json_object(new) and not _is_json_object(old):
        raise ValueError(f"{path} would be a JSON object. Write the text itself.")
    if _format_fields(old) and _format_fields(new) is None:
        raise ValueError(f"{path} is filled in by str.format, so write each literal brace twice.")


def _is_json_object(text: str) -> bool:
    with contextlib.suppress(ValueError):
        return json_object(text) is not None
    return False


def _check_variables(old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """A variable may come or go only where the code that fills it in changes with it."""
    before, after = ({each for item in side.items() for each in _variables_in(*item)} for side in (old, new))
    was, now = (_VARIABLE.sub("", _code_of(side)) for side in (old, new))

    def is_unexplained(variable: tuple[str, str]) -> bool:
        word = rf"\b{re.escape(variable[1].partition('.')[0])}\b"
        return len(re.findall(word, was)) == len(re.findall(word, now))

    # One that is now in an f-string, or in a file of another kind, is not lost.
    anywhere = {each for text in new.values() for each in _variables(text)}
    for spelling, name in filter(is_unexplained, sorted(before - anywhere)):
        raise ValueError(f"It drops the template variable `{spelling.replace('@', name)}`. Keep it as it is.")
    templates = (
        text for path, text in new.items() if _suffix(path) in PROSE and _variables(old.get(path, ""))
    )
    added = {each for text in templates for each in _variables(text)} & (after - before)
    for spelling, name in filter(is_unexplained, sorted(added)):
        if spelling in {each for each, _ in before}:
            raise ValueError(
                f"It adds the template variable `{spelling.replace('@', name)}`, which nothing fills in."
            )


def _variables(text: str) -> set[tuple[str, str]]:
    """The spelling and the name of each."""
    return {(_SPELLINGS[str(each.lastgroup)], each[str(each.lastgroup)]) for each in _VARIABLE.finditer(text)}


def _variables_in(path: str, text: str) -> set[tuple[str, str]]:
    """In Python, only a plain string of several words is taken for a prompt."""
    if _suffix(path) in (*PROSE, ".json", ".yaml", ".yml"):
        return _variables(text)
    try:
        nodes = list(ast.walk(parse_python(text))) if _suffix(path) == ".py" else []
    except ValueError:
        return set()
    remarks = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in remarks]
    return {
        found
        for each in texts
        if isinstance(each, str) and len(each.split()) > 1
        for found in _variables(each)
    }


def _format_fields(text: str) -> set[str] | None:
    """None unless str.format could fill this text in by name."""
    with contextlib.suppress(ValueError):
        fields = {field for _, field, _, _ in string.Formatter().parse(text) if field is not None}
        return fields if all(re.fullmatch(r"[A-Za-z_][\w.]*", field) for field in fields) else None
    return None
