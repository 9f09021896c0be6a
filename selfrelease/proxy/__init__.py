"""The HTTP proxy between a sandbox and a model provider: it adds the key, records and replays."""
