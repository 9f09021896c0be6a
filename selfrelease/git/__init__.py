"""Git plumbing. Knows nothing of blueprints."""
