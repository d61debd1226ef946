"""The update of torch_learner.py, method for method, on the compiled passes."""

from collections.abc import Sequence

import numpy as np

from ddpg.config.schema import AgentConfig
from ddpg.learning.fused import edges
from ddpg.learning.fused.network import FusedNetwork
from ddpg.learning.policy import SATURATION, SMALLEST_VALUE, Losses, Policy
from ddpg.replay import Batch
from ddpg.replay.batches import empty_batch

_EVERYONE = np.zeros(0, np.int64)


class FusedPolicy:
    """A policy's networks, and which columns of the joint vectors each member feeds them."""

    def __init__(self, policy: Policy, batch_size: int, envs: int) -> None:
        role, team = policy.role, policy.role.team
        count = len(role.members)
        self.central, self.members = role.central, np.array(role.members, np.int64)
        self.actor = FusedNetwork(policy.actor, count * batch_size)
        self.critic = FusedNetwork(policy.critic, count * batch_size)
        self.player = FusedNetwork(policy.actor, count * envs)  # its own rows: acting uses few columns
        self.target = np.zeros((count, batch_size), np.float32)

        ids = np.where(policy.view.ids.numpy() > 0, edges.ONE, edges.ZERO)
        self.observations = np.hstack([ids, role.observation_columns]).astype(np.int64)
        self.actions = role.action_columns.astype(np.int64)
        # To judge the members' choices the critic needs a column for each; to learn, a central one needs one.
        self.judged = (self.observations, self.actions)
        self.learned, self.own = self.judged, np.zeros(count, np.int64)
        if role.central:
            state, action = (
                np.r_[team.state_slice].astype(np.int64),
                np.arange(team.action_size, dtype=np.int64),
            )
            self.judged = (np.tile(state, (count, 1)), np.tile(action, (count, 1)))
            self.learned, self.own = (state[None], action[None]), self.actions[:, 0].copy()

    def run_actor(self, network: FusedNetwork, observation: np.ndarray, target: bool = False) -> None:
        network.feed(observation, self.observations, 1)
        network.forward(1, target)

    def run_critic(self, observation: np.ndarray, action: np.ndarray, target: bool = False) -> None:
        critic = self.critic
        critic.feed(observation, self.learned[0], critic.heads)
        critic.feed_action(action, self.learned[1], critic.heads)
        critic.forward(critic.heads, target)


class FusedLearner:
    name = "fused"

    def __init__(self, policies: Sequence[Policy], settings: AgentConfig, envs: int = 1) -> None:
        self.settings = settings
        self.team = policies[0].role.team
        self.policies = [FusedPolicy(policy, settings.batch_size, envs) for policy in policies]
        self.owners = self.team.action_owners
        self.observation_size, self.action_size = self.team.observation_size, self.team.action_size
        example = empty_batch(self.team, settings.batch_size)
        self._next_action = example.action
        self._shapes = [array.shape for array in (*example, example.action)]

    def update(self, batch: Batch[np.ndarray], noise: np.ndarray, with_actor: bool) -> list[Losses]:
        if (shapes := [array.shape for array in (*batch, noise)]) != self._shapes:
            raise ValueError(f"the batch and noise have the shapes {shapes}, but should have {self._shapes}")
        tau = self.settings.tau if with_actor else 0.0
        next_action = self.next_action(batch, noise)
        losses = []
        for policy in self.policies:
            critic_loss, mean_q = self.critic_gradient(policy, batch, next_action)
            policy.critic.descend(tau)
            actor_loss = saturated = None
            if with_actor:
                actor_loss, saturated = self.actor_gradient(policy, batch)
                policy.actor.descend(tau)
            losses.append(Losses(critic_loss, mean_q, actor_loss, saturated))
        return losses

    def next_action(self, batch: Batch[np.ndarray], noise: np.ndarray) -> np.ndarray:
        action, settings = self._next_action, self.settings
        for policy in self.policies:
            policy.run_actor(policy.actor, batch.next_observation, target=True)
            edges.read_actions(policy.actor.actions, policy.actions, action)
        sigma = settings.target_noise or 0.0
        edges.smooth(action, noise, sigma, settings.target_noise_clip, self.owners, batch.next_present)
        return action

    def critic_gradient(
        self, policy: FusedPolicy, batch: Batch[np.ndarray], next_action: np.ndarray
    ) -> tuple[float, float]:
        critic, central, members = policy.critic, policy.central, policy.members
        policy.run_critic(batch.next_observation, next_action, target=True)
        edges.bellman_target(critic.outputs, central, members, batch.reward, batch.discount, policy.target)
        policy.run_critic(batch.observation, batch.action)
        result = edges.critic_loss(critic.outputs, critic.output_deltas, central, members, batch.present, policy.target)
        critic.backward(critic.heads)
        return result

    def actor_gradient(self, policy: FusedPolicy, batch: Batch[np.ndarray]) -> tuple[float, float]:
        actor, critic, members = policy.actor, policy.critic, policy.members
        policy.run_actor(actor, batch.observation)
        critic.feed(batch.observation, policy.judged[0], 1)
        if policy.central:
            critic.feed_action(batch.action, policy.judged[1], 1)
        edges.swap_in(actor.actions, policy.own, len(batch.action), critic.actions)
        critic.forward(1)
        scale = SMALLEST_VALUE if self.settings.bc_weight else 0.0
        loss = edges.value_loss(critic.outputs, critic.output_deltas, policy.central, members, batch.present, scale)
        critic.backward(1, to_action=True)
        rest, saturated = edges.through_tanh(
            critic.action_deltas,
            policy.own,
            actor.preactivations,
            actor.actions,
            members,
            batch.present,
            batch.action,
            policy.actions,
            (self.settings.bc_weight, self.settings.preactivation_penalty, SATURATION),
            actor.preactivation_deltas,
        )
        actor.backward(1)
        return loss + rest, saturated

    def act(self, observation: np.ndarray) -> np.ndarray:
        self._check(observation)
        action = np.empty((len(observation), self.action_size), np.float32)
        for policy in self.policies:
            policy.run_actor(policy.player, observation)
            edges.read_actions(policy.player.actions, policy.actions, action)
        return action

    def observe(self, observation: np.ndarray, present: np.ndarray) -> None:
        self._check(observation)
        if present.shape != (len(observation), len(self.team.agents)):
            raise ValueError(f"`present` has the shape {present.shape}, but should be (env, agent)")
        for policy in self.policies:
            if len(policy.actor.statistics):
                edges.observe(observation, present, policy.observations, policy.members, policy.actor.statistics)
            if len(policy.critic.statistics):
                members = _EVERYONE if policy.central else policy.members
                edges.observe(observation, present, policy.learned[0], members, policy.critic.statistics)

    def _check(self, observation: np.ndarray) -> None:
        if observation.shape[1:] != (self.observation_size,):
            raise ValueError(f"observations have the shape {observation.shape}, not (env, {self.observation_size})")
