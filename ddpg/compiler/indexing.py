"""Rules for the operations that pick or place entries. They get the tracer, which knows whether an index varies.

A constant index only moves data. One that varies is compared with every place that it could name.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, where

RULES: dict[str, Callable[..., Any]] = {}
_MOST_COMPARED = 256  # places along an axis, each of which is compared with every entry


def rule(function: Callable[..., Any]) -> Callable[..., Any]:
    RULES[function.__name__] = function
    return function


def _places(x: Tensor) -> Tensor:
    return torch.arange(x.numel()).view(x.shape)


def _put(tracer: Any, x: Tensor, places: Tensor, values: Any, accumulate: bool) -> Tensor:
    """`x` with `values` at constant `places` of its flat form, or added there. A place may be named more than once."""
    values = torch.as_tensor(values, dtype=x.dtype).expand(places.shape).flatten()
    flat = places.flatten()
    result = x.flatten()
    left = np.arange(len(flat))[::-1]
    while len(left):
        turn = np.unique(flat.numpy()[left], return_index=True)[1]
        chosen = torch.tensor(left[turn])
        left = np.delete(left, turn)
        if not accumulate:
            return result.index_put([flat[chosen]], values[chosen]).view(x.shape)
        result = result + tracer.no_gradient(x, [x.numel()]).index_put([flat[chosen]], values[chosen])
    return result.view(x.shape)


def _matches(x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Tensor]:
    """`x` with `dim` last, and whether each entry of `index` names each of its places: (..., entry, place)."""
    x = x.movedim(dim, -1)
    index = index.movedim(dim, -1)
    return x, index[..., None] == torch.arange(x.shape[-1])


def _or_nan(picked: Tensor, index: Tensor, size: int) -> Tensor:
    """NaN where the index is out of range, since compiled code cannot raise an error as torch does."""
    return where((index >= 0) & (index < size), picked, math.nan) if picked.is_floating_point() else picked


@rule
def gather(tracer: Any, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    if not tracer.varies(index):
        return x.flatten()[_places(x).gather(dim, index)]
    x, matches = _matches(x, dim, index)
    x = x[tuple(map(slice, matches.shape[:-2]))]
    return _or_nan(where(matches, x[..., None, :], 0).sum(-1).to(x.dtype).movedim(-1, dim), index, x.shape[-1])


def _as_gather(tracer: Any, x: Tensor, indices: Sequence[Any]) -> tuple[int, Tensor, list[int]] | None:
    """For `x[:, index]` on any axis, or `x[torch.arange(len(x)), index]`: `gather`'s arguments, and the shape."""
    *before, index = indices
    dim = len(before)
    if not tracer.varies(index) or index.dtype == torch.bool or tracer.varies(before) or x.shape[dim] > _MOST_COMPARED:
        return None
    index = where(index < 0, index + x.shape[dim], index).long()
    if all(one is None for one in before):
        left = x.shape[:dim]
        right = x.shape[dim + 1 :]
        return dim, index.reshape(-1, *[1] * len(right)).expand(*left, -1, *right), [*left, *index.shape, *right]
    if x.ndim == 2 and index.shape == x.shape[:1] and torch.equal(before[0].long(), torch.arange(len(x))):
        return (1, index[:, None], [len(x)]) if before[0].dtype != torch.bool else None
    return None


@rule
def index(tracer: Any, x: Tensor, indices: Sequence[Any]) -> Any:
    picks = _as_gather(tracer, x, indices)
    if not picks:
        return NotImplemented
    dim, index, shape = picks
    return x.gather(dim, index).reshape(shape)


@rule
def index_select(tracer: Any, x: Tensor, dim: int, index: Tensor) -> Any:
    return (
        torch.ops.aten.index(x, [*[None] * (dim % x.ndim), index.view(-1)]) if tracer.varies(index) else NotImplemented
    )


@rule
def embedding(tracer: Any, table: Tensor, index: Tensor, *_: Any) -> Tensor:
    return torch.ops.aten.index(table, [index])


@rule
def embedding_dense_backward(tracer: Any, grad: Tensor, index: Tensor, lines: int, padding: int, scales: bool) -> Any:
    if scales:
        return NotImplemented
    grad = grad if padding < 0 else where((index == padding)[..., None], 0.0, grad)
    return grad.new_zeros(lines, grad.shape[-1]).index_put([index], grad, True)


