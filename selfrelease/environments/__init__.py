"""Builds each side's packages from its own lock file, with uv or npm, in the sandbox."""
