"""Questions that the paper leaves open, each with a shipped sweep and its analysis."""

from semdyn.studies import decoupling, ring, schedule, stages
from semdyn.studies.study import Answer, Study

STUDIES = {each.STUDY.name: each.STUDY for each in (decoupling, schedule, ring, stages)}
"""The studies by name. `STUDIES[name].answer(summary)` answers one from its sweep's summary."""

__all__ = ["STUDIES", "Answer", "Study"]
