"""The messages of release commits and audit records. Whatever a user or a model wrote stays on one line."""

from collections.abc import Iterable, Sequence

from selfrelease.blueprint import false_alarms
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.layout import blueprints_in
from selfrelease.decision.verdict import Verdict
from selfrelease.git.snapshot import Snapshot
from selfrelease.report.text import ROLLBACK_GROUNDS, one_line, rollback_lines, summary_of

LISTED_FLIPS = 50
MAX_SUMMARY_CHARACTERS = 200


def release_message(verdict: Verdict) -> str:
    versions = ", ".join(tag.replace("/", " ") for tag in verdict.releases)
    return _message(f"Release {versions}".strip(), verdict, [])


def audit_message(verdict: Verdict, before: Snapshot, after: Snapshot) -> str:
    hashes = [("Content", each) for each in content_changes(verdict.touched, before, after)]
    hashes += [("State", each) for each in state_changes(before, after)]
    return _message(f"{verdict.outcome.capitalize()} {one_line(verdict.branch)}", verdict, hashes)


def state_changes(before: Snapshot, after: Snapshot) -> list[str]:
    """The name and both `state_key`s of each blueprint whose state changes, even if it needed no test."""
    rows = (
        (name, Blueprint(name, before).state_key, Blueprint(name, after).state_key)
        for name in blueprints_in(after.entries)
    )
    return [one_line(" ".join(row)) for row in rows if row[1] != row[2]]


def content_changes(blueprints: list[str], before: Snapshot, after: Snapshot) -> list[str]:
    """Hashes of each blueprint's files before and after, which identify the change after a squash merge."""
    return [
        " ".join([name, *(Blueprint(name, side).content_key for side in (before, after))])
        for name in blueprints
    ]


def _message(title: str, verdict: Verdict, hashes: Sequence[tuple[str, str]]) -> str:
    paragraphs = [f"{title}: {one_line(verdict.intent.summary, MAX_SUMMARY_CHARACTERS)}"]
    paragraphs += [f"{reason.code}: {one_line(reason.message)}" for reason in verdict.reasons]
    if verdict.mode == "check":
        paragraphs.append("This was only a check: main did not move.")
    if verdict.override:
        paragraphs.append(f"Untested, and let through because {one_line(verdict.override.reason)}")
    if verdict.rollback:
        paragraphs += [] if verdict.override else [ROLLBACK_GROUNDS[verdict.rollback.evidence]]
        paragraphs += rollback_lines(verdict.rollback, LISTED_FLIPS)
    for name, comparison in verdict.blueprints.items():
        flips = comparison.flips
        rows = [f"- regressed {one_line(case.id, 200)}" for case in flips.regressed]
        rows += [f"- fixed {one_line(case.id, 200)}" for case in flips.fixed]
        rows += [f"- retired {one_line(case_id, 200)}" for case_id in comparison.retired]
        rest = [f"- and {len(rows) - LISTED_FLIPS:,} more"] if len(rows) > LISTED_FLIPS else []
        paragraphs.append("\n".join([f"In {name}, {summary_of(flips)}.", *rows[:LISTED_FLIPS], *rest]))
    paragraphs += [
        f"Waived {one_line(each.case, 200)} because {one_line(each.reason)}" for each in verdict.waived
    ]

    all_flips = [comparison.flips for comparison in verdict.blueprints.values()]
    trailers = {
        "Verdict": verdict.outcome,
        "Candidate": verdict.commit,
        "Base": verdict.base,
        "Fixed": sum(len(flips.fixed) for flips in all_flips),
        "Regressed": sum(len(flips.regressed) for flips in all_flips),
    }
    if_any = {
        "Approved": verdict.approved,
        "Mode": verdict.mode != "release" and verdict.mode,
        "Status": verdict.status != "passed" and verdict.status,
        "Rollback": verdict.rollback and verdict.rollback.evidence,
        "Granted-By": verdict.granted_by and one_line(verdict.granted_by),
    }
    trailers |= {name: value for name, value in if_any.items() if value}
    named = [*(("Blueprint", name) for name in verdict.touched), *hashes]
    cleared = [(false_alarms.TRAILER, each) for each in verdict.not_secret]
    return with_trailers(paragraphs, [*trailers.items(), *named, *cleared])


def with_trailers(paragraphs: Sequence[str], trailers: Iterable[tuple[str, object]]) -> str:
    return (
        "\n\n".join([*paragraphs, "\n".join(f"Selfrelease-{name}: {value}" for name, value in trailers)])
        + "\n"
    )


def key_in(message: str) -> tuple[str | None, str | None]:
    """The candidate and the base that a release commit names, which are its record's key."""
    trailers = trailers_of(message)
    candidate, base = (next(iter(trailers.get(name, [])), None) for name in ("Candidate", "Base"))
    return candidate, base


def trailers_of(message: str) -> dict[str, list[str]]:
    """The values of each Selfrelease-* trailer, by the rest of its name."""
    trailers: dict[str, list[str]] = {}
    for line in message.strip().rpartition("\n\n")[2].splitlines():
        name, _, value = line.partition(": ")
        if name.startswith("Selfrelease-"):
            trailers.setdefault(name.removeprefix("Selfrelease-"), []).append(value)
    return trailers
