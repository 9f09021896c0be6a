"""Runs the commands of an install, and makes the repository's own packages known to the new environment."""

from __future__ import annotations

import os
import re
import subprocess
import sysconfig

from .answers import CaseFailedError
from .wire import Message, ended_by

_SCRIPT = "#!{python}\nimport sys\nfrom {module} import {first}\nsys.exit({function}())\n"


def install(job: Message) -> None:
    for command in job["commands"]:
        variables = {**os.environ, **job["variables"], "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
        if status := subprocess.call(command, cwd=job["folder"], env=variables, stdin=subprocess.DEVNULL):
            raise CaseFailedError("crash", f"{os.path.basename(command[0])} {ended_by(status)}")
    for package in job["own_packages"]:
        _register(package, job["venv"])


def _register(package: Message, venv: str) -> None:
    """Code asks for its own version, and a command may be one of its scripts."""
    paths = sysconfig.get_paths("nt" if os.name == "nt" else "posix_prefix", {"base": venv, "platbase": venv})
    name, version = re.sub(r"[^A-Za-z0-9]+", "_", package["name"]), package["version"]
    folder = os.path.join(paths["purelib"], f"{name}-{version}.dist-info")
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, "METADATA"), "w") as file:
        file.write(f"Metadata-Version: 2.1\nName: {package['name']}\nVersion: {version}\n")
    for script, target in package["scripts"].items():
        module, _, function = target.partition(":")
        python, first = os.path.join(paths["scripts"], "python"), function.partition(".")[0]
        with open(os.path.join(paths["scripts"], script), "w", opener=_executable) as file:
            file.write(_SCRIPT.format(python=python, module=module, first=first, function=function))


def _executable(path: str, flags: int) -> int:
    return os.open(path, flags, 0o755)
