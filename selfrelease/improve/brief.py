"""All that the synthesizer reads, chosen to fit `context_characters`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from selfrelease.blueprint import layout
from selfrelease.blueprint.settings import BlueprintSpec
from selfrelease.core.scrubber import Scrubber
from selfrelease.core.text import as_json, clip, some_of
from selfrelease.improve.context import Passage, choose_passages
from selfrelease.improve.diagnose import Diagnosis
from selfrelease.improve.edits import Draft
from selfrelease.improve.observe import Observed, TrialRecord
from selfrelease.llm.prompts import Messages, render
from selfrelease.llm.search import as_many_as_fit
from selfrelease.release.memorising import quoted_cases
from selfrelease.runner.harness import Harness
from selfrelease.runner.symptoms import FailedCase

FAILURES_SHOWN, PASSES_SHOWN, LESSONS_SHOWN = 6, 2, 3
MAX_VALUE_CHARACTERS = 300
UNSEEN_CASES_SOUGHT = 50
ROOM_FOR_THE_TASK = 2000
"""For the question that ends the prompt, the names of the files left out, and a retry's reminder."""


@dataclass(frozen=True)
class Brief:
    agent: str
    demands: list[str]
    patterns: list[str]
    failures: list[str]
    passes: list[str]
    lessons: list[str]
    passages: list[Passage]
    left_out: str = ""

    @classmethod
    def of(
        cls, harness: Harness, draft: Draft, observed: Observed, diagnosis: Diagnosis, lessons: Sequence[str]
    ) -> "Brief":
        room = harness.session.engine.settings.context_characters
        by_id = {record.id: record for record in observed.failures}
        rows = [pattern.representatives for pattern in diagnosis.patterns]
        typical = [
            by_id[row[place]] for place in range(max(map(len, rows))) for row in rows if place < len(row)
        ]
        cases = {case.id: case for case, _ in observed.visible}
        demands = (
            harness.scorer.rubric_of(cases[each.id]) or harness.scorer.demand(cases[each.id])
            for each in typical
        )
        patterns = (
            f"{each.symptom}, in {each.prevalence:.0%} of the failures: {as_json(each.trigger)}"
            for each in diagnosis.patterns
        )
        passing = [each for each in observed.records if each.passed][:PASSES_SHOWN]
        brief = cls(
            agent=_how_it_runs(draft, harness.session.scrubber),
            demands=as_many_as_fit(dict.fromkeys(filter(None, demands)), room // 20),
            patterns=as_many_as_fit(patterns, room // 12),
            failures=as_many_as_fit(map(_shown, typical[:FAILURES_SHOWN]), room // 5),
            passes=as_many_as_fit(map(_shown, passing), room // 20),
            lessons=as_many_as_fit(lessons, room // 6),
            passages=[],
        )
        room -= ROOM_FOR_THE_TASK + sum(len(turn["content"]) for turn in brief.prompt("none"))
        files = draft.files()
        central = _central(
            draft, files, [(case, trial) for case, trial in observed.visible if case.id in by_id]
        )
        safe = _without_copies_of_cases(harness, observed, files, central)
        passages = choose_passages(safe, central, " ".join(brief.failures), room)
        hidden = sorted(files.keys() - {passage.path for passage in passages})
        return replace(brief, passages=passages, left_out=clip(some_of(hidden, 8), 400))

    def prompt(self, task: str, **values: object) -> Messages:
        """Every task starts with the same text, which a provider can cache."""
        return render(__package__, "synthesizer", brief=self, task=task, **values)


def _central(draft: Draft, files: Collection[str], failures: Sequence[FailedCase]) -> dict[str, list[str]]:
    """The prompt, the entry, the functions under test, and wherever a failure was raised."""
    central: dict[str, list[str]] = defaultdict(list, {layout.SYSTEM_PROMPT: []})
    module, _, entry = (draft.version.spec.entry or "").partition(":")
    for path in files:
        if f"/{path}".endswith(f"/{module.replace('.', '/')}.py"):
            central[path].append(entry.rpartition(".")[2])
    for case, trial in failures:
        if name := case.function:
            central[f"{layout.FUNCTIONS}/{name}.py"].append(name)
        for frame in trial.failure.frames if trial.failure else ():
            central[frame.partition(":")[0]].append(frame.rpartition(" ")[2])
    return dict(central)


def _without_copies_of_cases(
    harness: Harness, observed: Observed, files: Mapping[str, str], central: Collection[str]
) -> dict[str, str]:
    """A file that quotes sealed or unseen cases would give them away."""
    visible = {case.id for case, _ in observed.visible}
    cases = harness.evals.cases
    unseen = [case for case in cases if case.id not in visible][:UNSEEN_CASES_SOUGHT]
    sealed = harness.evals.cases_in(layout.HOLDOUT)
    suite = [*cases, *sealed]
    quoted = quoted_cases([*unseen, *sealed], suite, "\n".join(files.values()))  # mostly none, in one pass
    return {
        path: text for path, text in files.items() if path in central or not quoted_cases(quoted, suite, text)
    }


def _how_it_runs(draft: Draft, scrubber: Scrubber) -> str:
    # Masked first, as a secret that is cut short is no longer known.
    spec = BlueprintSpec.model_construct(**scrubber.mask(draft.version.spec.model_dump()))
    parameters = (
        f" Its model parameters are {clip(as_json(spec.parameters), 200)}." if spec.parameters else ""
    )
    if spec.entry or spec.command:
        return f"The agent is the code `{clip(spec.entry or ' '.join(spec.command or []), 200)}`.{parameters}"
    if not draft.is_built_in:
        return "The agent is a set of Python functions."
    turns = len(draft.version.example_turns) or "no"
    prompts = f"the system prompt {layout.SYSTEM_PROMPT} and {turns} example turns"
    return f"The agent is a chat model with {prompts}.{parameters}"


def _shown(record: TrialRecord) -> str:
    values = {"input": record.input, "expected": record.expected, "got": record.error or record.output}
    values |= {"last step": record.steps[-1]} if record.steps and not record.passed else {}
    return as_json(
        {name: clip(value, MAX_VALUE_CHARACTERS) for name, value in values.items() if value or name == "got"}
    )
