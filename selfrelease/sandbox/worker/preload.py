"""Does once, before any fork, the set-up that installed packages would repeat in every case."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys

from . import packages, randomness
from .wire import Message

_REPLY = {"choices": [{"index": 0, "message": {"role": "assistant", "content": ""}}], "usage": {}}


def load_packages(settings: Message) -> None:
    packages.activate(settings["venv"])
    # A package that is loaded here would never meet a module of the tree that breaks its import.
    is_safe = settings["preload"] and not packages.shadowed(settings["import_roots"])
    for package in (each for each in settings["preload"] if is_safe or each == "pytest"):
        with contextlib.suppress(Exception):  # the case that needs the package will say what is wrong with it
            importlib.import_module(package)
            _WARM_UPS.get(package, list)()
    randomness.note_preloaded()
    gc.freeze()  # or each fork's first collection would copy every page


def _openai() -> None:
    """Its first call builds schemas for a tenth of a second. This one never leaves the process."""
    import encodings.idna  # noqa: F401 - each connection needs it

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
