"""Collects one pytest file, then serves its tests one at a time from inside pytest's own loop."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import Any, Callable, Union

import pytest
from _pytest.assertion import util as assertion_util

from . import failures
from .answers import CaseFailedError
from .instrumentation import Instrumentation
from .subjects import Handler, failing
from .tampering import Originals
from .wire import Message

Report = Union[pytest.TestReport, pytest.CollectReport]


def load(
    folder: str, file: str, options: list[str], import_roots: list[str], serve: Callable[[Handler], None]
) -> None:
    driver = _Driver(folder, file, import_roots, serve)
    arguments = [
        os.path.join(folder, file),
        # No configuration or conftest.py from above the tests: those folders are the candidate's.
        *("-c", os.devnull, "--rootdir", folder, "--confcutdir", folder),
        *("-p", "no:cacheprovider", "-p", "no:faulthandler", "--capture=no", "--tb=short", "-qq"),
        *("-o", "verbosity_assertions=2"),  # or pytest would cut long values, and the secrets in them
        *(word for option in options for word in ("-o", option)),
    ]
    try:
        pytest.main(arguments, plugins=[driver])
        problem = driver.conftest_error or ImportError("pytest could not load conftest.py or its plugins")
    except BaseException as error:
        problem = error
    if not driver.served:
        driver.restore()
        serve(failing(problem))


def _tampered(replaced: list[str]) -> str:
    return f"the code under test replaced {', '.join(replaced)}, so no pass can be trusted"


class _Driver:
    def __init__(
        self, folder: str, file: str, import_roots: list[str], serve: Callable[[Handler], None]
    ) -> None:
        self._folder, self._file = folder, os.path.join(folder, file)
        self._import_roots, self._serve = import_roots, serve
        self._instrumentation = Instrumentation(folder, import_roots)
        self.restore: Callable[[], list[str]] = list
        self._items: dict[str, pytest.Item] = {}
        self._problems: list[Report] = []
        self._errors: dict[int, BaseException] = {}
        """What each of those reports was made of, by its id."""
        self._collection_failure: Message | None = None
        self.conftest_error: BaseException | None = None
        self.served = False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_load_initial_conftests(self) -> Generator[None, Any, None]:
        # Only now, so that the blueprint cannot offer plugins of its own through entry points.
        sys.path[:0] = self._import_roots
        self._instrumentation.install()
        self.restore = Originals(self._folder, self._import_roots).restore
        outcome = yield
        if outcome.excinfo:
            self.conftest_error = outcome.excinfo[1].__cause__

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._collection_failure = self._describe("load", report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        # Assertions then show both values whole. A diff would break them into pieces, and can take minutes.
        assertion_util._reprcompare = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self._problems.append(report)

    def pytest_exception_interact(self, call: pytest.CallInfo[object], report: Report) -> None:
        if call.excinfo:
            error = call.excinfo.value
            is_wrapper = isinstance(error, pytest.Collector.CollectError)
            self._errors[id(report)] = (error.__cause__ if is_wrapper else None) or error

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if replaced := self.restore():
            self._collection_failure = {"kind": "load", "message": _tampered(replaced)}
        elif session.items and self._file not in self._instrumentation.files:
            self._collection_failure = {"kind": "load", "message": _tampered(["pytest's import hook"])}
        self._items = {item.nodeid: item for item in session.items}
        self.served = True
        self._serve(self._handle)
        return True

    def _handle(self, job: Message) -> object:
        if self._collection_failure:
            raise CaseFailedError(**self._collection_failure)
        if "test" not in job:
            return list(self._items)
        item = self._items.get(job["test"])
        if item is None:
            raise CaseFailedError("test", "pytest does not collect this test")
        self._problems.clear()
        self._errors.clear()
        self._instrumentation.finished.clear()
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        finally:
            if replaced := self.restore():
                raise CaseFailedError("test", _tampered(replaced))
        if self._problems:
            raise CaseFailedError(**self._describe("test", self._problems[0]))
        if self._instrumentation.was_cut_short(job["test"]):
            raise CaseFailedError("test", "pytest reported a pass, but the test did not run to its end")
        return "passed"

    def _describe(self, kind: str, report: Report) -> Message:
        if report.skipped:
            if hasattr(report, "wasxfail"):
                name, what, reason = "XFailed", "expected to fail", report.wasxfail
            else:
                told = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
                name, what, reason = "Skipped", "skipped", told.removeprefix("Skipped").removeprefix(": ")
            message = f"{what}, which counts as a failure" + (f": {reason}" if reason else "")
            return {"kind": kind, "message": message, "types": [name]}
        lines = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
        message = "\n".join(lines) or report.longreprtext
        error = self._errors.get(id(report))
        return (
            {"kind": kind, "message": message} if error is None else failures.describe(kind, error, message)
        )
