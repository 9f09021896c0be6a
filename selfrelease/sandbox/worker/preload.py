"""Does once, before any fork, the set-up that installed packages would repeat in every case."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys

_REPLY = {"choices": [{"index": 0, "message": {"role": "assistant", "content": ""}}], "usage": {}}


def preload(package: str) -> None:
    with contextlib.suppress(Exception):  # the case that needs the package will say what is wrong with it
        importlib.import_module(package)
        _WARM_UPS[package]()


def keep_interpreter_mapped() -> None:
    """Linux gives a fork none of a file's pages, unless the mapping was ever written to.

    So each case would fault Python and libc in again. Writing one byte back as it was prevents that.
    """
    with (
        contextlib.suppress(OSError),
        open("/proc/self/maps") as maps,
        open("/proc/self/mem", "r+b", 0) as memory,
    ):
        for span, access, *_, file in map(str.split, maps.readlines()):
            if access in ("r-xp", "r--p") and os.path.basename(file).startswith(
                ("python", "libpython", "libc.")
            ):
                start = int(span.partition("-")[0], 16)
                os.pwrite(memory.fileno(), os.pread(memory.fileno(), 1, start), start)


def _openai() -> None:
    """Its first call builds schemas for a tenth of a second. This one never leaves the process."""
    import openai

    http = sys.modules[openai.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]
    http.HTTPTransport(verify=False).close()  # for its imports
    canned = http.Client(transport=http.MockTransport(lambda request: http.Response(200, json=_REPLY)))
    with openai.OpenAI(api_key="none", base_url="http://warm-up.invalid", http_client=canned) as client:
        client.chat.completions.create(model="none", messages=[{"role": "user", "content": ""}])


def _pytest() -> None:
    """Otherwise pytest would rewrite the assertions of every installed plugin, in each fork server."""
    from importlib import metadata

    from . import test_files  # noqa: F401 - with the modules that it needs

    for distribution in metadata.distributions():
        for entry_point in distribution.entry_points:
            if entry_point.group == "pytest11":
                entry_point.load()


_WARM_UPS = {"openai": _openai, "pytest": _pytest}
