"""Loops over learners: double oracle, self-play and the attack panel."""
