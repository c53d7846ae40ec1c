"""Real databases, servers and commands for the tests."""
