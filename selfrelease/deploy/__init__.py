"""From a tag to production: a release's files as a folder, its check, and the built-in agent on it."""
