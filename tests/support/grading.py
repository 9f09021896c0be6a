"""Grades an answer or a trace by assertions that need neither the sandbox nor the critic."""

import json

from selfrelease.blueprint.case_files import read_cases
from selfrelease.core.trial import Trial
from selfrelease.scoring.assertions import grade


def case_with(*assertions, **fields):
    [case] = read_cases("a.json", json.dumps({"input": "", "assert": assertions, **fields}).encode(), {})
    return case


def graded(case, output, trace=(), timeout=30):
    return grade(case, Trial(case.id, output=output, trace=tuple(trace)), None, None, timeout)


def has(text, **more):
    return {"type": "contains", "value": text, **more}
