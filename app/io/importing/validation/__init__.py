"""Row validation. Valid rows are staged on disk until every file has been validated."""
