"""Reading and undoing what the audit trail records."""
