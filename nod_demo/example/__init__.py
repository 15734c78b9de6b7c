"""The demo's tools, their rules, and the small process that they look after."""
