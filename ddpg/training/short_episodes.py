"""`training.short_episode_steps`: starting again early, so that training meets more starts and targets.

What is fixed for an episode, such as a target, is otherwise seen so seldom that a critic learns each one by heart.
"""

from ddpg.agent.team_agent import TeamAgent
from ddpg.config.schema import SHORT_EPISODES
from ddpg.envs.stepping.sampler import Sampler


def restart_short_episodes(agent: TeamAgent, sampler: Sampler) -> None:
    """Start again wherever a short episode has had its steps. It has no score, so it is not reported."""
    if agent.steps <= agent.warmup.steps:
        return
    for env, rollout in enumerate(sampler.rollouts):
        if rollout.steps == agent.config.training.short_episode_steps and rollout.number % (SHORT_EPISODES + 1):
            sampler.begin(env)
            agent.begin_episode(env)
