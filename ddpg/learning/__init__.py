"""The update: update.py reads like the papers, and a learner runs it eagerly, compiled or as a CUDA graph."""
