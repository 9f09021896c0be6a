"""`propose`, with no request: observe, diagnose, have a proposer write a change, and make the branch."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from selfrelease.audit.history import TAXONOMY
from selfrelease.blueprint import layout
from selfrelease.core.errors import InputError, NoCandidateError
from selfrelease.core.text import counted
from selfrelease.decision.policy import Intent
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.proposers.agentdevel.attempts import PLAN, EarlierAttempts, PlanNote
from selfrelease.proposers.agentdevel.brief import is_built_in, write_brief
from selfrelease.proposers.agentdevel.diagnose import Diagnosis, diagnose
from selfrelease.proposers.agentdevel.observe import Observed, observe
from selfrelease.proposers.agentdevel.synthesize import Synthesizer
from selfrelease.proposers.command import Command
from selfrelease.proposers.protocol import Evidence, Proposal, Proposer, submit
from selfrelease.proposers.workspace import Workspace
from selfrelease.release.proposal import keep_transcript
from selfrelease.report.text import one_line, percent
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import printable
from selfrelease.runner.session import Session
from selfrelease.runner.suite import Suite
from selfrelease.scoring.taxonomy import UNLABELLED

SCRIPT = "diagnostic.py"
LESSONS_SHOWN = 5


class NothingFailsError(NoCandidateError):
    pass


@dataclass(frozen=True)
class Task:
    blueprint: str | None = None
    scope: Sequence[str] = ()
    attempts: int = 1
    """The rounds that share the alpha for gains."""
    command: Command | None = None
    """Writes the change in the synthesizer's place."""


def propose_fix(session: Session, task: Task, round_number: int | None = None) -> tuple[str, PlanNote]:
    """Gives the new branch."""
    project, spent_before = session.project, session.usage()
    project.repository.require_identity()
    base, main = project.blueprint_on_main(task.blueprint)
    for role in () if task.command else ("critic", "diagnoser", "synthesizer"):
        session.engine.model(role)
    earlier = EarlierAttempts(project, main.name)
    with Harness(session, main) as harness:  # closed before a command runs, as its folders hold cases
        runner = harness.runner(main)
        cases = Suite.of(main, [runner]).cases
        workspace = Workspace(session, base, main, cases, task.scope)
        _require_something_to_change(workspace)
        observed = observe(harness, runner, cases, workspace, earlier.history.taxonomy(main.name))
    _require_failures(observed)
    diagnosis = _diagnose(workspace, observed, earlier)

    discards, workspace.gated = earlier.discards(), earlier.gated_digests()
    lessons = [earlier.lesson_of(attempt, workspace) for attempt in discards[:LESSONS_SHOWN]]
    symptoms = list(dict.fromkeys(each.symptom for each in diagnosis.patterns if each.symptom != UNLABELLED))
    summary = f"Mend {symptoms[0].replace('_', ' ')}" if symptoms else "Mend failing cases"
    evidence = Evidence(
        workspace, write_brief(main, observed, diagnosis, lessons), Intent(kind="fix", summary=summary)
    )
    proposal = _ask(task.command or Synthesizer(observed, symptoms, len(discards)), evidence)

    # What makes a gain harder to claim is not the proposer's to say.
    terms = {"attempts": task.attempts, "round": round_number, "unseen_share": main.settings.unseen_share}
    intent = proposal.intent.model_copy(update=terms | ({"kind": "fix"} if round_number else {}))
    plan = PlanNote(
        round=round_number,
        digest=proposal.version.digest,
        cause=printable(main, proposal.cause),
        edits=list(map(main.inner_path, workspace.changed)),
        usage=session.usage().since(spent_before),
    )
    notes = {
        SCRIPT: diagnosis.script,
        "diagnostic-output.json": _as_file(diagnosis.output),
        "diagnosis.json": _as_file(
            {"patterns": list(map(asdict, diagnosis.patterns)), "fell_back": diagnosis.fell_back}
        ),
        "critic.jsonl": observed.findings_jsonl,
    }
    public_plan = plan.model_copy(update={"cause": ""}) if main.is_private else plan
    public = {PLAN: public_plan.model_dump_json(indent=1) + "\n", TAXONOMY: observed.taxonomy.to_json()}
    return submit(
        workspace, replace(proposal, intent=intent, notes=notes), layout.slug_of(intent.summary), public
    ), plan


def _require_something_to_change(workspace: Workspace) -> None:
    main = workspace.main
    paths = [
        *workspace.files,
        *map(main.path, [layout.SYSTEM_PROMPT, layout.EXAMPLE_TURNS] * is_built_in(main)),
    ]
    # Where the agent is code, its settings alone mend nothing.
    paths = [path for path in paths if is_built_in(main) or path != main.path(layout.SPEC)]
    if all(map(workspace.refusal, paths)):
        workspace.session.readable.require(main, filter(workspace.is_in_scope, main.snapshot.entries))
        raise InputError(
            f"{main.name} has no file that may be changed" + (" within --scope" if workspace.scope else ""),
            "Give paths from the blueprint's folder, such as 'prompts/*'. evals/ is never changed.",
        )


def _require_failures(observed: Observed) -> None:
    if not observed.failing:
        raise NothingFailsError(f"Nothing fails: main passes all {counted(observed.cases, 'case')}")
    if not observed.failures:
        raise NothingFailsError(
            f"Nothing fails but {counted(observed.failing, 'case')} kept from the proposer",
            "Add more cases like those, or set `unseen_share: 0` in evals/gate.yaml.",
        )


def _diagnose(workspace: Workspace, observed: Observed, earlier: EarlierAttempts) -> Diagnosis:
    main, say = workspace.main, workspace.session.progress.say
    say(f"Diagnosing: {observed.failing:,} of {counted(observed.cases, 'case')} fail")
    previous_script = (earlier.history.latest_note(main.name, SCRIPT) or b"").decode(errors="replace")
    diagnosis = diagnose(workspace.session, main, observed, previous_script)
    for pattern in diagnosis.patterns:
        trigger = f": {pattern.trigger}" if pattern.trigger and not main.is_private else ""
        say(f"  {percent(pattern.prevalence)} {pattern.symptom}{trigger}")
    if diagnosis.fell_back:  # a job's log is public
        say(f"Plain counts stand in. {'' if main.is_private else diagnosis.fell_back}")
    return diagnosis


def _ask(proposer: Proposer, evidence: Evidence) -> Proposal:
    session, main = evidence.workspace.session, evidence.workspace.main
    session.progress.say("Writing a candidate")
    try:
        return proposer.propose(evidence)
    except UnusableReplyError as error:
        transcript = keep_transcript(session, main.name, session.engine.take_transcript())
        raise NoCandidateError(
            f"No candidate could be made. {printable(main, one_line(str(error), 600))}",
            f"The transcript is in {transcript}.",
        ) from None


def _as_file(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"
