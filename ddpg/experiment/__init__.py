"""The run folder: weights, scores, metrics and resume state. docs/runs.md describes the formats."""
