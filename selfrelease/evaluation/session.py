"""What one command shares among all that it runs: the cache, the budget and the choice of sandbox."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from selfrelease.blueprint import layout
from selfrelease.blueprint.project import Project
from selfrelease.cache import Cache
from selfrelease.decision.verdict import Usage
from selfrelease.evaluation.progress import Progress
from selfrelease.model.budget import Budget
from selfrelease.model.engine import Engine
from selfrelease.model.replay import Replay
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.choice import choose_backend
from selfrelease.sandbox.interpreter import Interpreter

T = TypeVar("T")

JOBS_WITH_A_MODEL = 8


@dataclass(frozen=True)
class Options:
    sandbox: str = "auto"
    model: str | None = None
    jobs: int | None = None
    max_calls: int | None = None
    budget_usd: float | None = None


class Session:
    def __init__(self, project: Project, options: Options, progress: Progress | None = None) -> None:
        self.project, self.options, self.progress = project, options, progress or Progress()
        self.budget = Budget(project.config.prices, options.max_calls, options.budget_usd)
        self.engine = Engine(project.config.engine, self.budget, options.model)
        self.cache = Cache(project.cache_folder)
        self.replay = Replay(self.cache, self.budget)
        self.backend: Backend | None = None
        """Chosen when the first tree is deployed."""
        self._interpreters: dict[str, Interpreter] = {}
        self._lock = threading.Lock()
        self._runs = self._cached_runs = 0
        self._started = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cache.close()

    def interpreter(self, executable: str) -> Interpreter:
        if executable not in self._interpreters:
            self._interpreters[executable] = Interpreter.inspect(executable)
        return self._interpreters[executable]

    def backend_for(self, interpreter: Interpreter) -> Backend:
        self.backend = self.backend or choose_backend(self.options.sandbox, interpreter)
        return self.backend

    @cached_property
    def private_folders(self) -> tuple[Path, ...]:
        """Wherever expected answers lie on disk."""
        repository = self.project.repository
        checkouts = [worktree.path for worktree in repository.worktrees()]
        return (*checkouts, repository.git_dir, self.project.cache_folder, layout.examples_folder())

    def jobs(self, *, calls_models: bool) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return self.options.jobs or (max(cores, JOBS_WITH_A_MODEL) if calls_models else cores)

    def count_run(self, *, cached: bool) -> None:
        with self._lock:
            self._runs += 1
            self._cached_runs += cached

    def usage(self) -> Usage:
        budget = self.budget
        seconds = time.monotonic() - self._started
        return Usage(
            self._runs,
            self._cached_runs,
            budget.calls,
            budget.replayed_calls,
            budget.tokens,
            budget.usd,
            seconds,
        )

    def each(self, title: str, items: Sequence[T], work: Callable[[T], None], jobs: int) -> None:
        """Work through the items in threads. The first error stops them all."""
        waiting = iter(items)
        errors: list[BaseException] = []

        def take_items() -> None:
            try:
                for item in waiting:
                    if errors:
                        return
                    work(item)
                    self.progress.advance()
            except BaseException as error:
                errors.append(error)

        # Daemons, unlike an executor's threads, let Ctrl-C end a command that waits for a provider.
        threads = [threading.Thread(target=take_items, daemon=True) for _ in items[:jobs]]
        self.progress.begin(title, len(items))
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except KeyboardInterrupt as interrupt:
            errors.insert(0, interrupt)
        self.progress.end()
        if errors:
            raise errors[0]
