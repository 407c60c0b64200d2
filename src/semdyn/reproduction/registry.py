"""Every claim, in order."""

from semdyn.reproduction.claim import Claim
from semdyn.reproduction.claims import (
    basic_level,
    brains,
    coherence,
    differentiation,
    dynamics,
    forms,
    illusions,
    induction,
    minimum_norm,
    nonlinear,
    stages,
    typicality,
)

CLAIMS: dict[str, Claim] = {
    claim.id: claim
    for claim in (
        dynamics.CLAIM,
        stages.CLAIM,
        differentiation.CLAIM,
        illusions.CLAIM,
        typicality.CLAIM,
        coherence.CLAIM,
        basic_level.CLAIM,
        forms.CLAIM,
        induction.CLAIM,
        minimum_norm.CLAIM,
        brains.CLAIM,
        nonlinear.CLAIM,
    )
}
