"""Patrol with footprints: rangers against a poacher who sets snares."""
