"""Everything that writes candidates: the two papers' methods, a user's command, and what they share."""
