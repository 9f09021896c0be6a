"""The HTTP proxy between a sandbox and the services that it calls: it adds the key, records and replays."""
