"""The click model: what impressions add to the ranking score. See docs/impressions.md."""
