"""Image in, Findings out."""
