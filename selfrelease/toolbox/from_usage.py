"""`propose --from-usage`: the tool that fails most in use gets those calls as cases, and a fix."""

import contextlib
from collections import Counter, defaultdict
from dataclasses import replace

from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import NoCandidateError
from selfrelease.core.keys import key_of
from selfrelease.core.text import counted
from selfrelease.extend.checks import Check
from selfrelease.extend.integration import known_checks
from selfrelease.extend.pipeline import ITERATIONS
from selfrelease.extend.propose import ProposedFunction, context_for
from selfrelease.extend.requirement import Requirement, current_signature
from selfrelease.extend.roles import MAX_TESTS_A_CALL, Roles
from selfrelease.extend.source import definition, signature_of
from selfrelease.runner.session import Session
from selfrelease.toolbox.released import Toolbox, ToolCall
from selfrelease.toolbox.usage_log import LoggedCall, UsageLog

MOST_CALLS_RETRIED = 20
MAX_CALL_CHARACTERS = 1000
EXAMPLES_SHOWN = 5


def propose_from_usage(
    session: Session, blueprint: str | None, iterations: int = ITERATIONS
) -> ProposedFunction:
    with contextlib.closing(Toolbox(session, blueprint)) as toolbox:
        failures = _worst_failures(session, toolbox)
    name = failures[0].tool
    session.progress.say(
        f"{name} fails most. {counted(len(failures), 'failing call')} will be shown to the model, "
        "and committed as cases with their inputs."
    )
    with context_for(session, blueprint, name) as context:
        main = context.harness.evals
        purpose = main.purpose_of(name) or name
        requirement = Requirement(
            f"Fix the calls on which {name} fails in use", name, str(current_signature(main, name)), purpose
        )
        known = [replace(check, is_settled=True) for check in known_checks(main, name, ())]
        roles, wanted = Roles(session.engine, main, requirement, known[:EXAMPLES_SHOWN]), []
        source = main.text(function_path(name))
        for failure in failures:
            foreseen = roles.foresee(_as_check(source, failure).call)
            if f"raised {foreseen.raises}" not in str(failure.error):
                wanted.append(foreseen)
        if not wanted:
            raise NoCandidateError(
                f"The model holds that {name} is right to refuse those calls",
                f"If it is not, run `selfrelease propose` with --name {name} and an --example.",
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
        ):
            key = key_of(call.tool, call.arguments)
            times[key] += 1
            by_tool[call.tool][key] = call
    worst: tuple[int, list[ToolCall]] = (0, [])
    for tool, calls in by_tool.items():
        if tool not in toolbox.descriptors or not current_signature(toolbox.blueprint, tool):
            continue
        latest = list(calls)[-MOST_CALLS_RETRIED:]
        failing = {
            key: again for key in latest if (again := toolbox.try_out(tool, calls[key].arguments)).error
        }
        count = sum(times[key] for key in calls if key in failing or key not in latest)
        if failing and count > worst[0]:
            worst = (count, list(failing.values()))
    if not worst[1]:
        raise NoCandidateError(
            "No logged call fails on main", f"`ask`, `serve` and the Python API log to {log.path}."
        )
    kinds = {str(call.error).partition(":")[0]: call for call in worst[1]}.values()
    return [*kinds, *(call for call in worst[1] if call not in kinds)][:MAX_TESTS_A_CALL]


def _as_check(source: str, call: ToolCall) -> Check:
    """By position where that is possible, as people and models write calls."""
    function = definition(source, call.tool)
    assert function is not None
    try:
        bound = signature_of(function).bind(**call.arguments)
    except TypeError:
        return Check(call.tool, [], call.arguments, None, None, "model")
    args, kwargs = ([], call.arguments) if bound.kwargs else (list(bound.args), {})
    return Check(call.tool, args, kwargs, None, None, "model")
