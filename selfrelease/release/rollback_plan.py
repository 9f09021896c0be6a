"""What the commits and the records say of a rollback. `rollback` acts on it, and `verify` checks by it."""

import ast
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from selfrelease.audit.releases import blueprint_of
from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import blueprint_names
from selfrelease.core.errors import InputError
from selfrelease.core.trial import SIDES
from selfrelease.decision.rollback import Rollback
from selfrelease.git.objects import write_tree
from selfrelease.git.snapshot import Snapshot
from selfrelease.llm.parsing import parse_python
from selfrelease.release.candidate import Candidate
from selfrelease.release.diff_check import Touched
from selfrelease.release.engine_change import runs_on_other_settings
from selfrelease.release.lineage import Lineage, Shift, Step, owned_by
from selfrelease.release.reverting import files_as_of, files_without


@dataclass(frozen=True)
class Plan:
    tree: str
    touched: list[Touched]
    never_run: list[Touched]
    """Those of the touched blueprints that main has never had as the rollback leaves them."""
    rollback: Rollback


def plan_rollback(lineage: Lineage, release: Step, to: str | None) -> Plan:
    """Plans to undo the release or, given one of its tags as `to`, to return that blueprint to it."""
    if to:
        files = files_as_of(lineage, release, blueprint_of(to))
        shift, likeliest = lineage.returning(release, blueprint_of(to), lineage.tip), release.commit
    else:
        files, shift, likeliest = files_without(lineage, release), lineage.undoing(release), release.base
    tree = write_tree(files)
    touched = list(
        _touched(_change(lineage, lineage.tip, tree), [blueprint_of(to)] if to else release.blueprints)
    )
    never_run = [each for each in touched if not _had_before(lineage, each.candidate, tree, likeliest)]
    gains = {each.name: _gains(lineage, shift, each.name, None if to else release) for each in touched}
    rollback = Rollback(
        to or ", ".join(release.tags) or release.name,
        release.commit,
        given_up={name: sorted(-each) for name, each in gains.items()},
        regained={name: sorted(+each) for name, each in gains.items()},
        removed={each.name: _removed(each) for each in touched},
        to=bool(to),
        evidence="tested" if never_run else "had-before",
    )
    return Plan(tree, touched, never_run, rollback)


def case_ids(blueprint: Blueprint, folder: str) -> set[str]:
    """The ids of the cases in one of its folders, or none if they cannot be read."""
    try:
        return {case.id for case in blueprint.cases_in(folder)}
    except InputError:
        return set()


def _change(lineage: Lineage, base: str, tree: str) -> Candidate:
    """The way from a commit to a tree, as a candidate that has no commit yet."""
    return Candidate(lineage.project, "rollback", tree, base, tree, mode="rollback")


def _touched(change: Candidate, released: list[str]) -> Iterator[Touched]:
    """A rollback needs no approval, so the evals/ that it leaves judge both sides."""
    changes_outside = not all(map(layout.locate, change.changed))
    for name in sorted({*blueprint_names(change.before), *blueprint_names(change.after)}):
        main, result = Blueprint(name, change.before), Blueprint(name, change.after)
        is_own = owned_by([name], change.before, change.after)
        owns_a_change = any(map(is_own, change.changed)) or _runs_on_another_engine(change, result)
        if owns_a_change or _seen_by(main) != _seen_by(result):
            evals = [(side.files(layout.EVALS) | _outside_cases(side)).entries for side in (main, result)]
            yield Touched(
                main, result, evals[0] != evals[1], owns_a_change or (name in released and changes_outside)
            )


def _outside_cases(blueprint: Blueprint) -> Snapshot:
    return blueprint.outside_case_files if blueprint.has_readable_settings else blueprint.files(layout.CASES)


def _seen_by(blueprint: Blueprint) -> str | None:
    """A hash of the whole tree, for a blueprint that sees it."""
    return (
        blueprint.runtime.digest() if blueprint.has_readable_settings and blueprint.reaches_outside else None
    )


def _runs_on_another_engine(change: Candidate, blueprint: Blueprint) -> bool:
    try:
        return runs_on_other_settings(change, blueprint)
    except InputError:
        return True


def _had_before(lineage: Lineage, blueprint: Blueprint, tree: str, likeliest: str) -> bool:
    """Whether main stood, before or after some release, with these files of the blueprint on this engine."""
    if not blueprint.exists:
        return True
    name, content = blueprint.name, blueprint.content_key
    recorded = [
        commit
        for step in reversed(lineage.steps)
        for side, commit in zip(SIDES, (step.base, step.commit), strict=True)
        if step.record and step.record.content_of(name, side) == content
    ]
    return any(
        (then := Blueprint(name, lineage.snapshot(commit))).content_key == content
        and _seen_by(then) == _seen_by(blueprint)
        and not _runs_on_another_engine(_change(lineage, commit, tree), blueprint)
        for commit in dict.fromkeys([likeliest, *recorded])
    )


def _gains(lineage: Lineage, shift: Shift, blueprint: str, undone: Step | None) -> Counter[str]:
    """A count by case, from the records: above zero if it should pass again, and below if it is given up."""
    gains: Counter[str] = Counter()
    effects = (lineage.effect, shift.applied_to(lineage.effect))
    for step in {step for step, _ in shift.gained | shift.lost if not step.is_rollback}:
        if step.header and (stored := step.header.blueprints.get(blueprint)):
            stood, stands = (lineage.stands(step, [blueprint], effect) for effect in effects)
            gains.update(dict.fromkeys(stored.summary.gained, stands - stood))
            gains.update(dict.fromkeys(stored.summary.lost, stood - stands))
    if (
        undone
        and undone.header
        and undone.is_rollback
        and (stored := undone.header.blueprints.get(blueprint))
    ):
        gains.subtract(case for case in stored.summary.gained if not gains[case])
    return gains


def _removed(touched: Touched) -> list[str]:
    if not touched.evals_approved:
        return []
    before, after = (
        case_ids(side, layout.CASES) | set(_tests(side)) for side in (touched.main, touched.candidate)
    )
    return sorted(before - after)


def _tests(blueprint: Blueprint) -> Iterator[str]:
    """The ids of its pytest cases, without their parameters. Only running pytest could give those."""
    for file in blueprint.test_files:
        with contextlib.suppress(InputError, ValueError):
            yield from _tests_in(parse_python(blueprint.text(f"{layout.TESTS}/{file}")).body, file)


def _tests_in(body: list[ast.stmt], parent: str) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _tests_in(node.body, f"{parent}::{node.name}")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
            yield f"{parent}::{node.name}"
