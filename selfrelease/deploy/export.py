"""`export`: the files that the sandbox held when a release was tested, as a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from selfrelease.audit.releases import Release, Releases, blueprint_of
from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.credential_check import CredentialCheck, CredentialError
from selfrelease.blueprint.project import passed_variables
from selfrelease.blueprint.selection import is_env_file
from selfrelease.core.errors import InputError
from selfrelease.core.text import some_of
from selfrelease.core.version import Version
from selfrelease.deploy.manifest import MANIFEST, BuiltInAgent, Manifest, Settings, ToolLimits, hash_of
from selfrelease.git.resolved import resolved_contents, unresolved
from selfrelease.git.snapshot import Contents, Snapshot, write_contents
from selfrelease.llm.endpoint import BUILT_IN
from selfrelease.runner.libraries import SIGNS_OF_A_MODEL, mentioned


class Shipment(NamedTuple):
    release: Release
    manifest: Manifest
    contents: Contents

    def without(self, paths: Sequence[str]) -> "Shipment":
        files = {path: digest for path, digest in self.manifest.files.items() if path not in paths}
        manifest = self.manifest.model_copy(update={"files": files, "left_out": sorted(paths)}).sealed()
        return Shipment(self.release, manifest, {path: self.contents[path] for path in files})


def export(releases: Releases, tag: str, folder: Path, not_secret: Sequence[str] = ()) -> Shipment:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not an empty folder", "Name a new one, so that no older file is left in it."
        )
    project, shipment = releases.project, shipment_of(releases, tag)
    if shipment is None:
        raise InputError(f"{tag} is no release on {project.main_branch}", "`selfrelease log` lists the tags.")
    if any(path.partition("/")[0] == MANIFEST for path in shipment.contents):
        raise InputError(f"{tag} has a {MANIFEST} of its own at the root", "Rename that, and release again.")
    passed_in = passed_variables(Snapshot.of(project.repository, shipment.release.commit))
    check = CredentialCheck(project.repository, project.secret_variables | passed_in, not_secret)
    env_files = [
        path
        for path, (_, text) in shipment.contents.items()
        if is_env_file(path) and check.in_files({path: text})
    ]
    shipment = shipment.without(env_files)
    described = shipment.manifest.model_dump_json(indent=1).encode() + b"\n"
    if alarms := check.in_files(
        {path: text for path, (_, text) in shipment.contents.items()} | {MANIFEST: described}
    ):
        raise CredentialError(alarms)
    folder.mkdir(parents=True, exist_ok=True)
    write_contents(shipment.contents, folder)
    (folder / MANIFEST).write_bytes(described)  # last, so that a folder that was cut short has none
    return shipment


def shipment_of(releases: Releases, tag: str) -> Shipment | None:
    """By the records, since a tag can be moved. None if they have no such release."""
    name, repository = blueprint_of(tag), releases.project.repository
    known = releases.of(name)
    release = next((each for each in reversed(known) if each.tag == tag), None)
    if release is None:
        return None
    blueprint = Blueprint(name, Snapshot.of(repository, release.commit))
    if not blueprint.exists:
        raise InputError(f"{tag} removes its blueprint, so it has no files", "Name another release.")
    files = _tested_files(blueprint, release)
    if missing := unresolved(files):
        raise InputError(f"This clone cannot give all of {tag}: {some_of(missing, 5)}")
    contents, spec, engine = resolved_contents(files), blueprint.spec, blueprint.config.engine
    manifest = Manifest(
        release=tag,
        commit=release.commit,
        model=_model_of(blueprint, known[: known.index(release) + 1]),
        settings=Settings(
            parameters=spec.parameters,
            base_url=engine.base_url,
            api_key_env=engine.api_key_env,
            environment=spec.environment,
        ),
        agent=None if spec.has_code else _built_in_agent(blueprint),
        files={path: hash_of(content) for path, (_, content) in sorted(contents.items())},
    )
    return Shipment(release, manifest, contents)


def _tested_files(blueprint: Blueprint, release: Release) -> Snapshot:
    """Main's evals/ said what the sandbox held, and may have let in more than the release's own would."""
    header, version = release.header, _version_of(blueprint.name, release)
    if header is None or version is None or blueprint.runtime.digest() == version.tree:
        return blueprint.runtime
    for base in [str(header.base), *(each.base for each in (header.merged.checks if header.merged else ()))]:
        main = Blueprint(blueprint.name, Snapshot.of(blueprint.snapshot.repository, base))
        if (files := main.runtime_in(blueprint.snapshot)).digest() == version.tree:
            return files
    raise InputError(
        f"The files of {release.tag} are not those that its record names", "Run `selfrelease verify`."
    )


def _version_of(name: str, release: Release) -> Version | None:
    stored = release.header and release.header.blueprints.get(name)
    return stored.versions.get("candidate") if stored else None


def _model_of(blueprint: Blueprint, releases: Sequence[Release]) -> str | None:
    """The model that the last of these was tested on. A rollback that ran nothing has that of its twin."""
    if blueprint.spec.has_code and not mentioned(blueprint.runtime, ["SELFRELEASE_MODEL"]):
        return None  # its code names one
    models = [
        (each.state, version.model)
        for each in reversed(releases)
        if (version := _version_of(blueprint.name, each))
    ]
    tested = next((model for state, model in models if state == releases[-1].state), None)
    return (
        blueprint.spec.model
        or tested
        or blueprint.config.engine.model
        or next((each for _, each in models), None)
    )


def _built_in_agent(blueprint: Blueprint) -> BuiltInAgent:
    """Deployed tools have no proxy, so those that call a service get the network and its key."""
    settings, services = blueprint.settings, blueprint.config.services.values()
    wanted = [name for each in services if not each.block for name in (each.url_env, each.key_env) if name]
    if calls_models := mentioned(blueprint.files(layout.FUNCTIONS), SIGNS_OF_A_MODEL):
        wanted += [name for each in BUILT_IN.values() for name in (each.url_variable, *each.key_variables)]
    return BuiltInAgent(
        system=blueprint.text(layout.SYSTEM_PROMPT),
        examples=blueprint.example_turns,
        tools=list(blueprint.tools.values()),
        limits=ToolLimits(
            import_roots=[blueprint.folder, *settings.pythonpath],
            workdir=blueprint.workdir,
            timeout=settings.timeout,
            memory_mb=settings.memory_mb,
            network=bool(settings.network or calls_models or any(not each.block for each in services)),
            variables=[*settings.env, *wanted],
        ),
    )
