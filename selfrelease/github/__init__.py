"""GitHub Actions: the workflows that `init` writes, and reporting back to GitHub."""
