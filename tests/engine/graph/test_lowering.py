"""Traced graphs against eager torch, on other values than those of the trace."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from compiled_ops import compiled
from numpy.testing import assert_allclose, assert_array_equal
from plain import seeds
from torch import nn

from semdyn.engine.compiler.ir import SINGLE
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.graph import Unsupported, matrix_shape, trace


def in_place(x):
    y = x * 1.5
    row, corner = y[0], y.T[-1:, -1:]
    y.add_(x).tanh_()
    y = y.clone()
    y[:, -1] = y[:, 0] * 2
    y[-1] = 0.3
    y[x < -0.5] = 0.1
    return y + row + corner


def filled_in(x):
    out = torch.full_like(x, 0.25)
    out[:, :1] += x[:, -1:]
    return out


def straight_through(x):
    return x + (x.round() - x).detach()


def positions(x):
    return torch.arange(x.numel(), dtype=x.dtype).reshape(x.shape)


# Each maps a matrix to one of the same shape.
ENTRYWISE = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "relu in place": lambda x: F.relu(x + 0, inplace=True),
    "leaky relu": lambda x: F.leaky_relu(x, 0.2),
    "gelu": F.gelu,
    "gelu by tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "softplus": lambda x: F.softplus(x, beta=2, threshold=3),
    "elu": lambda x: F.elu(x, 0.7),
    "elu in place": lambda x: F.elu(x + 0, inplace=True),
    "selu": F.selu,
    "celu": lambda x: F.celu(x, 0.6),
    "mish": F.mish,
    "hardtanh": F.hardtanh,
    "relu6": F.relu6,
    "softsign": F.softsign,
    "softshrink": F.softshrink,
    "log sigmoid": F.logsigmoid,
    "abs": torch.abs,
    "sign": lambda x: x.sign() * x,
    "clamp": lambda x: x.clamp(-0.5, 1) + x.clamp(min=0) + x.clamp(max=0.5),
    "maximum": lambda x: torch.maximum(x, x.flip(0)) - torch.min(x, x.flip(1)),
    "where": lambda x: torch.where((x > 0) & ~(x >= 1) | (x == -1), x, 0.1 * x),
    "mask": lambda x: (x <= 0).float() * x + (x != 1) * x.masked_fill(x < -0.5, 2.0),
    "powers": lambda x: x**2 - x**3 / 4 + (x * x + 1) ** -1.5 + (x * x + 0.5) ** 0.3,
    "exponents": lambda x: 0.9**x + 2 ** x.tanh() + (x * x + 1) ** x.tanh(),
    "exp": lambda x: torch.exp(-x * x) + torch.expm1(x.tanh()) + torch.erf(x),
    "log": lambda x: torch.log(x * x + 0.1) + torch.log1p(x * x) + torch.log2(x * x + 2),
    "roots": lambda x: (x * x + 1).sqrt() + (x * x + 1).rsqrt() + (x * x + 1).reciprocal(),
    "rounding": lambda x: straight_through(x) + x.floor() + x.ceil() - x.trunc(),
    "lerp": lambda x: torch.lerp(x, x * x, 0.3).addcmul(x, x, value=0.1).sub(x, alpha=0.2),
    "huber": lambda x: F.huber_loss(x, x.flip(0) * 2, reduction="none"),
    "mse": lambda x: F.mse_loss(x, x.flip(0), reduction="none"),
    "logits": lambda x: F.binary_cross_entropy_with_logits(
        x, x.detach().sigmoid().flip(0), reduction="none"
    ),
}
MIXING = {
    "softmax": lambda x: x.softmax(-1) + x.softmax(0),
    "log softmax": lambda x: x.log_softmax(-1) + x.log_softmax(0),
    "logsumexp": lambda x: x - x.logsumexp(1, keepdim=True),
    "sums": lambda x: x + x.sum(0) * 0.1 - x.mean(1, keepdim=True) + x.mean(),
    "extremes": lambda x: x - x.max(1, keepdim=True).values + x.amin(0) + x.max(),
    "gather": lambda x: x * x.gather(1, x.argmin(1, keepdim=True)),
    "embedding": lambda x: F.embedding(x.argmax(1), x.T @ x) + F.embedding(torch.arange(len(x)), x),
    "classes": lambda x: x * F.cross_entropy(x, x.argmin(1), reduction="none")[:, None],
    "counts": lambda x: x * (x > 0).sum(1, keepdim=True) + (x > 1).any(0) + (x > 0).all(),
    "norms": lambda x: x / (1 + x.norm()) + x.norm(1, 0) * 0.1 + F.normalize(x, dim=1),
    "spread": lambda x: x * x.var(0, correction=0) + torch.cat([x, x + 1]).std(),
    "layer norm": lambda x: F.layer_norm(x, x.shape[1:], x[0], x[-1], eps=0.1),
    "rms norm": lambda x: F.rms_norm(x, x.shape[1:], eps=0.1),
    "products": lambda x: 0.2 * (x @ x.T) @ x + x[:, :1] @ x[:1],
    "vectors": lambda x: torch.outer(x @ x[0], x[:, 0] @ x) * 0.1 + x[0] @ x[-1],
    "einsum": lambda x: torch.einsum("ij,kj,kl->il", x, x, x) * 0.1,
    "identity": lambda x: torch.eye(len(x), dtype=x.dtype) @ x,
    "table": lambda x: x * positions(x).cos() + x.tril(),
    "chunks": lambda x: torch.cat([part.tanh() for part in x.chunk(2, 1)][::-1], 1),
    "slices": lambda x: torch.cat([x[1:], x[:1] * 2]) + x[::2].sum(0) + x[-1, 0],
    "padding": lambda x: F.pad(x, (1, 0))[:, :-1] + F.pad(x, (0, 0, 0, 1), value=0.4)[1:],
    "reshapes": lambda x: x.T.reshape(x.shape) + x.flatten().tanh().view(x.shape[::-1]).T,
    "expand": lambda x: x[:1].expand_as(x).tanh() + x.unsqueeze(1).squeeze(1).roll(1, 1),
    "stack": lambda x: torch.stack([x, x * x]).tanh().mean(0),
    "diagonal": lambda x: x + x.diagonal().sum(),
    "in place": in_place,
    "filled in": filled_in,
}
OPERATIONS = ENTRYWISE | MIXING


def with_gradients(function):
    """The function's result and its backward pass. The last argument is the result's cotangent."""

    def both(*tensors):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors[:-1]]
        result = function(*leaves)
        return [result, *torch.autograd.grad(result, leaves, tensors[-1], materialize_grads=True)]

    return both


def draw(seed, shapes):
    rng = np.random.default_rng(seed)
    return [torch.tensor(rng.normal(size=shape)) for shape in shapes]


def matrices(tensors):
    return [x.detach().double().numpy().reshape(matrix_shape(x.shape)) for x in tensors]


def on_numpy(graph, constants, tensors):
    with np.errstate(all="ignore"):
        return graph.run(NUMPY, matrices(tensors), constants[None])


def on_machine(graph, constants, tensors, **options):
    arrays = constants[None], *matrices(tensors)
    return compiled(lambda xp, row, *inputs: graph.run(xp, inputs, row), *arrays, **options)


def assert_same(found, function, tensors, tolerance=1e-11):
    for ours, theirs in zip(found, matrices(function(*tensors)), strict=True):
        assert ours.shape == theirs.shape
        scale = max(np.abs(theirs[np.isfinite(theirs)]).max(initial=0), 1)
        assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_and_its_gradient(name):
    function = with_gradients(OPERATIONS[name])
    for shape in (3, 4), (1, 2):
        traced, tensors = trace(function, draw(0, [shape] * 2)), draw(1, [shape] * 2)
        assert_same(on_numpy(*traced, tensors), function, tensors)


@pytest.mark.parametrize("name", ENTRYWISE)
def test_kinks_and_ties_get_torchs_subgradients(name):
    function = with_gradients(ENTRYWISE[name])
    x = torch.tensor([[-1, 0, 1, 0.5], [-0.5, 0, 1.5, 6], [-1, 2.5, -3, 3]], dtype=torch.float64)
    tensors = [x, *draw(1, [x.shape])]
    assert_same(on_numpy(*trace(function, draw(0, [x.shape] * 2)), tensors), function, tensors)


def test_compiled_code_keeps_nan_and_infinity_as_torch_does():
    def function(x, y):
        simple = [torch.relu, torch.exp, torch.log, torch.sqrt, torch.erf, F.softplus, F.elu]
        return [
            *(f(x) for f in simple),
            *(x * 0, x.clamp(0, 1), x**y, x**3, x**0.7, x == y, x != y, x.isnan(), x.sign()),
            *(torch.maximum(x, y), x.amax(0), x.argmax(0), (x + y).softmax(0)),
        ]

    numbers = torch.tensor([-math.inf, -3, -1, -0.5, 0, 1, 2, math.inf, math.nan]).double()
    tensors = torch.meshgrid(numbers[1:], numbers[[1, 3, 4, 5, 6, 8]], indexing="xy")
    traced = trace(function, draw(0, [tensors[0].shape] * 2))
    assert_same(on_machine(*traced, tensors), function, tensors)


def random_program(seed):
    """A function of two matrices and two weights, whose steps reuse any of the earlier results."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 2, 3, 5, 8, 9], size=2).tolist()
    names = rng.choice(list(OPERATIONS), size=4)
    picks = rng.integers(100, size=(len(names), 3))

    def function(x, flipped, weights, bias):
        results = [x, flipped.T]
        for name, (first, second, how) in zip(names, picks, strict=True):
            a, b = results[first % len(results)], results[second % len(results)]
            mixed = [a + b, a * b, F.linear(a, weights, bias), a @ weights - b][how % 4]
            results.append(OPERATIONS[name](2 * mixed.tanh()))
        return sum(results[2:])

    shape = rows, columns
    return with_gradients(function), [shape, shape[::-1], (columns, columns), (columns,), shape]


