"""A bare remote, and clones of it."""

import itertools

from tests.support.knowledge_base import KnowledgeBase


class Remote(KnowledgeBase):
    def __init__(self, kb):
        super().__init__(kb.folder.with_name("remote.git"))
        self._numbers = itertools.count()
        kb.git("clone", "-q", "--bare", ".", self.folder)
        kb.git("remote", "add", "origin", self.folder)

    def clone(self, *flags):
        clone = KnowledgeBase(self.folder.with_name(f"clone-{next(self._numbers)}"))
        self.git("clone", "-q", *flags, self.folder.as_uri(), clone.folder)
        return clone

    def detached_clone(self, ref="origin/main"):
        """As a CI job has it: no local branch at all."""
        clone = self.clone()
        clone.git("switch", "-q", "--detach", ref)
        clone.git("branch", "-D", "main")
        return clone

    def subjects(self):
        return self.git(
            "log", "--first-parent", "--min-parents=1", "--format=%s", "selfrelease/audit"
        ).splitlines()
