"""`propose --from-usage`: the tool that fails most in use gets those calls as cases, and a fix."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import BudgetError, NoCandidateError
from selfrelease.core.keys import key_of
from selfrelease.core.scrubber import can_be_restored
from selfrelease.core.text import as_json
from selfrelease.proposers.selfevolve.bench import Bench
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.integration import known_checks
from selfrelease.proposers.selfevolve.pipeline import ITERATIONS, MAX_EXAMPLES_SHOWN
from selfrelease.proposers.selfevolve.propose import ProposedFunction, context_for
from selfrelease.proposers.selfevolve.requirement import Requirement, current_signature
from selfrelease.proposers.selfevolve.roles import Roles
from selfrelease.proposers.selfevolve.source import definition, signature_of
from selfrelease.runner.session import Session
from selfrelease.toolbox.released import Toolbox, ToolCall
from selfrelease.toolbox.usage_log import LoggedCall, UsageLog

MOST_CALLS_RETRIED = 20
MOST_CALLS_MENDED = 5
MAX_CALL_CHARACTERS = 1000


Consent = Callable[[list[str]], bool]
"""Gets the calls that would be sent to a model and committed, and says whether they may be."""


def propose_from_usage(
    session: Session, blueprint: str | None, consent: Consent, iterations: int = ITERATIONS
) -> ProposedFunction:
    # A tool may call a model itself, and nothing may be sent before the answer.
    with (
        Session(session.project, replace(session.options, max_calls=0), session.progress) as offline,
        contextlib.closing(Toolbox(offline, blueprint)) as toolbox,
    ):
        failures = _worst_failures(offline, toolbox)
    name = failures[0].tool
    calls = [_as_check(toolbox.blueprint, failure) for failure in failures]
    session.readable.require(toolbox.blueprint, [toolbox.blueprint.path(function_path(name))])
    session.progress.say(f"{name} fails most")
    if not consent([check.call for check in calls]):
        raise NoCandidateError("Nothing was sent or committed")
    with context_for(session, blueprint, name) as context:
        main = context.harness.evals
        purpose = main.purpose_of(name) or name
        requirement = Requirement(
            f"Fix the calls on which {name} fails in use", name, str(current_signature(main, name)), purpose
        )
        known = [replace(check, is_settled=True) for check in known_checks(main, name, ())]
        # The tester is not shown the errors, since a model that sees one tends to expect it.
        foreseen = Roles(
            Bench(context.harness, context.workspace, name), requirement, known[:MAX_EXAMPLES_SHOWN]
        ).work_out_again(calls)
        wanted = [
            check
            for call, failure in zip(calls, failures, strict=True)
            if isinstance(check := foreseen.get(call.call), Check)
            and f"raised {check.raises}" not in str(failure.error)
        ]
        if not wanted:
            raise NoCandidateError(
                f"The model finds no other result for those calls of {name}",
                f"If there is one, run `selfrelease propose` with --name {name} and an --example.",
            )
        settled = {check.call for check in known}
        known += [check for check in wanted if check.call not in settled]
        return context.propose(requirement, known, iterations, {check.call for check in wanted})


def _worst_failures(session: Session, toolbox: Toolbox) -> list[ToolCall]:
    """Of the tool with the most logged failures that main still has, one of each kind first."""
    log = UsageLog(session.project, session.progress)
    times: Counter[str] = Counter()
    by_tool: dict[str, dict[str, LoggedCall]] = defaultdict(dict)
    for call in log.calls():
        if (
            call.error
            and call.blueprint == toolbox.blueprint.name
            and len(str(call.arguments)) < MAX_CALL_CHARACTERS
            and not _held_a_secret(session, call)
        ):
            key = key_of(call.tool, call.arguments)
            times[key] += 1
            by_tool[call.tool][key] = call
    worst: tuple[int, list[ToolCall]] = (0, [])
    for tool, calls in by_tool.items():
        if tool not in toolbox.descriptors or not current_signature(toolbox.blueprint, tool):
            continue
        cases = {check.call for check in known_checks(toolbox.blueprint, tool, ())}
        latest = list(calls)[-MOST_CALLS_RETRIED:]
        failing = {key: again for key in latest if (again := _still_failing(toolbox, calls[key], cases))}
        count = sum(times[key] for key in calls if key in failing or key not in latest)
        if failing and count > worst[0]:
            worst = (count, list(failing.values()))
    if not worst[1]:
        raise NoCandidateError(
            "No logged call fails on main", f"`ask`, `serve` and the Python API log to {log.path}."
        )
    kinds = {str(call.error).partition(":")[0]: call for call in worst[1]}.values()
    return [*kinds, *(call for call in worst[1] if call not in kinds)][:MOST_CALLS_MENDED]


def _held_a_secret(session: Session, call: LoggedCall) -> bool:
    """The log has a placeholder in the secret's place, so the call can be neither repeated nor a case."""
    text = as_json(call.arguments)
    is_whole = can_be_restored(text) and session.scrubber.restore(text) == text
    return not is_whole or session.credentials.holds_one(text.encode(errors="replace"))


def _still_failing(toolbox: Toolbox, logged: LoggedCall, cases: set[str]) -> ToolCall | None:
    """Tries the call again, unless that would send its input anywhere. Then it fails until it is a case."""
    if not (toolbox.blueprint.settings.network or toolbox.blueprint.config.has_live_services):
        with contextlib.suppress(BudgetError):
            again = toolbox.try_out(logged.tool, logged.arguments)
            return again if again.error else None
    call = ToolCall(logged.tool, logged.arguments, error=logged.error)
    return None if _as_check(toolbox.blueprint, call).call in cases else call


def _as_check(main: Blueprint, call: ToolCall) -> Check:
    """By position where that is possible, as people and models write calls."""
    function = definition(main.text(function_path(call.tool)), call.tool)
    assert function is not None
    try:
        bound = signature_of(function).bind(**call.arguments)
    except TypeError:
        return Check(call.tool, [], call.arguments, None, None, "model")
    args, kwargs = ([], call.arguments) if bound.kwargs else (list(bound.args), {})
    return Check(call.tool, args, kwargs, None, None, "model")
