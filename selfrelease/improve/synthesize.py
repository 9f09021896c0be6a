"""Step 3: one plan, then one call for each of its edits, gives exactly one candidate."""

import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pydantic import Field, create_model

from selfrelease.blueprint.cases import Case
from selfrelease.core.text import as_json, clip, counted
from selfrelease.git.diffs import patch_between
from selfrelease.improve.attempts import Attempt
from selfrelease.improve.brief import Brief
from selfrelease.improve.edits import PARAMETERS, Draft
from selfrelease.llm.engine import Engine, UnusableReplyError
from selfrelease.llm.parsing import Shape, ShapeT, python_blocks
from selfrelease.llm.prompts import Messages
from selfrelease.report.text import one_line

T = TypeVar("T")

PLAN_ATTEMPTS = 3
MOST_EDITS = 3
DISCARDS_BEFORE_WITHHOLDING = 2
WORTH_PATCHING_LINES = 8
ADD_EXAMPLES, CREATE, SET_PARAMETER = "add examples", "create a file", "set a parameter"


class Plan(Shape):
    cause: str
    edits: list[str]
    symptoms: list[str]
    summary: str


class _Text(Shape):
    text: str


class _Patch(Shape):
    search: str
    replace: str


class _Path(Shape):
    path: str


class _Parameter(Shape):
    name: str = Field(json_schema_extra={"enum": [*PARAMETERS]})
    value: str


@dataclass(frozen=True)
class Option:
    name: str
    help: str = ""


