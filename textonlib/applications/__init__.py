"""Everything beyond the two papers. Only the command line imports this package."""
