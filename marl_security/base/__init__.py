"""Plumbing that every layer may use: errors, files, settings, seeds, compilation, threads."""
