"""Networks whose flow reduces exactly to a few equations: gated pathways, and softmax.

All start aligned and balanced. The equations have no elementary solution, so SciPy integrates them.
The gated forms follow Saxe, Sodhani and Lewallen (2022).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats

# A trial step past the end of a long plateau may overshoot. This cap keeps its rates finite.
_LARGEST_LOG = 100


def pathway_strengths(
    time: ArrayLike, singular_values: ArrayLike, gains: ArrayLike, start: ArrayLike
) -> Array:
    """Return one mode's strength in each of some gated pathways of two layers.

    The pathways share no weight, their gates g are fixed, and the loss is ½Σ‖y − Σₚ gₚWₚx‖². If all
    the correlations below share their singular vectors, ȧₚ = 2aₚ(sₚ − Σ_q Dₚq·a_q).

    Args:
        time: Times in units of τ.
        singular_values: The mode's value s in Σ gₚyxᵀ over the items, (pathway,).
        gains: Its value D in Σ gₚg_q·xxᵀ, (pathway, pathway).
        start: The strengths at time 0, one for all or (pathway,).

    Returns:
        The strengths, (…time, pathway).

    Example:
        A shared pathway races two private ones, in contexts with the targets 3 and 1.

        >>> pathway_strengths([1, 9], [4, 3, 1], [[2, 1, 1], [1, 1, 0], [1, 0, 1]], start=0.01)
    """
    s, gains, start = floats(singular_values, gains, start)
    return _grow(time, np.broadcast_to(start, s.shape), lambda a: 2 * (s - gains @ a))


def routing_strengths(
    time: ArrayLike, singular_values: ArrayLike, start: float, n_domains: int, n_routes: int
) -> Array:
    """Return each mode's strength along any route through an encoder, a shared layer and a decoder.

    There are m encoders and m decoders, and each encoder trains with k decoders. The loss is
    ½‖Y − W₃W₂W₁‖², summed over those mk routes. If every layer starts at b₀ along a mode, the
    shared one obeys ḃ = k(b² + c)(s − a), with c = (m − 1)b₀² and the strength a = b(b² + c)/m.

    Args:
        time: Times in units of τ.
        singular_values: Those of Y, (mode,).
        start: The strength b₀³ at time 0, above 0.
        n_domains: m.
        n_routes: k.

    Returns:
        The strengths, (…time, mode). They are the same on the routes that are not trained.

    Example:
        >>> routing_strengths([0, 1, 2], [2, 1], start=0.008, n_domains=4, n_routes=2)
    """
    (s,) = floats(singular_values)
    first = np.full(s.shape, np.cbrt(start))

    def outer(shared: Array) -> Array:
        """Return the product of an encoder's and a decoder's weights."""
        return np.asarray((shared**2 + (n_domains - 1) * first**2) / n_domains)

    shared = _grow(time, first, lambda b: n_domains * n_routes * outer(b) * (s / b - outer(b)))
    return shared * outer(shared)


def softmax_strength(time: ArrayLike, n_classes: int, start: float, *, decay: float = 0) -> Array:
    """Return the strength a of two layers whose softmax learns the identity by cross-entropy.

    The logits are a(I − 11ᵀ/K), and ȧ = 2a(K/(eᵃ + K − 1) − decay). Without decay, a grows for
    ever. The right class has the probability 1/(1 + (K − 1)e⁻ᵃ), and the loss is −K times its log.

    Args:
        time: Times in units of τ.
        n_classes: K, the number of items and of features.
        start: The strength at time 0.
        decay: The weight decay.

    Returns:
        The strength at each time.

    Example:
        >>> softmax_strength([0, 3, 30], n_classes=4, start=0.01)
    """

    def rate(strength: Array) -> Array:
        odds = np.exp(-strength)
        return np.asarray(2 * (n_classes * odds / (1 + (n_classes - 1) * odds) - decay))

    return _grow(time, np.array([start]), rate)[..., 0]


def hadamard_strengths(time: ArrayLike, start: ArrayLike, *, decay: float = 0) -> Array:
    """Return the same network's strengths from a start whose modes differ in size.

    The logits are H·diag(a)·Hᵀ/K, where H is Sylvester's Hadamard matrix without its constant
    column, and ȧ = 2a(1 − Hᵀsoftmax(Ha/K) − decay).

    Args:
        time: Times in units of τ.
        start: The K − 1 strengths at time 0, where K is a power of 2.
        decay: The weight decay.

    Returns:
        The strengths, (…time, mode).

    Example:
        >>> hadamard_strengths([0, 3], [0.1, 0.01, 0.001])
    """
    from scipy.linalg import hadamard
    from scipy.special import softmax

    (start,) = floats(start)
    signs = hadamard(len(start) + 1)[:, 1:]
    # As the probabilities sum to 1, this form of 1 − Hᵀp loses no digits once the first is near 1.
    return _grow(time, start, lambda a: 2 * (softmax(signs @ a / len(signs)) @ (1 - signs) - decay))


def _grow(time: ArrayLike, start: Array, rate: Callable[[Array], Array]) -> Array:
    """Solve ȧ = a·rate(a) for the e-folds of growth, which keeps the digits of a tiny start."""
    from scipy.integrate import solve_ivp

    times, places = np.unique(np.asarray(time, dtype=np.float64), return_inverse=True)
    folds = np.zeros((len(times), len(start)))
    with np.errstate(divide="ignore"):
        logs = np.log(start)

    def strengths(folds: Array) -> Array:
        return np.asarray(np.exp(np.minimum(logs + folds, _LARGEST_LOG)))

    if times[-1] > 0:
        span = 0, times[-1]
        solution = solve_ivp(
            lambda _, y: rate(strengths(y)), span, folds[0], "LSODA", times, rtol=1e-13, atol=1e-13
        )
        if not solution.success:
            raise ArithmeticError(solution.message)
        folds = solution.y.T
    return strengths(folds)[places]
