"""The installs that one side of a blueprint needs."""

from collections.abc import Sequence

from selfrelease.blueprint.dependency_files import check_declared, files_read_for, tool_for
from selfrelease.core.errors import InputError
from selfrelease.environments.install import Install, UnresolvableError
from selfrelease.environments.node import plan_npm
from selfrelease.environments.python import plan_lock, plan_requirements
from selfrelease.git.resolved import resolved_contents
from selfrelease.git.snapshot import Contents, Snapshot


def installs_for(
    declared: Sequence[str], tree: Snapshot, commands: Sequence[str], *, with_tests: bool
) -> tuple[Install, ...]:
    """`tree` is what that side may see, so no install can read a case."""

    def inputs_of(*files: str) -> Contents:
        paths = {path for file in files for path in files_read_for(file, tree)}
        return resolved_contents(tree.where(paths.__contains__))

    try:
        check_declared(declared, tree)
        locks, requirements, of_node = (
            [path for path in declared if tool_for(path) == tool] for tool in ("uv", "pip", "npm")
        )
        return (
            *(plan_lock(lock, inputs_of(lock), tree, with_tests=with_tests) for lock in locks),
            *([plan_requirements(requirements, inputs_of(*requirements), tree)] if requirements else []),
            *(plan_npm(lock, inputs_of(lock), tree, commands, with_tests=with_tests) for lock in of_node),
        )
    except InputError as error:
        raise UnresolvableError(str(error)) from None
    except (LookupError, TypeError, AttributeError) as error:
        raise UnresolvableError(f"{', '.join(declared)} is not as its tool writes it ({error!r})") from None
