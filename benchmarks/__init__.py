"""Speed, memory and learning, measured. Run each from the repository's root: python -m benchmarks.NAME"""
