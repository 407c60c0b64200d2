"""The coefficients of Dormand and Prince's eighth-order method and of its dense output."""

import numpy as np
from scipy.integrate import DOP853

from semdyn.arrays import Array
from semdyn.engine.problem import padded

# Stages 1 to 11 make the step, 12 is the rate at its end, and 13 to 15 serve the dense output.
STAGES, END = 16, 12
TABLEAU = np.vstack(
    [padded(DOP853.A, (END, STAGES)), padded(DOP853.B[None], (1, STAGES)), DOP853.A_EXTRA]
)


def _outputs() -> Array:
    first, last, step = np.eye(STAGES)[0], np.eye(STAGES)[END], TABLEAU[END]
    errors = padded(np.stack([DOP853.E5, DOP853.E3]), (2, STAGES))
    # Once a mode is learned, steps grow to the edge of stability, where the dense output errs by
    # far more than the step's end does. For y' = −λy it errs by 1/800 of its last term, whatever λ.
    within = DOP853.D[-1] / 800
    return np.vstack([errors, within, first - step, 2 * step - first - last, DOP853.D])


# Weights on the stages: for two estimates of the error at a step's end, one of the error within it,
# and the six terms of `Path.bends`.
OUTPUTS, ESTIMATES = _outputs(), 3
