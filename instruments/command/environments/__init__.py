"""The Python environments that the lab builds for a command, with uv, from its pinned code."""
