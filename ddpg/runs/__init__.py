"""The run folder: weights, checkpoints, metrics and the resume state. docs/runs.md describes the formats."""
