"""The columns that every metrics.csv has. docs/algorithm.md explains each."""

LEARNING_COLUMNS = ("critic_loss", "mean_q", "actor_loss", "saturated_share")
COLUMNS = (
    *("step", "episode", "score", "episode_steps", "success"),
    *("evaluation_return", "evaluation_std", "evaluation_success_rate"),
    *("updates", *LEARNING_COLUMNS, "noise_sigma", "seconds"),
)