@pytest.mark.parametrize("seed", seeds(2, 5))
def test_random_programs_compile_to_torchs_numbers_and_the_same_bits_in_lanes(seed):
    function, shapes = random_program(seed)
    traced, tensors = trace(function, draw(0, shapes)), draw(1, shapes)
    found = on_machine(*traced, tensors)
    assert_same(found, function, tensors)
    for alone, in_lanes in zip(found, on_machine(*traced, tensors, lanes=True), strict=True):
        assert_array_equal(alone, in_lanes)


def test_float32_compiles():
    function, shapes = random_program(1)
    examples, tensors = ([x.float() for x in draw(seed, shapes)] for seed in (0, 1))
    found = on_machine(*trace(function, examples), tensors, element=SINGLE)
    assert_same(found, function, tensors, tolerance=1e-4)


@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, nn.LSTMCell, nn.RNN, nn.GRU])
def test_recurrent_layers(kind):
    layer = kind(3, 4).double()
    names = [name for name, _ in layer.named_parameters()]

    def ticks(x, *weights):
        given = dict(zip(names, weights, strict=True))
        if isinstance(layer, nn.RNNBase):
            return torch.func.functional_call(layer, given, x.expand(3, 5, 3))[0][-1]
        state = None
        for _ in range(3):
            state = torch.func.functional_call(layer, given, (x, state))
        return state[0] if kind is nn.LSTMCell else state

    function = with_gradients(ticks)
    shapes = [(5, 3), *(weights.shape for weights in layer.parameters()), (5, 4)]
    tensors = draw(1, shapes)
    assert_same(on_numpy(*trace(function, draw(0, shapes)), tensors), function, tensors)


