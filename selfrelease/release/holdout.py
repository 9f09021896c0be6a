"""`holdout`: scores main on the sealed set, once, and records that the set was looked at."""

import json
from collections import defaultdict
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from selfrelease.audit.history import History
from selfrelease.audit.messages import with_trailers
from selfrelease.audit.trail import append
from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project
from selfrelease.blueprint.splits import in_both
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.text import counted
from selfrelease.decision.statistics import paired_interval
from selfrelease.git.objects import store_files
from selfrelease.git.refs import in_turn, update_refs
from selfrelease.git.repository import Repository
from selfrelease.runner.harness import Harness
from selfrelease.runner.session import Session

HOLDOUT = "holdout.json"


class HoldoutScore(BaseModel):
    """It holds no input and no output, so that reading the audit trail unseals nothing."""

    format: int = 1
    blueprint: str
    release: str
    commit: str
    model: str | None
    key: str
    """Of everything that could change the score."""
    results: dict[str, float]
    """The share of each case's trials that passed."""

    @property
    def passed(self) -> float:
        return sum(self.results.values())


@dataclass(frozen=True)
class Change:
    """Against an earlier score, on the cases that both have."""

    cases: int
    wins: int
    losses: int

    @classmethod
    def between(cls, earlier: HoldoutScore, later: HoldoutScore) -> "Change":
        shared = earlier.results.keys() & later.results.keys()
        gains = [(later.results[case] > 0.5) - (earlier.results[case] > 0.5) for case in shared]
        return cls(len(shared), gains.count(1), gains.count(-1))

    @property
    def interval(self) -> tuple[float, float]:
        return paired_interval(self.wins, self.losses, self.cases)


@dataclass(frozen=True)
class HoldoutRun:
    score: HoldoutScore
    previous: HoldoutScore | None
    looks: int
    is_new: bool
    overlap: int
    """The sealed cases that are development cases too, and so are not scored."""


def run_holdout(session: Session, commit: str, main: Blueprint) -> HoldoutRun:
    repository = session.project.repository
    sealed = main.cases_in(layout.HOLDOUT)
    if not sealed:
        raise InputError(
            f"{main.name} has no sealed cases", f"Commit some under {main.path(layout.HOLDOUT)}/."
        )
    known = {case.id for case in in_both(main.cases, sealed)}
    sealed, overlap = [case for case in sealed if case.id not in known], len(known)
    if not sealed:
        raise InputError(
            f"Every sealed case of {main.name} is a development case too",
            "Remove each from one of the two sets.",
        )
    model = main.spec.model or session.engine.default_model
    graded_by = (
        main.files(layout.HOLDOUT) | main.files(layout.SCORERS) | main.outside_case_files | main.runtime
    )
    scoring = main.settings.model_dump(include={"scorer", "rubric", "columns"})
    key = key_of(graded_by.digest(), scoring, model, *sorted(known))
    scores = recorded_scores(session.project, main.name)
    for position, score in enumerate(scores):
        if score.key == key:
            return HoldoutRun(score, scores[position - 1] if position else None, len(scores), False, overlap)

    repository.require_identity()
    passes = defaultdict(list)
    with Harness(session, main) as harness:
        trials = harness.run_suite(harness.runner(main), sealed)
        harness.require_scored(trials)
    for trial in trials:
        passes[trial.case].append(bool(trial.passed))
    score = HoldoutScore(
        blueprint=main.name,
        release=release_name(repository, main.name, commit),
        commit=commit,
        model=model,
        key=key,
        results={case_id: sum(each) / len(each) for case_id, each in passes.items()},
    )
    _record(session.project, score)
    return HoldoutRun(score, scores[-1] if scores else None, len(scores) + 1, True, overlap)


def recorded_scores(project: Project, blueprint: str) -> list[HoldoutScore]:
    """Oldest first."""
    scores = []
    for each in reversed(History(project).about(blueprint)):
        if each.trailer("Holdout"):
            try:
                scores.append(HoldoutScore.model_validate_json(each.read(HOLDOUT) or b""))
            except ValidationError:
                raise InputError(f"The audit record {each.commit[:10]} holds no whole score") from None
    return scores


def release_name(repository: Repository, blueprint: str, commit: str) -> str:
    described = repository.optional_text("describe", "--tags", "--match", f"{blueprint}/v[0-9]*", commit)
    return described or commit[:10]


def _record(project: Project, score: HoldoutScore) -> None:
    repository = project.repository
    files = store_files(repository, {HOLDOUT: json.dumps(score.model_dump(), indent=1).encode() + b"\n"})
    passed, total = f"{round(score.passed, 1):g}", len(score.results)
    message = with_trailers(
        [f"Holdout {score.blueprint} at {score.release}: {passed} of {counted(total, 'case')} pass"],
        [("Holdout", f"{passed}/{total}"), ("Base", score.commit), ("Blueprint", score.blueprint)],
    )
    in_turn(lambda: update_refs(repository, [append(project, files, message, [])], "selfrelease: holdout"))
