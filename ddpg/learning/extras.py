"""What an `Update` trains beside its actor and critic: learned modules, copies that follow others, and resets."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ddpg.compiler.python_state import Unwatched
from ddpg.config.frozen import AgentSettings
from ddpg.errors import InputError
from ddpg.learning.actor_critic import ActorCritic
from ddpg.learning.adam import Adam, Rates
from ddpg.learning.flat import Flat, arrays_of, load_arrays
from ddpg.learning.renewal import draw_anew, renew_in_network, tensors_in
from ddpg.learning.row_networks import NetworkOfRows
from ddpg.learning.rows import Batch
from ddpg.learning.trainable import Trainable, keep_in_place, measured_parts, target_copy

Loss = Callable[[Batch], Tensor]


class _Request(NamedTuple):
    """A call of `learn`. It is met after `__init__`, when the module has its place."""

    module: nn.Module
    loss: Loss
    learning_rate: float
    every: int


class Learned(NamedTuple):
    """A module with a loss and an optimiser of its own."""

    name: str  # of its loss, in metrics.csv
    module: nn.Module
    loss: Loss
    every: int
    flat: Flat  # those of its parameters that lie in no other buffer
    adam: Adam


class Follower(NamedTuple):
    """A copy that moves `tau` of the way to its source, once in `every` updates."""

    source: nn.Module
    copy: nn.Module
    tau: float
    every: int

    def pairs(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each of the copy's own tensors, with its source."""
        pairs = zip(tensors_in(self.copy), tensors_in(self.source), strict=True)
        return ((own, latest) for own, latest in pairs if own is not latest)

    @torch.no_grad()
    def follow(self, count: Tensor) -> None:
        is_due = count % self.every == 0  # no branch, so that one compiled program serves every update
        for own, latest in self.pairs():
            is_soft = self.tau < 1 and isinstance(own, nn.Parameter)
            moved = own.lerp(latest, self.tau) if is_soft else latest
            own.copy_(moved if self.every == 1 else torch.where(is_due, moved, own))


