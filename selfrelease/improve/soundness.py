"""What an edited file must keep. Each ValueError is in words meant for the model."""

import ast
import contextlib
import json
import re
import string
from pathlib import PurePosixPath

from selfrelease.blueprint.yaml_files import load_yaml
from selfrelease.core.errors import InputError
from selfrelease.llm.parsing import parse_python

PROSE = (".md", ".txt", ".prompt", ".j2", ".jinja", ".jinja2", ".tmpl", "")

_VARIABLE = re.compile(
    r"\{\{-?\s*([A-Za-z_][\w.]*)[^{}]*\}\}|\{([A-Za-z_][\w.]*)(?:![rsa])?(?::[^{}\s\"']*)?\}"
    r"|\$([A-Za-z_]\w*)|%\((\w+)\)[sdrf]"
)
_MODEL_OR_ENDPOINT = re.compile(
    r"\b(?:\w*model(?:_?name|_?id)?|\w*base_?url|api_?base|\w*endpoint)\b[\"']?\]?"
    r"\s*(?::\s*str\s*=|=(?!=)|:)\s*([^\s,;(){}]+(?:\([^()]*\))?)",
    re.IGNORECASE,
)


def check_file(path: str, old: str, new: str) -> None:
    suffix = PurePosixPath(path).suffix.lower()
    if not new.strip():
        raise ValueError(f"It leaves {path} empty.")
    if new.split() == old.split() and (suffix in PROSE or new.strip() == old.strip()):
        raise ValueError(f"It leaves {path} as it is. Change it.")
    if re.search(r"</?think>", new) and not re.search(r"</?think>", old):
        raise ValueError("It holds <think> text.")
    if _has_open_fence(new) and not _has_open_fence(old):
        raise ValueError("It leaves a code fence open.")
    _check_syntax(path, suffix, new)
    if suffix in PROSE:
        _check_template(old, new)
        return
    if lost := sorted(_variables_in_strings(old, suffix) - variables_of(new)):
        raise ValueError(f"It drops the template variable `{lost[0]}`. Keep it.")
    if changed := sorted(_models_and_endpoints(new) - _models_and_endpoints(old)):
        raise ValueError(f"It sets the model or the endpoint to {changed[0]}. Leave both as they are.")


def variables_of(text: str) -> set[str]:
    return {"".join(groups) for groups in _VARIABLE.findall(text)}


def _has_open_fence(text: str) -> bool:
    return len(re.findall(r"^\s*```", text, re.MULTILINE)) % 2 == 1


def _check_syntax(path: str, suffix: str, text: str) -> None:
    try:
        if suffix == ".py":
            # A word of prose, such as "Sorry", parses too.
            if all(
                isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call)
                for node in parse_python(text).body
            ):
                raise ValueError(f"It leaves {path} doing nothing.")
        elif suffix == ".json":
            json.loads(text)
        elif suffix in (".yaml", ".yml"):
            load_yaml(path, text.encode())
    except (InputError, json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} would not parse: {error}.") from None


def _check_template(old: str, new: str) -> None:
    before, after = variables_of(old), variables_of(new)
    if lost := sorted(before - after):
        raise ValueError(f"It drops the template variable `{lost[0]}`. Keep it.")
    if before and (unknown := sorted(after - before)):
        raise ValueError(f"It adds the template variable `{unknown[0]}`, which nothing fills in.")
    if _format_fields(old) and _format_fields(old) != _format_fields(new):
        raise ValueError("The file is filled in by str.format, so write each literal brace twice.")


def _format_fields(text: str) -> set[str] | None:
    """None unless str.format could fill this text in by name."""
    with contextlib.suppress(ValueError):
        fields = {field for _, field, _, _ in string.Formatter().parse(text) if field is not None}
        return fields if all(re.fullmatch(r"[A-Za-z_][\w.]*", field) for field in fields) else None
    return None


def _variables_in_strings(source: str, suffix: str) -> set[str]:
    """In code, only a plain string of several words is taken for a prompt."""
    if suffix in (".json", ".yaml", ".yml"):
        return variables_of(source)
    try:
        nodes = list(ast.walk(parse_python(source))) if suffix == ".py" else []
    except ValueError:
        return set()
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return {name for text in texts if len(text.split()) > 1 for name in variables_of(text)}


def _models_and_endpoints(source: str) -> set[str]:
    return {value.replace("'", '"') for value in _MODEL_OR_ENDPOINT.findall(source)}
