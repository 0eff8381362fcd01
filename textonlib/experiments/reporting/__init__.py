"""Run the notebooks, and present their results."""
