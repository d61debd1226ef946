"""The update of update.py, method for method, on the compiled passes.

The methods that take a `Program` run once, to record it. An update copies its batch in, and runs the program.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ddpg.config import FrozenConfig
from ddpg.learning.actor_critic import ActorCritic
from ddpg.learning.fused import edges
from ddpg.learning.fused.network import FusedNetwork
from ddpg.learning.fused.program import Program, run
from ddpg.learning.fused.threads import ThreadPool
from ddpg.learning.learner import SATURATION, SMALLEST_VALUE, Losses
from ddpg.replay import Batch
from ddpg.replay.batches import empty_batch

_EVERYONE = np.zeros(0, np.int64)


class FusedActorCritic:
    """A policy's networks, and which columns of the joint vectors each member feeds them."""

    def __init__(self, policy: ActorCritic, batch_size: int, threads: int) -> None:
        role, team = policy.role, policy.role.team
        count = len(role.members)
        self.central, self.members = role.central, np.array(role.members, np.int64)
        self.actor = FusedNetwork(policy.actor, count * batch_size, threads)
        self.critic = FusedNetwork(policy.critic, count * batch_size, threads)
        self.target = np.zeros((count, batch_size), np.float32)
        self.errors, self.report = np.zeros(batch_size, np.float32), np.zeros(len(Losses._fields))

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

    def run_critic(self, program: Program, observation: np.ndarray, action: np.ndarray, target: bool = False) -> None:
        critic = self.critic
        critic.feed(program, observation, self.learned[0], critic.heads)
        critic.feed_action(program, action, self.learned[1], critic.heads)
        critic.forward(program, critic.heads, target)


class Acting:
    """The actors on a fixed number of environments, with rows of their own: acting uses few columns."""

    def __init__(
        self, policies: Sequence[FusedActorCritic], observation_shape: tuple[int, ...], action_size: int
    ) -> None:
        self.observation = np.zeros(observation_shape, np.float32)
        self.action = np.zeros((len(self.observation), action_size), np.float32)
        self.program = program = Program()
        for policy in policies:
            actor = FusedNetwork(policy.actor.trainable, len(policy.members) * len(self.action))
            actor.feed(program, self.observation, policy.observations, 1)
            actor.forward(program, 1)
            program.add(edges.read_actions, actor.actions, policy.actions, self.action)
        self.table = program.table()


class FusedLearner:
    name = "fused"

    def __init__(self, policies: Sequence[ActorCritic], config: FrozenConfig, threads: int = 1) -> None:
        self.settings, self.huber = config.agent, config.replay.prioritized
        self.team = policies[0].role.team
        self.policies = [FusedActorCritic(policy, config.agent.batch_size, threads) for policy in policies]
        self.observation_size = self.team.observation_size
        batch = empty_batch(self.team, config.agent.batch_size)
        noise = np.zeros_like(batch.action)
        self._inputs = (*batch, noise)
        self._acting: dict[tuple[int, ...], Acting] = {}
        self.thread_pool = ThreadPool([self.record(batch, noise, with_actor) for with_actor in (False, True)], threads)

    def start(self, batch: Batch[np.ndarray], noise: np.ndarray, with_actor: bool) -> None:
        for own, given in zip(self._inputs, (*batch, noise), strict=True):
            if given.shape != own.shape:
                raise ValueError(f"an array of the batch has the shape {given.shape}, but should have {own.shape}")
            own[...] = given
        self.thread_pool.start(int(with_actor))

    def finish(self, with_actor: bool) -> list[Losses[float]]:
        self.thread_pool.join()
        return [Losses(*policy.report.tolist()[: 4 if with_actor else 2]) for policy in self.policies]

    def errors(self) -> np.ndarray:
        return reduce(np.maximum, [policy.errors for policy in self.policies])

    def record(self, batch: Batch[np.ndarray], noise: np.ndarray, with_actor: bool) -> Program:
        program, tau = Program(), self.settings.tau if with_actor else 0.0
        next_action = self.next_action(program, batch, noise)
        for policy in self.policies:
            self.critic_gradient(program, policy, batch, next_action)
            policy.critic.adam_step(program, tau)
            if with_actor:
                self.actor_gradient(program, policy, batch)
                policy.actor.adam_step(program, tau)
        return program

    def next_action(self, program: Program, batch: Batch[np.ndarray], noise: np.ndarray) -> np.ndarray:
        action = np.zeros_like(batch.action)
        for policy in self.policies:
            policy.actor.feed(program, batch.next_observation, policy.observations, 1)
            policy.actor.forward(program, 1, target=True)
            program.add(edges.read_actions, policy.actor.actions, policy.actions, action)
        sigma, clip = float(self.settings.target_noise), float(self.settings.target_noise_clip)
        program.add(edges.smooth, action, noise, sigma, clip, self.team.action_owners, batch.next_present)
        return action

    def critic_gradient(
        self, program: Program, policy: FusedActorCritic, batch: Batch[np.ndarray], next_action: np.ndarray
    ) -> None:
        critic, role = policy.critic, (policy.central, policy.members)
        policy.run_critic(program, batch.next_observation, next_action, target=True)
        program.add(edges.bellman_target, critic.outputs, *role, batch.reward, batch.discount, policy.target)
        policy.run_critic(program, batch.observation, batch.action)
        inputs = (critic.outputs, critic.output_deltas, *role, batch.present, policy.target, self.huber)
        program.add(edges.critic_loss, *inputs, policy.errors, policy.report)
        critic.backward(program, critic.heads)

    def actor_gradient(self, program: Program, policy: FusedActorCritic, batch: Batch[np.ndarray]) -> None:
        actor, critic, settings = policy.actor, policy.critic, self.settings
        actor.feed(program, batch.observation, policy.observations, 1)
        actor.forward(program, 1)
        critic.feed(program, batch.observation, policy.judged[0], 1)
        if policy.central:
            critic.feed_action(program, batch.action, policy.judged[1], 1)
        program.add(edges.swap_in, actor.actions, policy.own, len(batch.action), critic.actions)
        critic.forward(program, 1)
        inputs = (critic.outputs, critic.output_deltas, policy.central, policy.members, batch.present)
        program.add(edges.value_loss, *inputs, SMALLEST_VALUE if settings.bc_weight else 0.0, policy.report)
        critic.backward(program, 1, to_action=True)
        program.add(
            edges.through_tanh,
            critic.action_deltas,
            policy.own,
            actor.preactivations,
            actor.actions,
            policy.members,
            batch.present,
            batch.action,
            policy.actions,
            (float(settings.bc_weight), float(settings.preactivation_penalty), SATURATION),
            actor.preactivation_deltas,
            policy.report,
        )
        actor.backward(program, 1)

    def act(self, observation: np.ndarray) -> np.ndarray:
        if not (acting := self._acting.get(observation.shape)):
            self._check(observation)
            acting = self._acting[observation.shape] = Acting(self.policies, observation.shape, self.team.action_size)
        acting.observation[...] = observation
        run(acting.table)
        return acting.action.copy()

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
