"""The grower's steps for histogram boosting."""
