"""The tables of the two papers and our extra tables: their databases, methods and protocols."""
