"""Plays batches of episodes."""
