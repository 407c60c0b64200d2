"""Questions that the paper leaves open, each with a shipped sweep and its analysis."""

from semdyn.studies import decoupling, ring, schedule
from semdyn.studies.study import Answer, Study

STUDIES = {study.name: study for study in (decoupling.STUDY, schedule.STUDY, ring.STUDY)}
"""The studies by name. `STUDIES[name].answer(summary)` answers one from its sweep's summary."""

__all__ = ["STUDIES", "Answer", "Study"]
