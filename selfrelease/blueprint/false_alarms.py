"""The texts that look like credentials, and that a person has cleared with `--not-secret`."""

from collections.abc import Iterable
from functools import cached_property

from selfrelease.blueprint import layout
from selfrelease.core.keys import key_of
from selfrelease.core.private_files import private_folder
from selfrelease.git.repository import Repository

TRAILER = "Not-Secret"


def fingerprint_of(text: str) -> str:
    return key_of("not secret", text)


class FalseAlarms:
    """Fingerprints, from a file in this clone and from audit records, by which other clones learn them."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._file = repository.git_dir / layout.STATE / "not-secret"

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and fingerprint_of(text) in self._known

    def remember(self, fingerprints: Iterable[str]) -> None:
        if new := set(fingerprints) - self._known:
            private_folder(self._file.parent)
            with self._file.open("a") as file:
                file.writelines(each + "\n" for each in sorted(new))
            self._known.update(new)

    @cached_property
    def _known(self) -> set[str]:
        patterns = (f"refs/{place}/{layout.AUDIT_BRANCH}" for place in ("heads", "remotes/*"))
        trails = self._repository.text("for-each-ref", "--format=%(objectname)", *patterns).split()
        values = f"--format=%(trailers:key=Selfrelease-{TRAILER},valueonly)"
        flags = ("--first-parent", "--no-show-signature", values)
        recorded = self._repository.text("log", *flags, *trails, "--") if trails else ""
        return {*recorded.split(), *(self._file.read_text().split() if self._file.exists() else ())}
