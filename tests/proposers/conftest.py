import pytest

from tests.support.improving import CASES, MENDED, UNSIGNED, engine, rewriting


@pytest.fixture
def agent(empty, model):
    empty.commit(
        {"blueprint.yaml": "entry: agent:answer", "agent.py": UNSIGNED, "evals/cases/n.jsonl": CASES}
    )
    model.script = engine(rewriting(MENDED))
    return empty
