"""`training.short_episode_steps`: starting again early, so that training meets more starts and targets.

What is fixed for an episode, such as a target, is otherwise seen so seldom that a critic learns each one by heart.
"""

from ddpg.agent.team_agent import TeamAgent
from ddpg.config.schema import SHORT_EPISODES
from ddpg.envs.stepping.sampler import Sampler


def restart_short_episodes(agent: TeamAgent, sampler: Sampler, done: list[int]) -> list[int]:
    """Start again wherever a short episode is over, and return the others among the environments that are `done`.

    One that ends by itself gets no score either, or the scores would show too many early ends.
    """
    if agent.steps <= agent.warmup.steps:
        return done
    most_steps = agent.config.training.short_episode_steps
    for env, rollout in enumerate(sampler.rollouts):
        is_short = rollout.steps <= most_steps and rollout.number % (SHORT_EPISODES + 1)
        if is_short and (rollout.steps == most_steps or env in done):
            sampler.begin(env)
            agent.begin_episode(env)
            done = [other for other in done if other != env]
    return done
