"""The limit on temporary files counts them together."""

import pytest

AGENT = """
    import os, tempfile, time
    def fill(opener, files, seconds):
        kept = [getattr(tempfile, opener)(dir=tempfile.mkdtemp()) for _ in range(files)]
        for file in kept:
            os.posix_fallocate(file.fileno(), 0, 100 << 20)
        time.sleep(seconds)
        return "filled"
"""
FILL = {"kind": "callable", "module": "agent", "name": "fill"}


@pytest.mark.parametrize("opener", ["NamedTemporaryFile", "TemporaryFile"])
def test_files_that_pass_the_limit_together_fail_the_case(start, sandbox, opener):
    running = start({"agent.py": AGENT}, backend=sandbox[1])
    assert running.run(FILL, {"args": [opener, 2, 0.3]}, 60).output == "filled"
    failure = running.run(FILL, {"args": [opener, 3, 20]}, 60).failure
    assert {"bubblewrap": "No space left", "landlock": "temporary files"}[sandbox[1]] in failure.message
