"""How a policy's networks read the team's joint vectors. With one agent, `member` is an axis of one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ddpg.sequences import concat_agent_id_to_obs
from ddpg.team import Role

Network = Callable[..., Tensor]


class View:
    def __init__(self, role: Role, device: torch.device) -> None:
        self.role = role
        self.members = torch.tensor(role.members, device=device)
        self.observation_columns = torch.tensor(role.observation_columns, device=device)
        self.action_columns = torch.tensor(role.action_columns, device=device)
        count, nothing = len(role.members), torch.zeros(0, device=device)
        self.ids = torch.stack(
            [concat_agent_id_to_obs(nothing, i % role.ids, role.ids) if role.ids else nothing for i in range(count)]
        )

    def own(self, by_agent: Tensor) -> Tensor:
        """(batch, agent) to (batch, member)."""
        return by_agent[:, self.members]

    def mean(self, by_member: Tensor, present: Tensor) -> Tensor:
        """The mean of (batch, member, any) over the members that were present."""
        weight = self.own(present)
        return (by_member.mean(dim=-1) * weight).sum() / weight.sum().clamp(min=1)

    def observations(self, observation: Tensor) -> Tensor:
        """The joint observation to each member's id and observation: (batch, member, feature)."""
        ids = self.ids.expand(len(observation), -1, -1)
        return torch.cat([ids, observation[:, self.observation_columns]], dim=-1)

    def state(self, observation: Tensor) -> Tensor:
        """What a central critic sees: (batch, feature)."""
        return observation[:, self.role.team.state_slice]

    def act(self, actor: Network, observation: Tensor) -> Tensor:
        """Each member's action, from one call of the actor: (batch, member, action)."""
        return _for_each_member(actor, self.observations(observation))

    def value(self, critic: Network, observation: Tensor, action: Tensor) -> Tensor:
        """The joint action's value to each member: (batch, member, critic)."""
        if self.role.central:
            return critic(self.state(observation), action).unflatten(-1, (-1, len(self.members))).mT
        return _for_each_member(critic, self.observations(observation), action[:, self.action_columns])

    def value_of_choice(self, critic: Network, observation: Tensor, action: Tensor, choice: Tensor) -> Tensor:
        """Likewise, had each member alone taken its (batch, member, action) `choice` instead."""
        if not self.role.central:
            return _for_each_member(critic, self.observations(observation), choice)
        count = len(self.members)
        actions = action[:, None].repeat(1, count, 1).scatter(2, self.action_columns.expand_as(choice), choice)
        values = _for_each_member(critic, self.state(observation)[:, None].expand(-1, count, -1), actions)
        return values.unflatten(-1, (-1, count)).diagonal(dim1=1, dim2=3).mT


def joint_action(players: Sequence[tuple[View, Network]], observation: Tensor) -> Tensor:
    """What the whole team does, given each policy's view and actor: (batch, joint action)."""
    action = observation.new_empty(len(observation), players[0][0].role.team.action_size)
    for view, actor in players:
        action[:, view.action_columns] = view.act(actor, observation)
    return action


def _for_each_member(network: Network, *inputs: Tensor) -> Tensor:
    """Networks get plain (row, feature) batches, which is all that a user's own has to handle."""
    return network(*(x.flatten(0, 1) for x in inputs)).unflatten(0, inputs[0].shape[:2])
