"""The smallest settings under which a run still warms up, updates, evaluates and saves."""

SMALL = (
    "threads=1 model.actor_hidden=[16,16] model.critic_hidden=[16,16] agent.batch_size=16 replay.size=10000 "
    "env.max_episode_steps=60 training.warmup_steps=100 evaluation.every_steps=150 evaluation.episodes=1 "
    "training.updates_per_step=0.5"
)
SHORT = f"{SMALL} training.steps=300"
