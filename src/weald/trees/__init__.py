"""The fitted form of an ensemble, and all that reads it."""
