"""The handling of Segment messages that the Tracking API and the importer share."""
