"""A round of gradient boosting, around the grower."""
