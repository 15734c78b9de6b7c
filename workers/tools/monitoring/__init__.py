"""The tools of [tools.prometheus] and [tools.alertmanager]."""
