"""The torch learner's update for plain MLPs, compiled for the CPU at hand."""
