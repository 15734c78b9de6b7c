"""The audit trail: its hash chain, and reading and checking it."""
