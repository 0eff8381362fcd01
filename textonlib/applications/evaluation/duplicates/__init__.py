"""Find near-duplicates and overlapping crops."""