@rule
def sort(tracer: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    """Each entry's rank is the count of those that go before it. NaN is the largest, and ties keep their order."""
    if x.ndim == 0 or x.shape[dim] > _MOST_COMPARED:
        raise tracer.refuse(f"is only compiled for 1 to {_MOST_COMPARED} entries")
    places = torch.arange(x.shape[dim])
    x = x.movedim(dim, -1)
    own = x[..., None]
    other = x[..., None, :]
    low, high = (own, other) if descending else (other, own)
    is_tie = (own == other) | (own.isnan() & other.isnan())
    rank = where(is_tie, places < places[:, None], (low < high) | high.isnan()).sum(-1)
    matches = rank[..., None, :] == places[:, None]
    values, order = (where(matches, part, 0).sum(-1).movedim(-1, dim) for part in (other, places))
    return values.to(x.dtype), order


@rule
def topk(tracer: Any, x: Tensor, count: int, dim: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    if not is_sorted:  # torch promises no order then
        return NotImplemented
    return tuple(part.narrow(dim, 0, count) for part in sort(tracer, x, dim, largest))


@rule
def scatter(tracer: Any, x: Tensor, dim: int, index: Tensor, values: Any, reduce: str | None = None) -> Any:
    if reduce not in (None, "add"):
        return NotImplemented
    values = values[tuple(map(slice, index.shape))] if isinstance(values, Tensor) else x.new_full(index.shape, values)
    if not tracer.varies(index):
        return _put(tracer, x, _places(x).gather(dim, index), values, bool(reduce))
    if any(index.shape[axis] != x.shape[axis] for axis in range(x.ndim) if axis != dim % x.ndim):
        raise tracer.refuse("has an index that depends on the data, and is smaller than the tensor")
    x, matches = _matches(x, dim, index)
    values = values.movedim(dim, -1)[..., None]
    if reduce:
        return (x + where(matches, values, 0).sum(-2)).movedim(-1, dim)
    for match, value in zip(matches.unbind(-2), values.unbind(-2), strict=True):
        x = where(match, value, x)
    return x.movedim(-1, dim)


@rule
def scatter_add(tracer: Any, x: Tensor, dim: int, index: Tensor, values: Tensor) -> Tensor:
    return scatter(tracer, x, dim, index, values, "add")


@rule
def index_put(tracer: Any, x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False) -> Any:
    if len(indices) == 1 and indices[0].dtype == torch.bool and not values.ndim and not accumulate:
        return where(indices[0].view(*indices[0].shape, *[1] * (x.ndim - indices[0].ndim)), values, x)
    picks = _as_gather(tracer, x, indices)
    if picks:
        dim, index, shape = picks
        return scatter(tracer, x, dim, index, values.expand(shape).reshape(index.shape), "add" if accumulate else None)
    if not accumulate or tracer.varies(indices):
        return NotImplemented
    return _put(tracer, x, torch.ops.aten.index(_places(x), indices), values, True)


@rule
def _index_put_impl_(
    tracer: Any, x: Tensor, indices: Any, values: Tensor, accumulate: bool = False, _: Any = None
) -> Tensor:
    return x.copy_(torch.ops.aten.index_put(x, indices, values, accumulate))


@rule
def index_add(tracer: Any, x: Tensor, dim: int, index: Tensor, values: Tensor, alpha: float = 1) -> Any:
    return torch.ops.aten.index_put(x, [*[None] * (dim % x.ndim), index], values * alpha, True)


@rule
def constant_pad_nd(tracer: Any, x: Tensor, widths: Sequence[int], value: float = 0) -> Tensor:
    return torch.cat([x.flatten(), x.new_full([1], value)])[torch.constant_pad_nd(_places(x), widths, -1)]


def _around(view: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The gradient of a view: its own where it lies, and none around it."""

    def backward(tracer: Any, grad: Tensor, shape: Sequence[int], *where_it_lies: Any) -> Tensor:
        whole = tracer.no_gradient(grad, shape)
        view(whole, *where_it_lies).copy_(grad)
        return whole

    return backward


def _extreme(reduce: Callable[..., Tensor]) -> Callable[..., Any]:
    def extreme(tracer: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is None:
            return reduce(x)
        is_chosen = ((x == reduce(x, dim, True)) | x.isnan()).movedim(dim, -1)
        first = where(is_chosen, torch.arange(x.shape[dim]), x.shape[dim]).movedim(-1, dim).amin(dim, keepdim)
        return reduce(x, dim, keepdim), first

    return extreme


# These follow their rule even for a constant gradient, so that the zeros around it are known for what they are.
VIEW_GRADIENTS = ("slice_backward", "select_backward", "diagonal_backward")
for _name in VIEW_GRADIENTS:
    RULES[_name] = _around(getattr(torch.ops.aten, _name.removesuffix("_backward")))
for _name, _reduce in (("min", torch.amin), ("max", torch.amax)):
    RULES[_name] = _extreme(_reduce)
    RULES[f"arg{_name}"] = lambda tracer, x, dim=None, keepdim=False, name=_name: (
        NotImplemented if dim is None else RULES[name](tracer, x, dim, keepdim)[1]
    )
