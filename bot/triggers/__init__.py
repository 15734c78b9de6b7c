"""What begins a run with no person there: alerts, their incidents, and schedules."""
