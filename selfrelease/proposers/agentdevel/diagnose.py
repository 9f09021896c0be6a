"""Step 2: a model writes a script over the records, and the script's output is the diagnosis."""

import contextlib
import inspect
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.keys import key_of
from selfrelease.core.text import as_json, clip
from selfrelease.git.snapshot import Snapshot
from selfrelease.llm.engine import RefusedError, UnusableReplyError
from selfrelease.llm.parsing import module_from
from selfrelease.llm.prompts import render
from selfrelease.llm.search import as_many_as_fit
from selfrelease.proposers.actions import run_script
from selfrelease.proposers.agentdevel import plain_counts
from selfrelease.proposers.agentdevel.observe import Observed
from selfrelease.proposers.loop import run_loop
from selfrelease.proposers.turns import Finish
from selfrelease.runner.live_data import is_in_a_public_log
from selfrelease.runner.session import Session

SAMPLE_RECORDS = 12
DOMINANT_SYMPTOMS = 10
REPRESENTATIVES = 3
MAX_TRIGGER_CHARACTERS = 1000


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


def diagnose(session: Session, main: Blueprint, observed: Observed, previous_script: str) -> Diagnosis:
    engine, room = session.engine, session.engine.settings.context_characters // 4
    if not engine.has_model("diagnoser"):
        return _by_plain_counts(observed, "No model is set.")
    typical = observed.one_of_each_first[:SAMPLE_RECORDS]
    samples = (clip(as_json(each.as_json()), room // 2) for each in typical)
    values = {
        "reference": previous_script if 0 < len(previous_script) < room else _plain_script(),
        "counts": dict(Counter(record.symptom for record in observed.failures).most_common(20)),
        "samples": as_many_as_fit(samples, room),
    }

    def accept(reply: str) -> Diagnosis:
        script = module_from(reply, "diagnose")
        records = [each.as_json() for each in observed.records]
        no_files = Snapshot(session.project.repository, {})
        trial = run_script(session, main, no_files, script, "diagnose", records)
        if trial.failure:
            raise ValueError(" at ".join([trial.failure.message, *trial.failure.frames[-1:]]))
        return Diagnosis(_patterns(trial.output, observed), script, trial.output)

    # A hold after this step must not ask for the script again.
    key = key_of("diagnoser", engine.model("diagnoser"), values)
    with contextlib.suppress(ValueError):
        return accept((session.cache.get(key) or b"").decode())
    opening = render(__package__, "diagnoser", **values)
    try:
        diagnosis = run_loop(engine, "diagnoser", opening, {}, Finish(accept))
    except (UnusableReplyError, RefusedError) as error:
        return _by_plain_counts(observed, clip(str(error), MAX_TRIGGER_CHARACTERS))
    # The script may quote the records.
    if not is_in_a_public_log(main) and engine.mask(diagnosis.script) == diagnosis.script:
        session.cache.put(key, diagnosis.script.encode())
    return diagnosis


def _by_plain_counts(observed: Observed, why: str) -> Diagnosis:
    output = plain_counts.diagnose([record.as_json() for record in observed.records])
    return Diagnosis(_patterns(output, observed), _plain_script(), output, fell_back=why)


def _plain_script() -> str:
    return f"from typing import Any\n\n\n{inspect.getsource(plain_counts.diagnose)}"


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
