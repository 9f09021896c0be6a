"""Step 2: a model writes a script over the records, and the script's output is the diagnosis."""

import inspect
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import OutageError
from selfrelease.core.keys import key_of
from selfrelease.core.text import as_json, clip
from selfrelease.git.snapshot import Snapshot
from selfrelease.improve import plain_counts
from selfrelease.improve.context import one_of_each_first
from selfrelease.improve.observe import Observed
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.llm.parsing import parse_python, python_blocks
from selfrelease.llm.prompts import render
from selfrelease.llm.search import as_many_as_fit
from selfrelease.runner.harness import Harness
from selfrelease.runner.session import Session

SCRIPT_ATTEMPTS = 3
SAMPLE_RECORDS = 3
DOMINANT_SYMPTOMS = 5
REPRESENTATIVES = 3
MAX_TRIGGER_CHARACTERS = 300
MAX_ERROR_CHARACTERS = 400

# A tree's files are git objects, and the script may quote live data. So it travels as an argument.
_LOADER = """
def _load_and_run(script, records):
    exec(compile(script, __file__, "exec"), globals())
    return diagnose(records)
"""


@dataclass(frozen=True)
class Pattern:
    symptom: str
    trigger: str
    prevalence: float
    """Its share of the labelled failures, counted from the records and not taken on the script's word."""
    representatives: list[str]


@dataclass(frozen=True)
class Diagnosis:
    patterns: list[Pattern]
    script: str
    output: Any
    fell_back: str | None = None
    """Why plain counts by label stand in for a model's script."""


class _Group(BaseModel):
    symptom: str
    trigger: str
    cases: list[str]


def diagnose(
    session: Session, observed: Observed, previous_script: str | None, *, may_cache: bool
) -> Diagnosis:
    """The script may quote the records, so `may_cache` is false where the cache must not hold those."""
    room = session.engine.settings.context_characters
    reference = previous_script if previous_script and len(previous_script) < room // 4 else _plain_script()
    counts = dict(Counter(record.symptom for record in observed.failures).most_common(20))
    samples = [as_json(each.as_json()) for each in one_of_each_first(observed.failures)]
    values = {
        "reference": reference,
        "counts": counts,
        "samples": as_many_as_fit(samples[:SAMPLE_RECORDS], room // 4),
    }

    # A hold after this step must not ask for the script again.
    key = key_of("diagnoser", session.engine.model("diagnoser"), values)
    script, problem = (session.cache.get(key) or b"").decode(), ""
    for _ in range(SCRIPT_ATTEMPTS):
        try:
            if problem or not script:
                failed = clip(script, room // 4) if problem else None
                messages = render(__package__, "diagnoser", **values, failed=failed, problem=problem)
                script = session.engine.ask("diagnoser", messages, _script_in)
            output = _run(session, script, observed)
            patterns = _patterns(output, observed)
        except UnusableReplyError as error:
            return by_plain_counts(observed, str(error))
        except ValueError as error:
            problem = clip(str(error), MAX_ERROR_CHARACTERS)
        else:
            if may_cache and session.scrubber.mask(script) == script:
                session.cache.put(key, script.encode())
            return Diagnosis(patterns, script, output)
    return by_plain_counts(observed, f"The script failed {SCRIPT_ATTEMPTS} times. The last time: {problem}")


def by_plain_counts(observed: Observed, why: str) -> Diagnosis:
    output = plain_counts.diagnose([record.as_json() for record in observed.records])
    return Diagnosis(_patterns(output, observed), _plain_script(), output, fell_back=why)


def _plain_script() -> str:
    return f"from typing import Any\n\n\n{inspect.getsource(plain_counts.diagnose)}"


def _script_in(reply: str) -> str:
    blocks = [block for block in python_blocks(reply) if "def diagnose(" in block]
    if not blocks:
        raise ValueError("It has no Python block that defines `diagnose(records)`.")
    parse_python(blocks[-1])
    return blocks[-1].strip() + "\n"


def _run(session: Session, script: str, observed: Observed) -> Any:
    """In a tree of its own: no blueprint, no network, no passed variable and no model."""
    empty = Blueprint("diagnosis", Snapshot(session.project.repository, {}))
    tree = empty.with_files({"diagnostic.py": _LOADER, layout.GATE_SETTINGS: "max_calls_per_case: 0\n"})
    subject = {"kind": "callable", "module": "diagnostic", "name": "_load_and_run"}
    job = {"args": [script, [each.as_json() for each in observed.records]]}
    with Harness(session, tree) as harness:
        trial = harness.runner(tree).call(subject, ("diagnosis", job))
    if trial.fault:
        raise session.engine.halt or OutageError(str(trial.fault))
    if trial.failure:
        raise ValueError(" at ".join([trial.failure.message, *trial.failure.frames[-1:]]))
    return trial.output


def _patterns(output: Any, observed: Observed) -> list[Pattern]:
    try:
        groups = TypeAdapter(list[_Group]).validate_python(output)
    except ValidationError:
        raise ValueError(
            'It must return a list of {"symptom": str, "trigger": str, "cases": [ids]}, '
            f"but returned {json.dumps(output)[:200]}"
        ) from None
    labels = {record.id: record.symptom for record in observed.failures}
    patterns = []
    for group in groups:
        cases = [case for case in dict.fromkeys(group.cases) if labels.get(case) == group.symptom]
        if cases:
            trigger = clip(group.trigger, MAX_TRIGGER_CHARACTERS)
            patterns.append(
                Pattern(group.symptom, trigger, round(len(cases) / len(labels), 3), cases[:REPRESENTATIVES])
            )
    if not patterns:
        raise ValueError("No group it returned holds the id of a failed record with that group's symptom.")
    return sorted(patterns, key=lambda pattern: -pattern.prevalence)[:DOMINANT_SYMPTOMS]
