"""`propose`, with no request: observe, diagnose, synthesize, and make the branch."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from selfrelease.audit.history import TAXONOMY
from selfrelease.blueprint import layout
from selfrelease.core.errors import InputError, NoCandidateError
from selfrelease.core.text import counted
from selfrelease.decision.policy import Intent, Targets
from selfrelease.improve.attempts import PLAN, EarlierAttempts, PlanNote
from selfrelease.improve.brief import LESSONS_SHOWN, Brief
from selfrelease.improve.diagnose import Diagnosis, diagnose
from selfrelease.improve.edits import Draft
from selfrelease.improve.example_turns import choose_examples
from selfrelease.improve.observe import Observed, observe
from selfrelease.improve.screen import Screen
from selfrelease.improve.synthesize import ADD_EXAMPLES, Plan, Synthesizer
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.release.proposal import keep_transcript, make_candidate, notes_to_commit
from selfrelease.report.text import one_line, percent
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import LiveData, is_in_a_public_log, printable
from selfrelease.runner.session import Session

SCRIPT = "diagnostic.py"


class NothingFailsError(NoCandidateError):
    pass


@dataclass(frozen=True)
class Task:
    blueprint: str | None = None
    scope: Sequence[str] = ()
    attempts: int = 1
    """The rounds that share the alpha for gains."""


def propose_fix(session: Session, task: Task, round_number: int | None = None) -> tuple[str, PlanNote]:
    """Gives the new branch."""
    project, spent_before = session.project, session.usage()
    project.repository.require_identity()
    base, main = project.blueprint_on_main(task.blueprint)
    for role in ("critic", "diagnoser", "synthesizer"):
        session.engine.model(role)
    live, earlier = LiveData(main), EarlierAttempts(project, main.name)
    draft = Draft(main, Screen(session.scrubber, live), task.scope, session.readable.withheld(main))
    if not (draft.files() or draft.takes_examples or draft.takes_parameters):
        session.readable.require(main, map(main.path, replace(draft, withheld=()).files()))
        raise InputError(
            f"{main.name} has no file that may be changed" + (" within --scope" if task.scope else ""),
            "Give paths from the blueprint's folder, such as 'prompts/*'. evals/ is never changed.",
        )
    with Harness(session, main) as harness:
        observed = observe(harness, earlier.history.taxonomy(main.name), live)
        _require_failures(observed)
        session.progress.say(f"Diagnosing: {observed.failing:,} of {counted(observed.cases, 'case')} fail")
        previous_script = (earlier.history.latest_note(main.name, SCRIPT) or b"").decode(errors="replace")
        diagnosis = diagnose(session, observed, previous_script, may_cache=not is_in_a_public_log(main))
        for pattern in diagnosis.patterns:
            trigger = "" if main.settings.is_private else f": {pattern.trigger}"  # a job's log is public
            session.progress.say(f"  {percent(pattern.prevalence)} {pattern.symptom}{trigger}")
        if diagnosis.fell_back:
            why = "" if main.settings.is_private else diagnosis.fell_back
            session.progress.say(f"Plain counts stand in. {why}")
        session.progress.say("Writing a candidate")
        plan, draft = _synthesize(harness, draft, observed, diagnosis, earlier)

    intent = Intent(
        kind="fix",
        summary=plan.summary,
        targets=Targets(symptoms=plan.symptoms),
        scope=list(map(main.inner_path, draft.version.snapshot.changed_from(main.snapshot))),
        attempts=task.attempts,
        round=round_number,
        unseen_share=main.settings.unseen_share,
    )
    note = PlanNote(
        round=round_number,
        digest=draft.version.digest,
        cause=printable(main, plan.cause),
        edits=plan.edits,
        usage=session.usage().since(spent_before),
    )
    notes = {
        SCRIPT: diagnosis.script,
        "diagnostic-output.json": _as_file(diagnosis.output),
        "diagnosis.json": _as_file(
            {"patterns": list(map(asdict, diagnosis.patterns)), "fell_back": diagnosis.fell_back}
        ),
        "critic.jsonl": observed.records_jsonl,
        "transcript.md": session.engine.take_transcript(),
    }
    public_note = note.model_copy(update={"cause": ""}) if main.settings.is_private else note
    notes = notes_to_commit(session, main, notes)
    notes |= {PLAN: public_note.model_dump_json(indent=1) + "\n", TAXONOMY: observed.taxonomy.to_json()}
    return make_candidate(project, base, draft.version, intent, layout.slug_of(plan.summary), notes), note


def _require_failures(observed: Observed) -> None:
    if not observed.failing:
        raise NothingFailsError(f"Nothing fails: main passes all {counted(observed.cases, 'case')}")
    if not observed.failures:
        raise NothingFailsError(
            f"Nothing fails but {counted(observed.failing, 'case')} kept from the proposer",
            "Add more cases like those, or set `unseen_share: 0` in evals/gate.yaml.",
        )


def _synthesize(
    harness: Harness, draft: Draft, observed: Observed, diagnosis: Diagnosis, earlier: EarlierAttempts
) -> tuple[Plan, Draft]:
    engine, discards = harness.session.engine, earlier.discards()
    visible = {case.id for case, _ in observed.visible}
    lessons = [
        earlier.lesson_of(attempt, visible, harness.session.readable) for attempt in discards[:LESSONS_SHOWN]
    ]
    examples = choose_examples(harness, observed, len(discards)) if draft.takes_examples else []
    synthesizer = Synthesizer(
        engine,
        Brief.of(harness, draft, observed, diagnosis, lessons),
        draft,
        symptoms=list(dict.fromkeys(pattern.symptom for pattern in diagnosis.patterns)),
        examples=examples,
        discards=discards,
    )
    try:
        plan, draft = synthesizer.synthesize(earlier.gated_digests() | {draft.version.digest})
    except UnusableReplyError as error:
        transcript = keep_transcript(harness.session, harness.evals.name, engine.take_transcript())
        raise NoCandidateError(
            f"No candidate could be made. {printable(harness.evals, one_line(str(error), 600))}",
            f"The transcript is in {transcript}.",
        ) from None
    if ADD_EXAMPLES in plan.edits:  # we chose them, so we know what they aim at, whatever the plan says
        shown = {case.id for case in examples}
        aims = {*plan.symptoms, *(record.symptom for record in observed.failures if record.id in shown)}
        plan = plan.model_copy(update={"symptoms": [each for each in synthesizer.symptoms if each in aims]})
    return plan, draft


def _as_file(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"
