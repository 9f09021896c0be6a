"""Candidates, the gate's steps, promotion and the audit trail."""
