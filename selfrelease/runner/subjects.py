"""A subject tells the sandbox what to load for a case: a function, a test file or the agent."""

from collections.abc import Sequence

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case
from selfrelease.core.errors import InputError
from selfrelease.core.trial import Failure
from selfrelease.llm.settings import no_model
from selfrelease.sandbox.worker.wire import Message

Subject = Message | Failure
"""A version that is malformed fails its cases, so that a candidate can mend a main that is broken."""


def function_subject(blueprint: Blueprint, name: str) -> Subject:
    if not any(blueprint.has(f"{layout.FUNCTIONS}/{name}{end}") for end in (".py", "/__init__.py")):
        return Failure("load", f"there is no {layout.FUNCTIONS}/{name}.py")
    return {"kind": "callable", "module": f"{layout.FUNCTIONS}.{name}", "name": name}


def tests_subject(file: str) -> Message:
    return {"kind": "tests", "folder": layout.TESTS, "file": file}


def agent_subject(blueprint: Blueprint, default_model: str | None) -> Subject:
    if not blueprint.exists:
        return Failure("load", "the blueprint does not exist")
    try:
        spec = blueprint.spec
        if spec.entry:
            module, _, name = spec.entry.partition(":")
            return {"kind": "callable", "module": module, "name": name}
        if spec.command:
            return {"kind": "command", "command": spec.command}
        if spec.server:
            return {"kind": "server", **spec.server.model_dump()}
        prompts = {"system": blueprint.text(layout.SYSTEM_PROMPT), "examples": blueprint.example_turns}
        tools = list(blueprint.tools.values())
    except InputError as error:
        return Failure("load", str(error))
    if (model := spec.model or default_model) is None:
        raise no_model()
    return {"kind": "agent", **prompts, "tools": tools, "model": model, "parameters": spec.parameters}


def subject_key(case: Case) -> tuple[str, str]:
    return case.test_file or "", case.function or ""


def by_subject(cases: Sequence[Case]) -> list[Case]:
    """A fork server holds one subject, so cases that share one should follow each other."""
    return sorted(cases, key=subject_key)
