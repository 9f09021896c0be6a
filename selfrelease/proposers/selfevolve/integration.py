"""Step 5: an accepted function as files of its blueprint."""

import json
import re
from collections.abc import Sequence

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.text import as_json
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.descriptor import descriptor_of
from selfrelease.proposers.selfevolve.pytest_modules import Test, modules_of
from selfrelease.proposers.selfevolve.requirement import Requirement
from selfrelease.proposers.selfevolve.source import definition, mentions
from selfrelease.proposers.workspace import Workspace


def cases_path(name: str) -> str:
    return f"{layout.CASES}/{name}.jsonl"


def known_checks(blueprint: Blueprint, name: str, examples: Sequence[Check]) -> list[Check]:
    """Main's cases for the function, then the user's examples, which overrule any that they contradict."""
    checks = {}
    for case in _exact_cases(blueprint, name):
        check = Check.of_case(case)
        checks[check.call] = check
        clash = next((each for each in examples if each.call == check.call and not _same(each, check)), None)
        if clash and not _is_ours(blueprint, case):
            raise InputError(
                f"The example {clash} contradicts the case at {case.origin}", "Change that case first."
            )
    return [
        *(check for check in checks.values() if all(check.call != each.call for each in examples)),
        *examples,
    ]


def integrate(
    workspace: Workspace, requirement: Requirement, source: str, tests: Sequence[Test]
) -> Blueprint:
    main, name = workspace.main, requirement.name
    function = definition(source, name)
    assert function is not None
    files = {function_path(name): source}
    code = b"\n".join(content for path, (_, content) in workspace.files.items() if path.endswith(".py"))
    classes = set(re.findall(r"^class (\w+)", code.decode(errors="replace"), re.MULTILINE))
    if not mentions(function.args, classes):  # a tool's caller can send only JSON
        descriptor = descriptor_of(function, requirement.behaviour)
        files[f"{layout.TOOLS}/{name}.json"] = json.dumps(descriptor, indent=2, ensure_ascii=False) + "\n"
        files[layout.ROUTING] = _routing(main, requirement)
    return with_tests(main.with_files(files), name, tests)


def with_tests(blueprint: Blueprint, name: str, tests: Sequence[Test]) -> Blueprint:
    """`tests` are all that the function is to have, its present cases among them."""
    files = {}
    if rows := _rows(blueprint, name, [test for test in tests if isinstance(test, Check)]):
        files[cases_path(name)] = "".join(as_json(row) + "\n" for row in rows)
    on_main = {Check.of_case(case).call for case in _exact_cases(blueprint, name)}
    for text in modules_of(name, [test for test in tests if not test.is_data and test.call not in on_main]):
        path = f"{layout.TESTS}/test_{name}.py"
        is_taken = blueprint.has(path) or path in files
        files[f"{layout.TESTS}/test_{name}_{key_of(text)[:6]}.py" if is_taken else path] = text
    return blueprint.with_files(files)


def _exact_cases(blueprint: Blueprint, name: str) -> list[Case]:
    return [
        case
        for case in blueprint.cases
        if case.function == name
        and not case.from_cells
        and (case.fields.get("scorer") or blueprint.settings.scorer) == "exact"
    ]


def _is_ours(blueprint: Blueprint, case: Case) -> bool:
    return case.origin.rpartition(":")[0] == blueprint.path(cases_path(str(case.function)))


def _same(one: Check, other: Check) -> bool:
    return (
        one.is_data
        and other.is_data
        and as_json([one.expected, one.raises]) == as_json([other.expected, other.raises])
    )


def _rows(blueprint: Blueprint, name: str, checks: Sequence[Check]) -> list[dict[str, object]]:
    """Main's rows stay as they are unless they were overturned, which a person must then approve."""
    standing = {check.call: check for check in checks}
    disputable = {case.id for case in _exact_cases(blueprint, name)}
    rows = []
    for case in blueprint.cases:
        old = Check.of_case(case) if case.function == name else None
        new = standing.pop(old.call, None) if old else None
        if not case.origin.startswith(blueprint.path(cases_path(name)) + ":"):
            continue
        if case.id not in disputable or (old and new and (new == old or _same(old, new))):
            rows.append(case.fields)
        elif new and new.is_data:
            rows.append({**new.as_row(), "id": case.id})
    scorer = {} if blueprint.settings.scorer == "exact" else {"scorer": "exact"}
    return rows + [{**check.as_row(), **scorer} for check in standing.values() if check.is_data]


def _routing(blueprint: Blueprint, requirement: Requirement) -> str:
    start = f"- Call `{requirement.name}` "
    others = [line for line in blueprint.text(layout.ROUTING).splitlines() if not line.startswith(start)]
    return "\n".join([*others, f"{start}when asked for this: {requirement.behaviour}"]) + "\n"
