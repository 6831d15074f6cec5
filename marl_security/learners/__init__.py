"""One learning algorithm per file."""
