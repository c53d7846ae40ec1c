"""Fitting the click model to impressions, replayed in time order."""
