"""Who may do what: rules, terms and votes."""
