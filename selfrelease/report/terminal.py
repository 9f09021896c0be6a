"""The verdict for a person: what was decided and why, what broke, what got fixed, what to run next."""

import shlex
from collections.abc import Iterator, Sequence

from rich.text import Text

from selfrelease.core.text import some_of
from selfrelease.decision.trials import CaseTrials
from selfrelease.decision.verdict import Comparison, Verdict
from selfrelease.report.examples import examples_of
from selfrelease.report.text import (
    Group,
    blind_spot,
    footer_of,
    one_line,
    remarks_of,
    shown_value,
    side_lines,
    summary_of,
    trials_of,
)

COLOURS = {"promote": "green", "discard": "red", "hold": "yellow"}
CASES_IN_FULL = 10
CASES_BY_NAME = 10
VALUE_CHARACTERS = 300


def headline(verdict: Verdict) -> Iterator[Text]:
    """The outcome and its reasons."""
    label = Text(f" {verdict.outcome.upper()} ", f"bold reverse {COLOURS[verdict.outcome]}")
    yield Text.assemble(label, f" {one_line(verdict.branch)}: {one_line(verdict.intent.summary, 200)}")
    for title, remark in remarks_of(verdict):
        line = Text.assemble("  ", (f"{title}: " if title else "", "bold"), remark)
        line.stylize("yellow" if title == "warning" else "")
        yield line


def verdict_lines(verdict: Verdict, next_command: str | None = None) -> Iterator[Text]:
    yield from headline(verdict)
    for name, comparison in verdict.blueprints.items():
        yield from _comparison_lines(name, comparison, verdict)
    if verdict.sandbox:
        yield Text(footer_of(verdict), "dim")
    if next_command:
        yield Text()
        yield Text.assemble("Next: ", (shown_value(next_command), "bold"))


def next_step(verdict: Verdict, program: Sequence[str], again: Sequence[str], *, applied: bool) -> str:
    """`again` is the arguments that gate this candidate for real, with the grants that it had."""
    rerun, git = [*program, *again], shlex.join(["git", *program[1:]])
    codes = {reason.code for reason in verdict.reasons}
    commit, base = (str(each)[:12] for each in (verdict.commit, verdict.base))
    if "secret" in codes and verdict.reasons[0].message.startswith("It adds"):
        return f"{git} rebase --interactive {base} {shlex.quote(verdict.branch)}   # to edit that commit"
    if "secret" in codes:
        return f"{git} rebase --interactive {base}   # on main, to edit that commit"
    if "unpublished" in codes and "--publish-main" in verdict.reasons[0].message:
        return f"{shlex.join([*rerun, '--publish-main'])}   # if those commits may be published"
    if verdict.outcome == "discard" and applied and verdict.mode == "release":
        return f"{shlex.join([*program, 'restore', verdict.branch])}   # to work on it again"
    if verdict.outcome == "discard":
        return f"{git} diff {base}...{commit}"
    if "needs-approval" in codes or ("untested" in codes and "--approve" in verdict.reasons[0].message):
        return (
            f"{shlex.join([*rerun, '--approve', commit])}   # once you have read `git diff {base}...{commit}`"
        )
    if "conflict" in codes:
        return f"{git} stash && {git} switch {shlex.quote(verdict.branch)} && {git} merge {base}"
    if codes & {"branch-moved", "unpublished"}:
        return f"{shlex.join(rerun)}   # once you have done that"
    if codes & {"no-evidence", "blind"}:
        return shlex.join([*program, "run", verdict.branch])
    if verdict.outcome == "promote" and applied:
        return shlex.join([*program, "log"])
    return shlex.join(rerun)


def _comparison_lines(name: str, comparison: Comparison, verdict: Verdict) -> Iterator[Text]:
    flips, codes = comparison.flips, {reason.code for reason in verdict.reasons}
    failing = [case for case in flips.stable_fail if case.added or case.critical or "no-evidence" in codes]
    yield from _section(Group.REGRESSED, "red", flips.regressed, comparison, in_full=CASES_IN_FULL)
    yield from _section(Group.LIKELY_REGRESSED, "red", flips.likely_regressions, comparison)
    yield from _section(Group.FAILING, "yellow", failing, comparison, in_full=3)
    yield from _section(Group.FIXED, "green", flips.fixed, comparison)
    yield from _section(Group.LIKELY_FIXED, "green", flips.likely_fixes, comparison)
    yield from _section(Group.MEMORISED, "yellow", flips.memorised, comparison)
    yield from _section(Group.NOISY, "yellow", flips.noisy, comparison)
    yield from _blind_section(flips.blind)
    yield Text()
    yield Text.assemble((one_line(name), "bold"), f", {summary_of(flips)}")
    if comparison.retired:
        yield Text(f"  retired    {one_line(some_of(comparison.retired, CASES_BY_NAME))}")
    if len(flips.cases) > len(flips.unscored):
        for side, line in side_lines(comparison).items():
            yield Text(f"  {side:<10} {line}")
    if verdict.outcome == "promote" and any(not case.added for case in flips.passing_on_main):
        yield Text(f"  {blind_spot(flips)}", "dim")


def _blind_section(blind: dict[str, list[CaseTrials]]) -> Iterator[Text]:
    if blind:
        yield Text()
        yield Text(f"{Group.BLIND} ({sum(map(len, blind.values())):,})", "bold yellow")
    for error, cases in list(blind.items())[:CASES_BY_NAME]:
        names = one_line(some_of((case.id for case in cases), CASES_BY_NAME))
        yield Text.assemble("  - ", names, (f"  {one_line(error)}", "dim"))
    if len(blind) > CASES_BY_NAME:
        yield Text(f"  and {len(blind) - CASES_BY_NAME:,} more errors; --json lists them all", "dim")


def _section(
    title: str, colour: str, cases: Sequence[CaseTrials], comparison: Comparison, in_full: int = 0
) -> Iterator[Text]:
    if not cases:
        return
    yield Text()
    yield Text(f"{title} ({len(cases):,})", f"bold {colour}")
    listed = sorted(cases, key=lambda case: (case.waived, not case.critical))[: in_full + CASES_BY_NAME]
    names = [one_line(case.id, 100) for case in listed]
    examples = examples_of(comparison, listed)
    width = min(max(map(len, names)), 40)
    for position, (name, case) in enumerate(zip(names, listed, strict=True)):
        # After a dash, so that no id can start a line that a CI log would take for a command.
        line = Text.assemble("  - ", name.ljust(width), (f"  {trials_of(case)}", "dim"))
        example = examples.get(case.id)
        if example and position >= in_full and not example.input.endswith(case.id):
            line.append(f"  {shown_value(example.input, 60)}")
        yield line
        if example and position < in_full:
            for label, value in example.values:
                if value:
                    yield Text.assemble((f"      {label:<10} ", "dim"), shown_value(value, VALUE_CHARACTERS))
    if len(cases) > len(listed):
        yield Text(f"  and {len(cases) - len(listed):,} more; --json lists them all", "dim")
