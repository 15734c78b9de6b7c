"""Who may do what: the rules, votes and the gate. Pure."""
