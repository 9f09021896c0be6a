import pytest

from tests.benchmarks.function_tasks import own_tasks, reference

pytestmark = pytest.mark.long


@pytest.mark.parametrize("task", list(own_tasks()), ids=lambda task: task.name)
def test_the_reference_solution_passes_the_hidden_tests(tmp_path, task):
    kb = task.start(tmp_path / "kb")
    kb.write(reference(task.name))
    assert task.is_solved_in(kb)


def test_a_wrong_solution_does_not(tmp_path):
    task = next(own_tasks())
    kb = task.start(tmp_path / "kb")
    kb.write({f"functions/{task.name}.py": f"def {task.name}(*arguments):\n    return 0\n"})
    assert not task.is_solved_in(kb)
