"""`verify --deployed`: is a folder exactly a release that has passed, and that was not rolled back?"""

import os
from collections.abc import Iterator
from pathlib import Path

from selfrelease.audit.releases import Release, Releases
from selfrelease.blueprint.selection import LITTER, is_env_file
from selfrelease.core.text import some_of
from selfrelease.deploy.export import shipment_of
from selfrelease.deploy.manifest import MANIFEST, Manifest
from selfrelease.git.snapshot import SYMLINK
from selfrelease.release.lineage import Lineage
from selfrelease.release.verify import Finding, verify_release


def verify_deployed(releases: Releases, folder: Path) -> tuple[Manifest, list[Finding]]:
    """The folder's manifest only says which release to hold it against."""
    claimed = Manifest.read(folder)
    shipment = shipment_of(releases, claimed.release)
    if shipment is None:
        problem = (
            f"{claimed.release} is no release on {releases.project.main_branch}. Pull, if this clone lags."
        )
        return claimed, [Finding("no-record", claimed.commit, problem)]
    shipment = shipment.without([path for path in claimed.left_out if is_env_file(path)])
    manifest, on_disk = shipment.manifest, set(_files_in(folder))
    links = {path for path, (mode, _) in shipment.contents.items() if mode == SYMLINK}
    relinked = [path for path in manifest.files if (path in links) != (folder / path).is_symlink()]
    changed = dict.fromkeys([*manifest.changed_in(folder), *relinked, *[MANIFEST] * (claimed != manifest)])
    added = sorted(on_disk.difference(manifest.files, manifest.left_out, [MANIFEST]))
    faults = [
        Finding("changed", manifest.commit, f"{problem} {manifest.release}: {some_of(paths, 10)}.")
        for problem, paths in (
            ("These are missing, or differ from", changed),
            ("These are no part of", added),
        )
        if paths
    ]
    return manifest, [
        *faults,
        *doubts_about(releases, shipment.release),
        *verify_release(releases, claimed.release),
    ]


def doubts_about(releases: Releases, release: Release) -> Iterator[Finding]:
    tag = str(release.tag)
    if release.status == "untested":
        yield Finding(
            "untested", release.commit, f"{tag} has not been tested. `selfrelease release` tests it."
        )
    if release.status == "failed":
        yield Finding("failed", release.commit, f"{tag} failed its test.")
    if Lineage(releases).is_rolled_back(tag):
        yield Finding("rolled-back", release.commit, f"{tag} has been rolled back.")


def _files_in(folder: Path) -> Iterator[str]:
    """But for installed packages and bytecode, which a deployment adds."""
    for place, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in LITTER]
        links = [name for name in folders if os.path.islink(f"{place}/{name}")]
        yield from (
            Path(place, name).relative_to(folder).as_posix()
            for name in [*files, *links]
            if name not in LITTER
        )
