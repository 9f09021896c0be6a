"""Step 3: the synthesizer works on the blueprint in the tool loop, and gives exactly one candidate."""

import contextlib
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from selfrelease.blueprint import layout
from selfrelease.core.text import as_json, counted
from selfrelease.core.trial import Sample
from selfrelease.decision.policy import Targets
from selfrelease.llm.parsing import Shape
from selfrelease.llm.prompts import render
from selfrelease.proposers.actions import EDITING, READING, Actions
from selfrelease.proposers.agentdevel.brief import is_built_in
from selfrelease.proposers.agentdevel.example_turns import choose_examples
from selfrelease.proposers.agentdevel.observe import Observed, require_scored
from selfrelease.proposers.agentdevel.traces import steps_of
from selfrelease.proposers.loop import run_loop
from selfrelease.proposers.protocol import Evidence, Proposal
from selfrelease.proposers.turns import Finish, Tool
from selfrelease.proposers.workspace import Workspace
from selfrelease.report.text import one_line
from selfrelease.runner.harness import Harness

BRIEF = "(brief)"
"""The name under which the tools give all of the brief."""
MOST_CASES_TRIED = 10
TOOL_STEPS = ("tool call", "tool result")
DRAFT = Sample("draft")


class _Account(Shape):
    cause: str
    symptoms: list[str]
    summary: str


@dataclass(frozen=True)
class Synthesizer:
    observed: Observed
    symptoms: Sequence[str]
    discards: int
    """Since the last release."""

    def propose(self, evidence: Evidence) -> Proposal:
        workspace, engine = evidence.workspace, evidence.workspace.session.engine
        brief, room = engine.mask(evidence.brief), engine.settings.context_characters // 3
        actions = Actions(workspace, documents={BRIEF: brief})
        shown = _start_of(brief, room)
        values = {"files": actions.describe(shown, room), "brief": shown, "scope": workspace.scope}
        opening = render(__package__, "synthesizer", **values, symptoms=self.symptoms)
        with Harness(workspace.session, workspace.main) as harness:
            tools = self._adding_examples(harness, workspace, actions)
            tools |= actions.tools(*EDITING, *READING, "run") | self._trying_cases(harness, workspace)
            finish = Finish.of(_Account, lambda account: self._proposal(evidence, account))
            return run_loop(engine, "synthesizer", opening, tools, finish)

    def _adding_examples(self, harness: Harness, workspace: Workspace, actions: Actions) -> dict[str, Tool]:
        main = workspace.main
        reads_them = is_built_in(main) or main.has(layout.EXAMPLE_TURNS)
        if not reads_them or workspace.refusal(main.path(layout.EXAMPLE_TURNS)):
            return {}
        cases = choose_examples(harness, self.observed, self.discards)
        rows = [as_json({"input": each.fields["input"], "output": each.expected}) for each in cases]
        standing = actions.texts().get(layout.EXAMPLE_TURNS, "").rstrip()

        def add_examples() -> str:
            """Show the agent a balanced choice of solved cases as earlier turns. The surest cure for answers
            in the wrong form and for confused categories."""
            actions.write(layout.EXAMPLE_TURNS, "\n".join(filter(None, [standing, *rows])) + "\n")
            return f"Added {counted(len(rows), 'example turn')} to {layout.EXAMPLE_TURNS}."

        return {"add_examples": Tool.of(add_examples)} if cases else {}

    def _trying_cases(self, harness: Harness, workspace: Workspace) -> dict[str, Tool]:
        # A pytest case would bring all of evals/tests/, unseen tests too, within reach of the edited code.
        known = {case.id: case for case, _ in self.observed.visible if not case.test_file}

        def try_cases(ids: list[str]) -> str:
            """Run the agent with your edits on some of the cases above, and see how each ends."""
            if not 0 < len(ids) <= MOST_CASES_TRIED or not known.keys() >= set(ids):
                raise ValueError(f"Give up to {MOST_CASES_TRIED} ids of cases, other than pytest's tests.")
            with contextlib.closing(harness.runner(workspace.testable())) as runner:
                trials = harness.trials(runner, [known[each] for each in ids], DRAFT)
            require_scored(harness, trials)
            lines = []
            for trial in trials:
                workspace.screen.live.add_trial(trial)
                lines.append(f"{'PASS' if trial.passed else 'FAIL'} {trial.case}: {trial.describe()}")
                used = (each for each in steps_of(trial.trace) if each.startswith(TOOL_STEPS))
                lines += [] if trial.passed else [f"    {step}" for step in used]
            return "\n".join(lines)

        return {"try_cases": Tool.of(try_cases)} if known else {}

    def _proposal(self, evidence: Evidence, account: _Account) -> Proposal:
        workspace, main = evidence.workspace, evidence.workspace.main
        version, summary = workspace.finished(), one_line(account.summary).rstrip(". ")
        symptoms = [each for each in self.symptoms if each in account.symptoms]
        added = len(version.example_turns) - len(main.example_turns)
        if added > 0 and workspace.changed == [main.path(layout.EXAMPLE_TURNS)]:
            # They were chosen from every symptom, so the history need not rest on the model's account.
            summary, symptoms = f"Add {counted(added, 'example turn')}", list(self.symptoms)
        if not summary or (self.symptoms and not symptoms):
            raise ValueError(f"It needs a summary, and `symptoms` out of {as_json(self.symptoms)}.")
        workspace.screen.check(summary)
        subject, targets = textwrap.shorten(summary, 72, placeholder="…"), Targets(symptoms=symptoms)
        intent = evidence.intent.model_copy(update={"summary": subject, "targets": targets})
        return Proposal(version, intent, one_line(account.cause, 400))


def _start_of(brief: str, room: int) -> str:
    """As many whole runs as fit, and where the rest is to be read."""
    if len(brief) <= room:
        return brief
    start = brief[:room].rpartition("\n## ")[0] or brief[:room].rpartition("\n")[0]
    return f"{start}\nThis goes on in the file {BRIEF}, at line {len(start.splitlines()) + 1}."
