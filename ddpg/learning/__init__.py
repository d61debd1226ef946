"""The update: update.py reads like the papers, and fused/ computes the same thing faster."""
