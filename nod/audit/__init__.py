"""What the audit trail records, and how its chain is checked. Pure."""
