"""The failures that a user can act on. Each says what happened and how to mend it."""


class SelfreleaseError(Exception):
    exit_code = 4

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(f"{problem.rstrip('.')}. {fix}".strip())


class NoCandidateError(SelfreleaseError):
    """A proposer ran out of attempts, or the tool that a request needs was not released."""

    exit_code = 1


class ToolError(SelfreleaseError):
    """A released tool raised, hung or passed a limit."""

    exit_code = 1


class AgentError(SelfreleaseError):
    """A deployed agent gave no answer: its model refused, said nothing, or never stopped calling tools."""

    exit_code = 1


class InputError(SelfreleaseError):
    """Bad usage, or a file that cannot be read as it stands."""

    exit_code = 2


class OutageError(SelfreleaseError):
    """The provider, the critic or the sandbox failed. This says nothing about the code under test."""

    exit_code = 3


class ServiceError(OutageError):
    """An outage that quotes a service. The quote may hold live data, so it is kept apart from our words."""

    def __init__(self, problem: str, quote: str, fix: str) -> None:
        super().__init__(f"{problem}: {quote}", fix)
        self.problem, self.rest = problem, f"{quote.rstrip('.')}. {fix}"


class BudgetError(OutageError):
    """The next model call would pass `--max-calls` or `--budget-usd`."""
