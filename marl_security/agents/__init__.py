"""Policies: networks, tables, plans and mixtures, and their files."""