def test_gradients_by_torch_func_and_by_an_own_backward_pass():
    class Halving(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.sign())
        backward = staticmethod(lambda ctx, gradient: gradient / 2)

    def by_torch_func(x, y):
        return [torch.func.grad(lambda x: (MIXING["table"](x).flip(0) * y).sum())(x)]

    tensors = draw(1, [(2, 3)] * 2)
    for function in by_torch_func, with_gradients(Halving.apply):
        assert_same(on_numpy(*trace(function, draw(0, [(2, 3)] * 2)), tensors), function, tensors)


def test_functions_that_differ_only_in_their_numbers_have_one_graph():
    def scaled(gain, seed):
        (table,) = draw(seed, [(3, 3)])
        return lambda x: [F.leaky_relu(x @ table, gain / 7) * gain]

    tensors = draw(0, [(2, 3)])
    (first, _), (second, constants) = trace(scaled(2, 1), tensors), trace(scaled(0.3, 2), tensors)
    assert first == second
    assert_same(on_numpy(first, constants, tensors), scaled(0.3, 2), tensors)


def test_a_graph_runs_without_torch():
    graph, _ = trace(lambda x: [x.tanh()], draw(0, [(1, 1)]))
    script = (
        "import pickle, sys, numpy as np; from semdyn.engine.dynamics.ops import NUMPY;"
        "one = np.ones((1, 1)); (y,) = pickle.load(sys.stdin.buffer).run(NUMPY, [one], one);"
        "print(y.item(), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(graph))
    number, loaded = printed.split()
    assert (float(number), loaded) == (pytest.approx(math.tanh(1)), b"False")


def test_a_backward_pass_shares_the_forward_pass_and_one_hot_inputs_need_no_product():
    def network(first, second):
        return (torch.eye(6, dtype=first.dtype) @ first.T).tanh() @ second.T

    function, shapes = with_gradients(network), [(4, 6), (5, 4), (6, 5)]
    (graph, constants), tensors = trace(function, draw(0, shapes)), draw(1, shapes)
    assert graph.multiplications == 3 * 6 * 4 * 5
    *weights, cotangent = matrices(tensors)
    begun = graph.begin(NUMPY, weights, constants[None])
    assert [output is None for output in begun.outputs] == [False, True, True]
    assert_same(begun.finish([cotangent]), function, tensors)


def caught(x):
    try:
        return x * x.sum().item()
    except Exception:
        return x


COUNTER, CALLS = torch.zeros(1), []


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x if x.sum() > 0 else -x, "reads a tensor's values"),
        (lambda x: x * float(x.numpy().sum() > -100), "reads a tensor's values"),
        (caught, "reads a tensor's values"),
        (lambda x: F.dropout(x, 0.5), "random numbers"),
        (lambda x: x + torch.randn(3), "random numbers"),
        (lambda x: x.float().double(), "converts float64 numbers to float32"),
        (lambda x: x.long() * x, "converts float64 numbers to int64"),
        (lambda x: (x > 0).float() / 3 * x, "computes in float32"),
        (lambda x: ((x > 0) + (x > -1)) * x, "computes in bool"),
        (lambda x: x.view(torch.int64) * x, "another dtype"),
        (lambda x: x.mul_(2), "in place"),
        (lambda x: x + COUNTER.add_(1), "in place"),
        (lambda x: x * (CALLS.append(0) or len(CALLS)), "other numbers than torch"),
        (lambda x: x[x > 0], "`index`"),
        (lambda x: x[0, 0].expand(5000, 5000).tanh(), "large"),
        (lambda x: x.sort().values, "`sort`"),
        (lambda x: torch.stack([x, x]) @ torch.stack([x, x]), "stacks of matrices"),
        (lambda x: sum(torch.matrix_power(x + n, 7) for n in range(99)), "too many operations"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused_with_the_reason(function, reason):
    with pytest.raises(Unsupported, match=reason):
        trace(lambda x: [function(x)], draw(0, [(3, 3)]))
    assert COUNTER == 0
