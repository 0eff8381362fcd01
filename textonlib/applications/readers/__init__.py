"""Read a user's dataset: directory layouts, label tables and mask files."""
