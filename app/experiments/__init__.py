"""A/B tests of scenario variants: assignment of users, impressions, and results."""
