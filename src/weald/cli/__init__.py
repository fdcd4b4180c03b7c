"""The `weald` command."""
