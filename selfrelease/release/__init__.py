"""Candidates, the steps of the gate, promotion and rollback."""
