"""Who is on call, according to PagerDuty or a calendar."""
