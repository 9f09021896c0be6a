import pytest

from tests.support.tools import HALF, descriptor


@pytest.fixture
def toolbox(kb):
    """half() fails on text. double() has no descriptor, so it is no tool."""
    kb.commit(
        {
            "functions/half.py": HALF,
            "tools/half.json": descriptor("half", "Halves a number.", n={"type": ["number", "string"]}),
            "evals/cases/half.jsonl": [{"function": "half", "args": [8], "expected": 4}],
        }
    )
    return kb