class Extras(Unwatched):
    """What one policy's update asks for with `learn`, `target_of` and `reset`, which `Update` documents."""

    def __init__(self, policy: ActorCritic, settings: AgentSettings) -> None:
        self.networks = policy.parts
        self.settings = settings
        self.device = policy.actor.weights.device
        self.learned: list[Learned] = []
        self.followers: list[Follower] = []
        self.resets: list[tuple[nn.Module, int]] = []  # with the updates between them
        self._requests: list[_Request] = []
        self._first_values: list[tuple[Tensor, Tensor]] = []  # of the learned modules' tensors
        self._is_built = False

    def learn(self, subject: object, loss: Loss, learning_rate: float | None, every: int) -> None:
        self._check_call("learn", every)
        module = self._module_of("learn", subject)
        parameters = [one for one in module.parameters() if one.requires_grad]
        if not parameters or any(one.dtype != torch.float32 for one in parameters):
            raise InputError(f"self.learn: {type(subject).__name__} needs parameters to train, all of them float32")
        if not callable(loss) or isinstance(loss, Tensor):
            raise InputError("self.learn: the loss should be a function of the batch, such as a method of the update")
        rate = self.settings.critic_lr if learning_rate is None else learning_rate
        if not (isinstance(rate, int | float) and 0 <= rate < math.inf):
            raise InputError(f"self.learn: lr is {rate!r}, but should be a number of at least 0")
        keep_in_place(module.to(self.device))
        self._requests.append(_Request(module, loss, rate, every))

    def target_of(self, subject: Any, tau: float | None, every: int) -> Any:
        self._check_call("target_of", every)
        source = self._module_of("target_of", subject)
        tau = self.settings.tau if tau is None else tau
        if not (isinstance(tau, int | float) and 0 <= tau <= 1):
            raise InputError(f"self.target_of: tau is {tau!r}, but should be a number from 0 to 1")
        copy = target_copy(source.to(self.device)).requires_grad_(False)
        self.followers.append(Follower(source, copy, tau, every))
        if isinstance(subject, NetworkOfRows):
            return type(subject)(copy, subject.view)
        return next(copy.parameters()) if isinstance(subject, nn.Parameter) else copy

    def reset(self, subject: object, every: int | None) -> None:
        module = self._module_of("reset", subject)
        if every is None:
            self._renew(module)
        else:
            self._check_call("reset with every", every)
            self.resets.append((module, every))

    def build(self, where: str) -> None:
        """Give each extra its memory and its optimiser. `where` names the `__init__` that has just run."""
        self._is_built = True
        modules = [*(request.module for request in self._requests), *(one.copy for one in self.followers)]
        extra = {id(parameter) for module in modules for parameter in module.parameters()}
        placed = set[int]()
        for kind, network in self.networks.items():
            _adopt_replacements(network, kind, extra, placed, where)
            network.reattach()
            network.adam.release(extra)
            placed.update(id(slot.tensor) for slot in network.flat.slots.values())
        for request in self._requests:
            self.learned.append(self._learned(request, placed))

    def reset_if_due(self, updates: int) -> bool:
        """Make the resets that are due after this many updates, and return whether there were any."""
        due = [module for module, every in self.resets if updates and updates % every == 0]
        for module in due:
            self._renew(module)
        return bool(due)

    def follow(self, count: Tensor) -> None:
        """Move the copies that are due at the end of the update with this number."""
        for follower in reversed(self.followers):  # so a copy of a copy takes what that held until now
            follower.follow(count)

    @torch.no_grad()
    def follow_loaded(self, networks: Sequence[Trainable]) -> None:
        """Pass these networks' newly loaded weights on to whatever follows a part of them, or is followed by one."""
        loaded = {id(tensor) for network in networks for tensor in tensors_in(network.local)}
        for follower in reversed(self.followers):
            for own, latest in follower.pairs():
                if id(own) in loaded and id(latest) not in loaded:
                    latest.copy_(own)
                    loaded.add(id(latest))
        self._pass_on(loaded)

    def state_dict(self) -> dict[str, Any]:
        return {
            "learned": [{"module": arrays_of(one.module), **one.adam.state_dict()} for one in self.learned],
            "followers": [arrays_of(one.copy) for one in self.followers],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (len(state["learned"]), len(state["followers"])) != (len(self.learned), len(self.followers)):
            raise InputError("agent.update: its calls of self.learn and self.target_of differ from the saved run's")
        for learned, saved in zip(self.learned, state["learned"], strict=True):
            load_arrays(learned.module, saved["module"])
            learned.adam.load_state_dict(saved)
        for follower, saved in zip(self.followers, state["followers"], strict=True):
            load_arrays(follower.copy, saved)

    def _check_call(self, name: str, every: object) -> None:
        if self._is_built:
            raise InputError(f"self.{name} belongs in __init__")
        if not isinstance(every, int) or isinstance(every, bool) or every < 1:
            raise InputError(f"self.{name}: every is {every!r}, but should be a whole number of at least 1")

    def _module_of(self, name: str, subject: object) -> nn.Module:
        if isinstance(subject, NetworkOfRows):
            return subject.module
        if isinstance(subject, nn.Parameter):
            return nn.ParameterList([subject])
        if not isinstance(subject, nn.Module):
            raise InputError(f"self.{name} takes a torch module or parameter, not a {type(subject).__name__}")
        return subject

    def _learned(self, request: _Request, placed: set[int]) -> Learned:
        trained = {name: one for name, one in request.module.named_parameters() if one.requires_grad}
        flat = Flat(request.module, [name for name, one in trained.items() if id(one) not in placed])
        placed.update(map(id, trained.values()))
        self._first_values += [(tensor, tensor.detach().clone()) for tensor in tensors_in(request.module)]
        adam = Adam([*trained.values()], Rates.of(self.settings, request.learning_rate), self.device)
        name = getattr(request.loss, "__name__", "")
        if not name.endswith("_loss") or name in ("actor_loss", "critic_loss", *(one.name for one in self.learned)):
            name = f"loss_{len(self.learned) + 1}"
        return Learned(name, request.module, request.loss, request.every, flat, adam)

    @torch.no_grad()
    def _renew(self, module: nn.Module) -> None:
        """Give a module and its copies fresh weights, and clear its moments."""
        measured = {id(tensor) for part in measured_parts(module) for tensor in tensors_in(part)}
        renewed = {*map(id, tensors_in(module))} - measured
        left = set(renewed)
        for network in self.networks.values():
            left -= renew_in_network(network, renewed)
        draw_anew(module, left, self._first_values)
        for learned in self.learned:  # a layer may have assigned to its parameters' `data`
            learned.flat.reattach()
        for adam in [one.adam for one in self.networks.values()] + [one.adam for one in self.learned]:
            adam.forget(renewed)
        self._pass_on(renewed)

    def _pass_on(self, changed: set[int]) -> None:
        """Copy the tensors with these ids into all that follow them."""
        for follower in self.followers:
            for own, latest in follower.pairs():
                if id(latest) in changed:
                    own.copy_(latest)
                    changed.add(id(own))


def _adopt_replacements(network: Trainable, kind: str, extra: set[int], placed: set[int], where: str) -> None:
    """Take in the parameters that `__init__` has put into a network, or refuse them.

    Each must be `extra`, that is learned or a following copy, and not yet `placed` in a flat buffer. Both hold ids.
    """
    what = f"{where} replaces the {kind}'s"
    for path, parameter in [*network.flat.replaced()]:
        if parameter is None or id(parameter) not in extra:
            raise InputError(
                f"{what} {path}, which would then not be trained; write into it with copy_(), or give model.{kind} a "
                "network of your own"
            )
        shape = tuple(network.flat.slots[path].memory.shape)
        if parameter.shape != shape:
            raise InputError(f"{what} {path} of the shape {shape} with one of the shape {tuple(parameter.shape)}")
        if id(parameter) in placed:
            raise InputError(f"{what} {path} with one that has a place already; give each place a self.target_of")
        network.adopt(path)
        placed.add(id(parameter))
