"""SQLAlchemy definitions of the tables. Their migrations are in the top-level `migrations/`."""
