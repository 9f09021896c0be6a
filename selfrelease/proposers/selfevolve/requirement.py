"""Step 1: turns a request into a name, a signature and a behaviour."""

import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Author
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import InputError
from selfrelease.llm.parsing import Shape, parse_python
from selfrelease.llm.prompts import render
from selfrelease.proposers.actions import READING, Actions
from selfrelease.proposers.loop import run_loop
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.source import Function, definition, header_of, signature_of
from selfrelease.proposers.turns import Finish
from selfrelease.proposers.workspace import Workspace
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
    def of(
        cls, text: str, name: str | None = None, examples: Sequence[str] = (), author: Author = "person"
    ) -> "Request":
        check_request_length(text)
        checks: dict[str, Check] = {}
        for example in examples:
            try:
                check = replace(Check.parse(example, author), is_settled=True)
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

    def as_files(self) -> dict[str, bytes]:
        """Its parts as the credential check takes them, so that `--not-secret request:1` names a line."""
        texts = {"request": self.text, "name": self.name or "", "example": "\n".join(map(str, self.examples))}
        return {part: text.encode(errors="replace") for part, text in texts.items()}


class Package(Shape):
    name: str
    module: str


class Statement(Shape):
    """A requirement as a model writes it."""

    signature: str
    behaviour: str
    packages: list[Package] = []


@dataclass(frozen=True)
class Requirement:
    request: str
    name: str
    signature: str
    behaviour: str
    packages: Mapping[str, str] = field(default_factory=dict)
    """The module of each third-party package that the request names."""

    @classmethod
    def stated(cls, statement: Statement, request: Request | None = None) -> "Requirement":
        """With no request, the behaviour is all that is known. Raises ValueError, meant for the model."""
        function = _declared(statement.signature)
        function.name = (request and request.name) or function.name
        if not is_function_name(function.name) or not statement.behaviour.strip():
            raise ValueError("It needs a snake_case name in the signature, and a behaviour.")
        behaviour = one_line(statement.behaviour, 2000)
        requirement = cls(
            request.text if request else behaviour,
            function.name,
            header_of(function),
            behaviour,
            {each.name: each.module for each in statement.packages},
        )
        examples = request.examples if request else ()
        if misfits := [each.call for each in examples if not requirement.accepts(each)]:
            raise ValueError(f"The signature cannot be called as {misfits[0]}.")
        return requirement

    def accepts(self, check: Check) -> bool:
        try:
            signature_of(_declared(self.signature)).bind(*check.args, **check.kwargs)
        except TypeError:
            return False
        return check.function == self.name


def check_request_length(text: str) -> None:
    if not text.strip() or len(text) > MAX_REQUEST_CHARACTERS:
        raise InputError(
            f"The request is empty, or over {MAX_REQUEST_CHARACTERS:,} characters",
            "Say what you want in a few sentences.",
        )


def is_function_name(name: str) -> bool:
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return plain and len(name) <= MAX_NAME_CHARACTERS and not name.startswith("__")


def specify(
    workspace: Workspace,
    request: Request,
    accept: Callable[[Requirement], Requirement] = lambda requirement: requirement,
) -> Requirement:
    """`accept` may raise ValueError, meant for the model."""
    # The tester reads the behaviour, so that must not come from the code.
    actions = Actions(workspace, [function_path(request.name)] if request.name else [])
    files, current = material_for(actions, request.text), current_signature(workspace.main, request.name)
    opening = render(__package__, "requirement", request=request, current=current, files=files)
    finish = Finish.of(Statement, lambda reply: accept(Requirement.stated(reply, request)))
    tools = actions.tools(*READING) if files else {}
    return run_loop(workspace.session.engine, "dispatcher", opening, tools, finish)


def material_in(actions: Actions) -> list[str]:
    """The files that a function could build on."""
    settings = (layout.SPEC, layout.ROUTING, f"{layout.TOOLS}/")
    return [path for path in actions.texts() if not path.startswith(settings)]


def material_for(actions: Actions, topic: str) -> str:
    """The files, for a prompt, or "" if there is nothing to build on."""
    return actions.describe(topic, actions.room // 2) if material_in(actions) else ""


def current_signature(blueprint: Blueprint, name: str | None) -> str | None:
    try:
        function = definition(blueprint.text(function_path(name)), name) if name else None
    except ValueError:
        return None
    return header_of(function) if function else None


def _declared(signature: str) -> Function:
    header = signature.strip().strip("`").removeprefix("def ").strip().removesuffix(":")
    try:
        function = parse_python(f"def {header.partition(': return ')[0]}: ...").body[0]
    except ValueError:
        # No example is given, since a model that is asked again may copy it as its answer.
        raise ValueError(
            f"The signature {one_line(signature, 200)!r} is not Python. "
            "Give the `def` line of the function that was requested, with its typed parameters."
        ) from None
    assert isinstance(function, Function)
    return function
