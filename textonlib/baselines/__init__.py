"""The non-morphological baselines with which Southam and Harvey compare the sieves."""
