"""Tells the user what a gate is likely to cost, before most of that is spent."""

from collections.abc import Sequence

from selfrelease.core.text import counted
from selfrelease.decision.forecast import runs_to_promote
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials
from selfrelease.release.main_history import MainHistory
from selfrelease.runner.session import Session


class Estimate:
    """What a run costs is known from earlier commands, or else from this gate's first pass."""

    def __init__(
        self, session: Session, blueprint: str, cases: Sequence[CaseTrials], rules: Rules, known: MainHistory
    ) -> None:
        self._session, self._blueprint, self._cases = session, blueprint, cases
        self._rules, self._known, self._spent_before = rules, known, session.usage()

    def before_the_gate(self, *, calls_models: bool) -> None:
        if self._known.calls_per_run or calls_models:
            self._say(self._known)

    def after_the_first_pass(self) -> None:
        measured = self._known.priced_by(self._session.usage().since(self._spent_before))
        knows_more = not self._known.calls_per_run or (measured.usd_per_call and not self._known.usd_per_call)
        if measured.calls_per_run and knows_more:
            self._say(measured)

    def _say(self, known: MainHistory) -> None:
        runs = runs_to_promote(self._cases, self._rules)
        calls = round(runs * (known.calls_per_run or 1))
        cost = counted(calls, "model call") + ("" if known.calls_per_run else " at one a run")
        if known.usd_per_call:
            usd = calls * known.usd_per_call
            cost += f", ${usd:,.2f}" if usd >= 0.1 else f", ${usd:.4f}"
        self._session.progress.say(
            f"Estimate for {self._blueprint}, if the change reaches every case and is promoted: "
            f"about {counted(runs, 'run')}, {cost}."
        )
