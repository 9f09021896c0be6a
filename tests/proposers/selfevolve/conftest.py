import pytest

from tests.support.roles import by_role
from tests.support.vowels import SCRIPTS


@pytest.fixture
def propose(kb, model):
    def run(*flags, example="count_vowels('Area') == 3", **scripts):
        model.script = by_role(**{**SCRIPTS, **scripts})
        return kb.cli("propose", "Count the vowels in a text", "--example", example, *flags)

    return run
