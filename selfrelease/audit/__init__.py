"""The audit trail: the format of its records, and how they are written and read."""
