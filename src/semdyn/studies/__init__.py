"""Tests of the paper's claims, and studies of the questions that it leaves open.

Both read sweeps that ship with semdyn. `semdyn reproduce` judges the `claims`, and `semdyn study`
answers one of `STUDIES`.
"""

from semdyn.studies import decoupling, ring, schedule, stages
from semdyn.studies.study import Answer, Study

STUDIES = {module.STUDY.name: module.STUDY for module in (decoupling, schedule, ring, stages)}
"""The studies by name. `STUDIES[name].answer(summary)` answers one from its sweep's summary."""

__all__ = ["STUDIES", "Answer", "Study"]
