"""Small limits for the recent log, so that a few rows exceed them."""

from app.model.ranking import recent_log


def limit_recent_log(monkeypatch, visible_count):
    monkeypatch.setattr(recent_log, "MAX_VISIBLE_ENTRIES", visible_count)
    monkeypatch.setattr(recent_log, "MIN_RETAINED_ENTRIES", visible_count + 3)
    monkeypatch.setattr(recent_log, "MAX_RETAINED_ENTRIES", visible_count + 10)
