"""The tools of MCP servers. Importing the SDK is slow, so this is loaded only when one is configured."""
