"""Connections, transactions and locks for SQLite and PostgreSQL."""
