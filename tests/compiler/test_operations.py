"""Values and gradients of what people write, against eager torch."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ddpg.compiler import Executable, compile_graph, trace
from tests.compiler.harness import Case
from tests.compiler.networks import Block

ACTIVATIONS = (
    "relu relu6 elu selu celu gelu silu mish softplus softsign leaky_relu hardtanh hardswish hardsigmoid logsigmoid"
)
UNARY = "abs neg exp expm1 exp2 log log1p log2 log10 sqrt rsqrt reciprocal tanh sigmoid erf sin cos sinh cosh atanh"
UNARY += " asinh square sign floor ceil round trunc isnan isinf isfinite"
POINTWISE = {name: getattr(F, name) for name in ACTIVATIONS.split()} | {
    name: getattr(torch, name) for name in UNARY.split()
}
POINTWISE |= {
    "gelu by tanh": lambda x: F.gelu(x, approximate="tanh"),
    "clamp": lambda x: x.clamp(-0.5, 1) + x.clamp(min=0.25),
    "powers": lambda x: x**3 + x**-1 + x**0.5,
    "any power": lambda x: x.abs() ** 1.7,
    "remainder": lambda x: x % 1.5,
}
SPECIAL = [0, 1e-20, 1e-6, 1e-3, 0.2, 0.34, 0.9, 1, 2.5, 8.9, 9.5, 21, 80, 1e4, 1e12, math.inf, math.nan]
OF_TWO = {
    "extremes": lambda x, y: (
        torch.minimum(x, y) + torch.max(x, y).amin(1, keepdim=True) + x.min(1, keepdim=True).values
    ),
    "extremes over the batch": lambda x, y: x / x.max() + y.amin(0),
    "truth": lambda x, y: torch.where((x > 0) & ~(y > 0) | (x > 1), x, y) * (x < y).any(1, keepdim=True),
    "huber": lambda x, y: F.huber_loss(x, y, delta=0.5, reduction="none") + F.smooth_l1_loss(x, y, beta=0.3),
    "mse and l1": lambda x, y: F.mse_loss(x, y) + F.l1_loss(x, y, reduction="sum"),
    "softmax": lambda x, y: F.cross_entropy(x, y.softmax(1), reduction="none") + x.logsumexp(1),
    "kl and bce": lambda x, y: (
        F.kl_div(x, y.detach().sigmoid(), reduction="none") + F.binary_cross_entropy_with_logits(x, y)
    ),
    "norms": lambda x, y: F.normalize(x) * F.cosine_similarity(x, y)[:, None] + y.norm(1, 1, True),
    "moments": lambda x, y: (x - x.mean(0)) / x.std(0) + y.var(1, keepdim=True) + y.std(),
    "slices and joins": lambda x, y: torch.cat([x[:, 1:4], torch.ones(len(x), 2), y[:, ::2].flip(1)], 1).roll(1, 1),
    "stacks": lambda x, y: torch.stack([x, y * 2]).transpose(0, 1).flatten(1).chunk(3, 1)[1],
    "joins along the batch": lambda x, y: torch.cat([x, y]).tanh().chunk(2)[1] * x,
    "constant indices": lambda x, y: x[:, [0, 2, 2]] * y.index_select(1, torch.tensor([5, 1, 1])),
    "varying indices": lambda x, y: x.gather(1, y.argmax(1, keepdim=True)),
    "a projection": lambda x, y: torch.zeros(len(x), 4).scatter_add(1, (y.sigmoid() * 3).long(), x),
    "padding and running sums": lambda x, y: F.pad(x, (1, 2), value=3.0).cumsum(1),
    "in place": lambda x, y: (z := x * 2, z[:, :2].mul_(3), z.add_(y), z.masked_fill_(y > 1, 0).relu_())[-1],
    "gates": lambda x, y: F.glu(x) + torch.lerp(x, y, 0.3)[:, :3],
    "a matrix for each sample": lambda x, y: (x.view(-1, 2, 3) @ y.view(-1, 3, 2)).diagonal(dim1=1, dim2=2),
    "a covariance": lambda x, y: x.T @ y,
    "constants by sample": lambda x, y: x * torch.arange(len(x))[:, None] + torch.linspace(0, 1, 6),
    "noise": lambda x, y: (
        F.dropout(x, 0.3) + torch.randn_like(y) * torch.rand(len(y), 1) + torch.normal(y.detach(), 0.1)
    ),
    "a distribution": lambda x, y: (d := torch.distributions.Normal(x, y.exp())).log_prob(d.rsample() + 1),
    "masks that are drawn": lambda x, y: x * torch.bernoulli(y.detach().sigmoid()) + y * torch.randint(1, 4, (6,)),
    "an entry of each line": lambda x, y: x[torch.arange(len(x)), y.argmax(1) - 3],
    "subsets": lambda x, y: x[:, torch.randperm(6)[:2]] * y[:, torch.multinomial(torch.ones(6), 2)],
    "columns that are drawn": lambda x, y: x[:, torch.randint(6, (2,))] * y.index_select(1, torch.randint(6, (2,))),
    "a table": lambda x, y: x * torch.linspace(-1, 1, 6)[y.argmax(1), None] + (y * 3).detach().sum(dtype=torch.int64),
    "an index for a part": lambda x, y: x.detach().view(-1, 2, 3).gather(2, y[:, None, :3].argmax(2, True)),
    "labels": lambda x, y: (
        F.cross_entropy(x, y.argmax(1), torch.arange(1.0, 7), ignore_index=2) * F.one_hot(y.argmin(1), 6)
    ),
    "sorting": lambda x, y: x.sort(1).values[:, :4] + y.topk(4).values * y.round().argsort(dim=1, stable=True)[:, 2:],
    "sorting NaN": lambda x, y: x.detach().log().sort(1, True).values + y.detach().log().sort(1).indices,
    "probabilities": lambda x, y: (
        F.binary_cross_entropy(x.sigmoid(), y.detach().sigmoid()) + torch.logaddexp(x, y.sigmoid().logit(0.2))
    ),
    "whole parts": lambda x, y: x.detach().round() // 0.1 + (y * 9).long() // 4 + (y * 9).long() % 4,
    "special numbers replaced": lambda x, y: (x.detach().log() + 1 / y.detach().round()).nan_to_num(1, 2, 3) * x,
    "running products": lambda x, y: x * y.detach().cumprod(1) + sum(torch.std_mean(x, 1, keepdim=True)),
    "an empty slice": lambda x, y: torch.cat([x[:, :0] * 2, y], 1),
    "a product that ignores its start": lambda x, y: torch.baddbmm(
        torch.full((1, 1, 1), math.nan), x.view(-1, 2, 3), y.view(-1, 3, 2), beta=0
    ).tril(),
    "attention": lambda x, y: F.scaled_dot_product_attention(
        *(z.view(-1, 1, 3, 2) for z in (x, y, x + y)), is_causal=True
    ),
}
LAYERS = {
    "layer norm": lambda: nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 7), nn.LayerNorm(7, elementwise_affine=False)),
    "rms norm": lambda: nn.Sequential(nn.Linear(6, 33, bias=False), nn.RMSNorm(33), nn.PReLU(33)),
    "batch norm": lambda: nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 5, bias=False), nn.BatchNorm1d(5).eval()),
    "an embedding": lambda: Block(
        lambda x, table: table(x.argmax(1)) * table(torch.arange(3)).sum(0), nn.Embedding(6, 4, padding_idx=1)
    ),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 4)),
    "a weight that is computed": lambda: nn.utils.parametrize.register_parametrization(
        nn.Linear(6, 4), "weight", nn.Tanh()
    ),
}


@pytest.mark.parametrize("name", POINTWISE)
def test_pointwise_functions_on_ordinary_and_special_numbers(name):
    x = torch.tensor([sign * value for value in SPECIAL for sign in (1, -1)])[:, None]
    x = x if name != "remainder" else x[x.abs() < 100][:, None]
    case = Case(POINTWISE[name], torch.cat([x, 2 * torch.randn(200, 1)]))
    (value, gradient, x), (our_value, our_gradient, _) = case.results()
    if name == "erf":  # on ARM, torch's own is wrong by 1e-7 in single precision, which near 0 is all of it
        value = x.double().erf().float()
    # Eager torch itself gives NaN or a number at an infinite input, depending on the processor.
    is_compared = x.isfinite() | (name != "gelu")
    torch.testing.assert_close(
        our_value[is_compared], value[is_compared], rtol=2e-5, atol=1e-6 * ("gelu" in name) + 1e-30, equal_nan=True
    )
    torch.testing.assert_close(our_gradient[x.isfinite()], gradient[x.isfinite()], rtol=1e-4, atol=5e-6, equal_nan=True)


@pytest.mark.parametrize("samples", [2, 37])
@pytest.mark.parametrize("name", OF_TWO)
def test_functions_of_a_batch(name, samples):
    Case(OF_TWO[name], *torch.randn(2, samples, 6)).check()


def test_an_index_out_of_range_gives_nan_where_torch_would_raise():
    x, index, y = torch.ones(3, 2), torch.zeros(3, 1, dtype=torch.int64), torch.zeros(3, 1)
    program = compile_graph(trace(lambda: y.copy_(x.gather(1, index)), [], [x, index, y], 3))
    Executable(program, [x, torch.tensor([[1], [2], [-1]]), y])()
    assert y.isnan().flatten().tolist() == [False, True, True]


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    module = LAYERS[name]()
    Case(module, torch.randn(19, 6), module=module).check()


@pytest.mark.parametrize(
    "product", [lambda x, w: torch.einsum("bi,eio->beo", x, w), lambda x, w: (x @ w).relu() @ w.mT]
)
def test_an_ensemble_in_one_tensor(product):
    module = nn.ParameterList([torch.randn(3, 6, 20)])
    Case(lambda x: product(x, module[0]), torch.randn(19, 6), module=module).check()


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@pytest.mark.parametrize("samples", [1, 21])
def test_a_recurrent_layer_over_a_window(kind, samples):
    module = kind(3, 9, batch_first=True)
    Case(lambda x: module(x)[0], torch.randn(samples, 5, 3), module=module).check()


def test_noise_goes_through_a_layer_as_samples_do():
    layer = nn.Linear(64, 256)
    case = Case(lambda x: (layer(torch.rand(256, 64)) * x).tanh(), torch.randn(256, 1), module=layer)
    case.check()


def test_zeros_that_go_through_a_layer_hide_no_nan():
    layer = nn.Linear(3, 2, bias=False)
    Case(lambda x: x / layer(x.new_zeros(5, 3)).sum(1, keepdim=True) * 0, torch.randn(5, 2), module=layer).check()
    layer.weight.data[0, 0] = torch.nan
    Case(lambda x: x + layer(x.new_zeros(5, 3)), torch.randn(5, 2), module=layer).check()


def test_the_mean_of_one_sample_goes_on_in_float64():
    Case(lambda x: x.detach().mean().double().sqrt(), torch.rand(1, 1)).check()
