"""The released tools in use: calling them, answering requests with them, and growing new ones."""
