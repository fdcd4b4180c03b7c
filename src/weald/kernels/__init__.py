"""All Numba code. It knows arrays and numbers, and nothing of estimators or data frames."""