@dataclass(frozen=True)
class Synthesizer:
    engine: Engine
    brief: Brief
    main: Draft
    symptoms: Sequence[str]
    examples: Sequence[Case]
    discards: Sequence[Attempt]

    def synthesize(self, gated: Collection[str]) -> tuple[Plan, Draft]:
        """`gated` holds the digests of the trees that must not come up again."""
        failed = Counter(edit for attempt in self.discards for edit in attempt.plan.edits)
        problem = ""
        for _ in range(PLAN_ATTEMPTS):
            plan = self._plan(_worth_offering(self._options(), failed), problem)
            draft, made = self.main, []
            try:
                for edit in plan.edits:
                    draft = self._edit(draft, edit, plan)
                    made.append(edit)
            except UnusableReplyError as error:  # half of a plan may not stand alone, so plan again
                problem = str(error)
                failed[plan.edits[len(made)]] += DISCARDS_BEFORE_WITHHOLDING
                continue
            if draft.version.digest not in gated:
                return plan.model_copy(update={"summary": self._summary(plan, draft)}), draft
            problem = "The change came out the same as one that was gated before."
            failed.update(plan.edits * DISCARDS_BEFORE_WITHHOLDING)
        raise UnusableReplyError(problem)

    def _summary(self, plan: Plan, draft: Draft) -> str:
        """Where we can say exactly what changed, the history does not rest on the model's account."""
        if not set(plan.edits) <= {ADD_EXAMPLES, SET_PARAMETER}:
            return plan.summary
        before, after = self.main.version.spec.parameters, draft.version.spec.parameters
        changes = [f"add {counted(len(self.examples), 'example turn')}"] if ADD_EXAMPLES in plan.edits else []
        changes += [
            f"set {name} to {as_json(each)}" for name, each in after.items() if before.get(name) != each
        ]
        summary = one_line(" and ".join(changes), 72)
        return summary[0].upper() + summary[1:]

    def _options(self) -> list[Option]:
        options = []
        if self.examples:
            purpose = "The surest cure for answers in the wrong form and for confused categories."
            options.append(
                Option(
                    ADD_EXAMPLES,
                    f"show the model {len(self.examples)} solved cases as earlier turns. {purpose}",
                )
            )
        for passage in self.brief.passages:
            options += [Option(f"rewrite {passage.path}")] if not passage.lines else []
            if passage.lines or passage.text.count("\n") >= WORTH_PATCHING_LINES:
                options.append(Option(f"patch {passage.path}"))
        if any(passage.path.endswith(".py") for passage in self.brief.passages):
            options.append(Option(CREATE, "only together with an edit that makes use of it"))
        if self.main.takes_parameters:
            options.append(Option(SET_PARAMETER, "such as temperature or max_tokens"))
        return list(dict.fromkeys(options))

    def _plan(self, options: Sequence[Option], problem: str) -> Plan:
        names = [option.name for option in options]
        if not names:
            raise UnusableReplyError("No file that may be changed fits engine.context_characters.")
        # The schema narrows what a server generates. What comes back is checked here in any case.
        shape = create_model(
            "Plan",
            __base__=Plan,
            edits=(list[str], _among(names, MOST_EDITS)),
            symptoms=(list[str], _among(self.symptoms, len(self.symptoms))),
        )

        def accept(plan: Plan) -> Plan:
            edits = list(dict.fromkeys(plan.edits))
            if not 0 < len(edits) <= MOST_EDITS or not set(edits) <= set(names) or edits == [CREATE]:
                raise ValueError("`edits` must hold one to three of the possible edits, word for word.")
            symptoms = [each for each in self.symptoms if each in plan.symptoms]
            if not symptoms or not plan.summary.strip(". \n"):
                raise ValueError(f"It needs a summary, and `symptoms` from {', '.join(self.symptoms)}.")
            self.main.screen.check(plan.summary)
            rewritten = {
                edit.replace("rewrite ", "patch ", 1) for edit in edits if edit.startswith("rewrite ")
            }
            return Plan(
                cause=one_line(plan.cause, 400),
                edits=[edit for edit in edits if edit not in rewritten],
                symptoms=symptoms,
                summary=textwrap.shorten(one_line(plan.summary).rstrip("."), 72, placeholder="…"),
            )

        messages = self.brief.prompt(
            "plan", options=options, symptoms=self.symptoms, problem=clip(problem, 300)
        )
        return self._ask(messages, shape, accept)

    def _edit(self, draft: Draft, edit: str, plan: Plan) -> Draft:
        def prompt(
            task: Literal["python", "text", "patch", "path", "parameter"], **values: object
        ) -> Messages:
            return self.brief.prompt(task, plan=plan, done=self._done(draft), **values)

        def set_parameter(reply: _Parameter) -> Draft:
            if reply.name not in PARAMETERS:
                raise ValueError(f"`name` must be one of {', '.join(PARAMETERS)}.")
            return draft.with_parameter(reply.name, reply.value)

        def new_path(reply: _Path) -> str:
            draft.check_new_path(reply.path)
            return reply.path

        if edit == ADD_EXAMPLES:
            return draft.with_examples(self.examples)
        if edit == SET_PARAMETER:
            return self._ask(prompt("parameter", names=PARAMETERS), _Parameter, set_parameter)
        verb, _, path = edit.partition(" ")
        if edit == CREATE:
            path = self._ask(prompt("path"), _Path, new_path)
        if verb == "patch":
            return self._ask(
                prompt("patch", path=path),
                _Patch,
                lambda reply: draft.patched(path, reply.search, reply.replace),
            )
        if not path.endswith(".py"):
            messages = prompt("text", path=path)
            return self._ask(messages, _Text, lambda reply: draft.rewritten(path, reply.text))
        return self.engine.ask(
            "synthesizer",
            prompt("python", path=path),
            lambda reply: draft.rewritten(path, max(python_blocks(reply), key=len)),
        )

    def _done(self, draft: Draft) -> str:
        """So that a later edit can fit in with an earlier one."""
        code = [
            side.version.snapshot.where(lambda path: not path.endswith(".jsonl"))
            for side in (self.main, draft)
        ]
        lines = patch_between(*code, context=0).splitlines()
        return clip("\n".join(line for line in lines if line.startswith("+")), 800)

    def _ask(self, messages: Messages, shape: type[ShapeT], accept: Callable[[ShapeT], T]) -> T:
        return self.engine.ask_for("synthesizer", messages, shape, accept)


def _worth_offering(options: list[Option], failed: Counter[str]) -> list[Option]:
    """A prompt can be mended in several ways, so one that keeps failing gives way. Code has no other way."""
    fresh = [option for option in options if failed[option.name] < DISCARDS_BEFORE_WITHHOLDING]
    has_other_ways = any(option.name == ADD_EXAMPLES for option in options)
    return fresh if has_other_ways and any(option.name != CREATE for option in fresh) else options


def _among(names: Sequence[str], most: int) -> Any:
    items: dict[str, Any] = {"type": "string", "enum": list(names)}
    return Field(json_schema_extra={"items": items, "minItems": 1, "maxItems": most})
