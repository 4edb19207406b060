"""Ask the estimators for room."""
