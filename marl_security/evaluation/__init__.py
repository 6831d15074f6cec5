"""Match-ups and exact best responses."""
