"""The texture descriptors of Guo et al."""
