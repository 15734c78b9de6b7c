"""The tools of [tools.kubernetes]. Start reading at toolset.py."""
