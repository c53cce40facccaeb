"""The mandible and the lower crowns in head CT."""
