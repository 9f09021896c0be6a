"""Plans the install of a package-lock.json, and says where its packages go in a tree."""

import json
import os
import posixpath
import re
from pathlib import Path
from typing import Any

from selfrelease.environments.install import PROJECT, Install, UnresolvableError
from selfrelease.git.resolved import resolved_contents
from selfrelease.git.snapshot import Contents, Snapshot

MODULES = "node_modules"
INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")

_ONLY_SETS_UP_GIT_HOOKS = re.compile(r"husky( install)?( \|\| true)?")


def plan_npm(lock: str, inputs: Contents, tree: Snapshot) -> Install:
    """An install script of the repository's own, such as patch-package, may read any of its files."""
    manifests = (_json(path, inputs) for path in inputs if path.endswith("package.json"))
    scripts = (each.get("scripts", {}).get(name) for each in manifests for name in INSTALL_SCRIPTS)
    _json(lock, inputs)
    if any(script and not _ONLY_SETS_UP_GIT_HOOKS.fullmatch(script) for script in scripts):
        inputs = resolved_contents(tree)
    arguments = ("ci", "--no-audit", "--no-fund", "--no-update-notifier")
    return Install("npm", posixpath.dirname(lock) or ".", inputs, arguments)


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
