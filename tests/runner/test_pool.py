import threading

from selfrelease.proxy.concurrency import Concurrency
from selfrelease.runner.pool import Pace, work_through


def test_a_case_that_waits_for_a_replay_lends_its_place_to_a_live_one():
    concurrency, sent, order = Concurrency(), threading.Event(), []

    def work(batch):
        if batch == ["live"]:
            with concurrency.sending("live"):
                order.append("live")
            sent.set()
            return
        for _ in range(100):
            with concurrency.replaying_for(0.2):
                sent.wait(0.2)
        order.append("replayed")

    work_through(["replayed", "live"], work, Pace(1), concurrency)
    assert order == ["live", "replayed"]


def test_only_so_many_cases_send_at_once_but_a_cases_own_calls_overlap():
    concurrency, entered = Concurrency(), threading.Event()
    concurrency.limit = 1

    def other_case():
        with concurrency.sending("other"):
            entered.set()

    with concurrency.sending("one"), concurrency.sending("one"):
        threading.Thread(target=other_case).start()
        assert not entered.wait(0.1)
    assert entered.wait(60)
