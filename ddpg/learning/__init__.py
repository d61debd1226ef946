"""The update rule: torch_learner.py defines it, and fused/ computes the same thing faster."""
