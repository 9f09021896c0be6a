"""Step 1: turns a request into a name, a signature and a behaviour."""

import keyword
from collections.abc import Sequence
from dataclasses import dataclass

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.errors import InputError
from selfrelease.extend.checks import Check
from selfrelease.extend.source import Function, definition, function_path, header_of, signature_of
from selfrelease.model.engine import Engine
from selfrelease.model.parsing import Shape, parse_python
from selfrelease.model.prompts import render
from selfrelease.report.text import one_line

MAX_REQUEST_CHARACTERS = 20_000
MAX_NAME_CHARACTERS = 64
"""OpenAI's limit on the name of a tool."""


@dataclass(frozen=True)
class Request:
    text: str
    name: str | None
    examples: Sequence[Check]

    @classmethod
    def of(cls, text: str, name: str | None = None, examples: Sequence[str] = ()) -> "Request":
        if not text.strip() or len(text) > MAX_REQUEST_CHARACTERS:
            raise InputError(
                f"The request is empty, or over {MAX_REQUEST_CHARACTERS:,} characters",
                "Say what the function does.",
            )
        checks: dict[str, Check] = {}
        for example in examples:
            try:
                check = Check.parse(example, "person")
            except ValueError as error:
                raise InputError(
                    f"The example {example[:200]!r} cannot be read", f"Please {error}."
                ) from None
            name = name or check.function
            if check.function != name:
                raise InputError(f"The example {check} does not call {name}", "Use one name throughout.")
            if checks.setdefault(check.call, check) != check:
                raise InputError(f"Two examples disagree about {check.call}", "Keep one.")
        if name is not None and not is_function_name(name):
            raise InputError(
                f"{name!r} cannot name a function", "Use ASCII letters, digits and `_`, as in count_vowels."
            )
        return cls(text.strip(), name, list(checks.values()))


@dataclass(frozen=True)
class Requirement:
    request: str
    name: str
    signature: str
    behaviour: str

    def accepts(self, check: Check) -> bool:
        try:
            signature_of(_declared(self.signature)).bind(*check.args, **check.kwargs)
        except TypeError:
            return False
        return check.function == self.name


class _Requirement(Shape):
    signature: str
    behaviour: str


def is_function_name(name: str) -> bool:
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return plain and len(name) <= MAX_NAME_CHARACTERS and not name.startswith("__")


def specify(engine: Engine, blueprint: Blueprint, request: Request) -> Requirement:
    def accept(reply: _Requirement) -> Requirement:
        function = _declared(reply.signature)
        function.name = request.name or function.name
        if not is_function_name(function.name) or not reply.behaviour.strip():
            raise ValueError("It needs a snake_case name in the signature, and a behaviour.")
        requirement = Requirement(
            request.text, function.name, header_of(function), one_line(reply.behaviour, 1000)
        )
        if misfits := [each.call for each in request.examples if not requirement.accepts(each)]:
            raise ValueError(f"The signature cannot be called as {misfits[0]}.")
        return requirement

    messages = render(
        __package__, "requirement", request=request, current=_current_signature(blueprint, request)
    )
    return engine.ask_for("dispatcher", messages, _Requirement, accept, max_tokens=500)


def _current_signature(blueprint: Blueprint, request: Request) -> str | None:
    try:
        function = (
            definition(blueprint.text(function_path(request.name)), request.name) if request.name else None
        )
    except ValueError:
        return None
    return header_of(function) if function else None


def _declared(signature: str) -> Function:
    header = signature.strip().strip("`").removeprefix("def ").strip().removesuffix(":")
    try:
        function = parse_python(f"def {header}: ...").body[0]
    except ValueError:
        raise ValueError(
            "The signature must be one Python line, like `def area(radius: float) -> float`."
        ) from None
    assert isinstance(function, Function)
    return function
