"""Plans the install of a package-lock.json, and says where its packages go in a tree."""

import json
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from selfrelease.environments.install import PROJECT, Install, UnresolvableError
from selfrelease.git.resolved import resolved_contents
from selfrelease.git.snapshot import Contents, Snapshot

MODULES = "node_modules"
INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")

_WORD = re.compile(r"[\w@][\w.:-]*")
_ONLY_SETS_UP_GIT_HOOKS = re.compile(r"husky( install)?( \|\| true)?")


def plan_npm(
    lock: str, inputs: Contents, tree: Snapshot, commands: Sequence[str], *, with_tests: bool
) -> Install:
    """What ships has no development packages, so they are left out unless something that runs names one."""
    scripts = [
        (name, script)
        for path in inputs
        if path.endswith("package.json")
        for name, script in _json(path, inputs).get("scripts", {}).items()
    ]
    on_install = [script for name, script in scripts if name in INSTALL_SCRIPTS and script]
    words = _words_run_by([*commands, *on_install], scripts, tree)
    development = _development_names(_json(lock, inputs))
    omitted = [] if with_tests or words & development else ["--omit=dev"]
    # An install script of the repository's own, such as patch-package, may read any of its files.
    if not all(map(_ONLY_SETS_UP_GIT_HOOKS.fullmatch, on_install)):
        inputs = resolved_contents(tree)
    arguments = ("ci", *omitted, "--no-audit", "--no-fund", "--no-update-notifier")
    return Install("npm", posixpath.dirname(lock) or ".", inputs, arguments)


def _words_run_by(commands: list[str], scripts: list[tuple[str, str]], tree: Snapshot) -> set[str]:
    """With those of the npm scripts and shell scripts that they name."""
    words: set[str] = set()
    for command in commands:
        for word in set(_WORD.findall(command)) - words:
            words.add(word)
            commands += (script for name, script in scripts if name in (word, f"pre{word}"))
            if word.endswith(".sh"):
                texts = tree.read_many(path for path in tree.entries if path.endswith(word)).values()
                commands += (text.decode(errors="replace") for text in texts)
    return words


def _development_names(lock: dict[str, Any]) -> set[str]:
    """Those of the project's own development packages, and of their programs."""
    packages = lock.get("packages", {})
    direct = {name for entry in packages.values() for name in entry.get("devDependencies", ())}
    return {
        word
        for place, entry in packages.items()
        if entry.get("dev") and (name := place.rpartition(f"{MODULES}/")[2]) in direct
        for word in (name.partition("/")[0], *entry.get("bin", ()))
    }


def links_for(install: Install, built: Path) -> dict[str, str]:
    """The targets of the links that a tree needs, by place. A workspace's package leads into the tree."""
    locks = (
        posixpath.normpath(f"{install.folder}/{name}")
        for name in ("npm-shrinkwrap.json", "package-lock.json")
    )
    packages = next(_json(path, install.inputs) for path in locks if path in install.inputs).get(
        "packages", {}
    )
    own = {
        posixpath.normpath(f"{install.folder}/{place}"): posixpath.normpath(
            f"{install.folder}/{entry['resolved']}"
        )
        for place, entry in packages.items()
        if entry.get("link")
    }
    homes = {posixpath.dirname(path) for path in install.inputs if posixpath.basename(path) == "package.json"}
    waiting, links = [posixpath.join(home, MODULES) for home in homes], {}
    for place in waiting:
        installed = built / PROJECT / place
        if place in own:
            links[place] = posixpath.relpath(own[place], posixpath.dirname(place))
        elif any(each.startswith(place + "/") for each in own) and not installed.is_symlink():
            waiting += [f"{place}/{name}" for name in os.listdir(installed)]
        elif os.path.lexists(installed):
            links[place] = str(installed)
    return links


def _json(path: str, inputs: Contents) -> dict[str, Any]:
    try:
        return dict(json.loads(inputs[path][1]))
    except (ValueError, TypeError) as error:
        raise UnresolvableError(f"{path} is not a JSON object: {error}") from None
