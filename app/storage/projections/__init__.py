"""Data that is derived from the source tables and updated in the same transaction as they are."""
