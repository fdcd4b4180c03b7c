"""From a table to numbers, and from numbers to the codes that the grower reads."""
