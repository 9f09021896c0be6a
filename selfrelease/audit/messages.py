"""The messages of release commits and audit records. Whatever a user or a model wrote stays on one line."""

from collections.abc import Iterable, Sequence

from selfrelease.blueprint import false_alarms
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.decision.verdict import Verdict
from selfrelease.git.snapshot import Snapshot
from selfrelease.report.text import ROLLBACK_GROUNDS, one_line, rollback_lines, summary_of

LISTED_FLIPS = 50
MAX_SUMMARY_CHARACTERS = 200


def release_message(verdict: Verdict) -> str:
    versions = ", ".join(tag.replace("/", " ") for tag in verdict.releases)
    return _message(f"Release {versions}".strip(), verdict, [])


def audit_message(verdict: Verdict, contents: Sequence[str]) -> str:
    """Each of `contents` names a blueprint, and its content before and after."""
    return _message(f"{verdict.outcome.capitalize()} {one_line(verdict.branch)}", verdict, contents)


def content_changes(blueprints: list[str], before: Snapshot, after: Snapshot) -> list[str]:
    """Hashes of each blueprint's files before and after, which identify the change after a squash merge."""
    return [
        " ".join([name, *(Blueprint(name, side).content_key for side in (before, after))])
        for name in blueprints
    ]


def _message(title: str, verdict: Verdict, contents: Sequence[str]) -> str:
    paragraphs = [f"{title}: {one_line(verdict.intent.summary, MAX_SUMMARY_CHARACTERS)}"]
    paragraphs += [f"{reason.code}: {one_line(reason.message)}" for reason in verdict.reasons]
    if verdict.mode == "check":
        paragraphs.append("This was only a check: main did not move.")
    if verdict.rollback:
        paragraphs += [
            ROLLBACK_GROUNDS[verdict.rollback.evidence],
            *rollback_lines(verdict.rollback, LISTED_FLIPS),
        ]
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
        **({"Approved": verdict.approved} if verdict.approved else {}),
        **({"Mode": verdict.mode} if verdict.mode != "release" else {}),
    }
    named = [("Blueprint", name) for name in verdict.touched] + [("Content", each) for each in contents]
    cleared = [(false_alarms.TRAILER, each) for each in verdict.not_secret]
    return with_trailers(paragraphs, [*trailers.items(), *named, *cleared])


def with_trailers(paragraphs: Sequence[str], trailers: Iterable[tuple[str, object]]) -> str:
    return (
        "\n\n".join([*paragraphs, "\n".join(f"Selfrelease-{name}: {value}" for name, value in trailers)])
        + "\n"
    )


def trailers_of(message: str) -> dict[str, list[str]]:
    """The values of each Selfrelease-* trailer, by the rest of its name."""
    trailers: dict[str, list[str]] = {}
    for line in message.strip().rpartition("\n\n")[2].splitlines():
        name, _, value = line.partition(": ")
        if name.startswith("Selfrelease-"):
            trailers.setdefault(name.removeprefix("Selfrelease-"), []).append(value)
    return trailers
