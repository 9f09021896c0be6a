"""Data to stdout, progress to stderr."""

import json
import sys
import threading
import time
from collections.abc import Iterable

import click
from rich.console import Console
from rich.text import Text

from selfrelease.report.text import duration, one_line
from selfrelease.runner.progress import Progress

QUIET_SECONDS = 2
ENOUGH_TO_ESTIMATE = 10
TERMINAL_INTERVAL, LOG_INTERVAL = 0.2, 15


def show(lines: Iterable[Text], *, err: bool = False) -> None:
    # The terminal wraps long lines itself, so that a command can be copied whole.
    console = Console(stderr=err, soft_wrap=True, highlight=False)
    for line in lines:
        if console.is_terminal:
            console.print(line)
        else:
            click.echo(line.plain, err=err)


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def say(message: str) -> None:
    click.echo(one_line(message, 2000), err=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


class ConsoleProgress(Progress):
    """One line that updates in a terminal, and a line now and then in a log. Quick work shows none."""

    def __init__(self) -> None:
        self._in_terminal = sys.stderr.isatty()
        self._lock = threading.Lock()
        self._next = time.monotonic() + QUIET_SECONDS
        self._title, self._done, self._total, self._began, self._drawn = "", 0, 0, 0.0, False

    def begin(self, title: str, total: int) -> None:
        self._title, self._done, self._total, self._began = one_line(title), 0, total, time.monotonic()

    def advance(self, count: int) -> None:
        with self._lock:
            self._done += count
            now = time.monotonic()
            if now < self._next or self._done == self._total:
                return
            self._next = now + (TERMINAL_INTERVAL if self._in_terminal else LOG_INTERVAL)
            left = (now - self._began) / self._done * (self._total - self._done)
            line = f"{self._title}: {self._done:,} of {self._total:,}"
            line += f", about {duration(max(left, 1))} left" if self._done >= ENOUGH_TO_ESTIMATE else ""
            click.echo(f"\r\x1b[K{line}" if self._in_terminal else line, nl=not self._in_terminal, err=True)
            self._drawn = self._in_terminal

    def end(self) -> None:
        with self._lock:
            if self._drawn:
                click.echo("\r\x1b[K", nl=False, err=True)
                self._drawn = False

    def say(self, message: str) -> None:
        say(one_line(message, 300))
