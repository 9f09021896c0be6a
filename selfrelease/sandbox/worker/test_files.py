"""Collects one pytest file, then serves its tests one at a time from inside pytest's own loop."""

from __future__ import annotations

import os
import sys
from typing import Callable

import pytest

from .answers import CaseFailedError
from .subjects import Handler, failing
from .wire import Message


def load(folder: str, file: str, import_roots: list[str], serve: Callable[[Handler], None]) -> None:
    driver = _Driver(import_roots, serve)
    arguments = [
        os.path.join(folder, file),
        # No configuration or conftest.py from above the tests: those folders are the candidate's.
        *("-c", os.devnull, "--rootdir", folder, "--confcutdir", folder),
        *("-p", "no:cacheprovider", "-p", "no:faulthandler", "--capture=no", "--tb=short", "-qq"),
    ]
    try:
        pytest.main(arguments, plugins=[driver])
        problem: BaseException = ImportError("pytest could not load conftest.py or its plugins")
    except BaseException as error:
        problem = error
    if not driver.served:
        serve(failing(problem))


class _Driver:
    def __init__(self, import_roots: list[str], serve: Callable[[Handler], None]) -> None:
        self._import_roots, self._serve = import_roots, serve
        self._items: dict[str, pytest.Item] = {}
        self._problems: list[pytest.TestReport | pytest.CollectReport] = []
        self._collection_error = ""
        self.served = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        # Only now, so that the blueprint cannot offer plugins of its own through entry points.
        sys.path[:0] = self._import_roots

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._collection_error = _explain(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self._problems.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._items = {item.nodeid: item for item in session.items}
        self.served = True
        self._serve(self._handle)
        return True

    def _handle(self, job: Message) -> object:
        if self._collection_error:
            raise CaseFailedError("load", self._collection_error)
        if "test" not in job:
            return list(self._items)
        item = self._items.get(job["test"])
        if item is None:
            raise CaseFailedError("test", "pytest does not collect this test")
        self._problems.clear()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        if self._problems:
            explanation = _explain(self._problems[0])
            outage = explanation.partition(":")[0].rpartition(".")[2] == "Outage"
            raise CaseFailedError("outage" if outage else "test", explanation)
        return "passed"


def _explain(report: pytest.TestReport | pytest.CollectReport) -> str:
    if report.skipped:
        return "skipped, which counts as a failure"
    lines = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
    return "\n".join(lines[:8]) or report.longreprtext
