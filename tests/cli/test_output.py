import contextlib
import os
import pty
import subprocess
import sys
import textwrap

import pytest

from tests.support.knowledge_base import BREAK, FIX

REPORTS = {"--markdown": "r.md", "--html": "r.html", "--junit": "r.xml"}


def shell(kb, arguments, redirection):
    script = f"{kb.command} {arguments} {redirection}; exit ${{PIPESTATUS[0]}}"
    return subprocess.run(["bash", "-c", script], cwd=kb.folder, capture_output=True, text=True)


def python(script, **streams):
    return subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], **streams)


@pytest.mark.parametrize(
    ("redirection", "change", "code"),
    [
        ("| true", FIX, 0),
        ("--json 2>&1 | true", FIX, 0),
        ("| head -1", FIX, 0),
        (">&-", FIX, 0),
        ("2>&-", FIX, 0),
        ("<&- >&- 2>&-", FIX, 0),
        ("> /dev/full", FIX, 0),
        ("> /dev/full 2>&1", BREAK, 1),
    ],
)
def test_lost_output_changes_neither_the_exit_code_nor_the_reports(kb, redirection, change, code):
    flags = " ".join(f"{flag} {name}" for flag, name in REPORTS.items())
    done = shell(kb, f"gate {kb.candidate(change)} {flags}", redirection)
    warnings = ["warning: The output was cut short: No space left on device."] * (
        redirection == "> /dev/full"
    )
    said = [line for line in done.stderr.splitlines() if not line.startswith("demo: ")]  # that is progress
    assert (done.returncode, said) == (code, warnings)
    assert all(kb.path(f"/{name}").stat().st_size for name in REPORTS.values())
    assert kb.git("tag") == ("" if code else "demo/v1")


@pytest.mark.parametrize(("arguments", "code"), [("--help", 0), ("gate rc/absent", 2), ("no-such", 2)])
@pytest.mark.parametrize("redirection", ["2>&1 | true", ">&- 2>&-", "> /dev/full 2>&1"])
def test_help_and_complaints_keep_their_exit_codes(kb, arguments, code, redirection):
    assert shell(kb, arguments, redirection).returncode == code


def test_a_closed_stream_is_not_taken_over_by_a_file_opened_later(tmp_path):
    script = """
        import os, subprocess, sys
        from selfrelease.cli.streams import guard_streams
        guard_streams()
        files = [open(name, "w") for name in "abc"]
        print("out"), print("err", file=sys.stderr), os.write(1, b"raw"), os.write(2, b"raw")
        sys.exit(subprocess.call("echo child && echo child >&2", shell=True) or len(sys.stdin.read()))
    """
    command = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
    assert [(tmp_path / name).read_text() for name in "abc"] == [""] * 3


def test_a_non_blocking_pipe_gets_all_of_a_long_output():
    script = """
        import os
        from selfrelease.cli.streams import guard_streams
        os.set_blocking(1, False)
        guard_streams()
        print("x" * 5_000_000)
    """
    assert len(python(script, stdout=subprocess.PIPE).communicate()[0]) == 5_000_001


LONG_WORK = """
    from selfrelease.cli import console
    console.QUIET_SECONDS = {quiet}
    progress = console.ConsoleProgress()
    progress.begin("Running [/bold] {{x}}", 3000)
    progress.advance(1000)
    progress.say("A [red]note")
    print("data")
    progress.advance(1000)
    progress.end()
    progress.advance(1)
"""


def in_a_terminal(script, term="xterm"):
    """What the script writes to stdout, and what it draws on stderr."""
    ours, theirs = pty.openpty()
    process = python(script, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": term})
    os.close(theirs)
    drawn = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            drawn += chunk
    return process.communicate()[0], drawn.decode()


def test_a_terminal_gets_a_bar_that_is_erased_at_the_end():
    data, drawn = in_a_terminal(LONG_WORK.format(quiet=0))
    assert data == b"data\n"
    assert all(text in drawn for text in ("Running [/bold] {x}", "2000/3000", "\x1b[2KA [red]note\r\n"))
    assert drawn.endswith("\x1b[2K")
    assert drawn.count("\x1b[?25l") == drawn.count("\x1b[?25h")  # the cursor is shown again


def test_quick_work_draws_nothing_and_does_not_load_the_bar():
    script = LONG_WORK.format(quiet=3600) + "    import sys; print('rich.progress' in sys.modules)"
    assert in_a_terminal(script) == (b"data\nFalse\n", "A [red]note\r\n")


def test_a_log_and_a_dumb_terminal_get_plain_lines():
    script, lines = LONG_WORK.format(quiet=0), ["Running [/bold] {x}: 0 of 3,000", "A [red]note"]
    logged = python(script, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True).communicate()[1]
    assert logged.splitlines() == in_a_terminal(script, "dumb")[1].splitlines() == lines
