"""The sieves and granulometries of Southam and Harvey."""
