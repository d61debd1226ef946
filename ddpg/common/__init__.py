"""Plumbing, and the records that every part shares. Nothing here knows of learning or of runs."""
