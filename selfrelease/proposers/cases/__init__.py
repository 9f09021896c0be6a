"""Candidates that add cases: from production logs, or drafted for a team that has none."""
