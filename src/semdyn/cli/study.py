"""The command `study`."""

from argparse import Namespace

from semdyn.api import open_summary
from semdyn.cli.arguments import load_all, options_of
from semdyn.cli.start import say, start
from semdyn.errors import InputError, suggest
from semdyn.store.block import Status
from semdyn.store.outputs import check_output
from semdyn.studies import STUDIES
from semdyn.studies.answer_report import as_text, publish


def study(arguments: Namespace) -> bool:
    """Run a study's sweep, here or on a cluster, and answer its question from what is done."""
    if arguments.name not in STUDIES:
        raise InputError(f"there is no study {arguments.name}. {suggest(arguments.name, STUDIES)}")
    chosen = STUDIES[arguments.name]
    settings = [*(chosen.full_settings() if arguments.full else []), *arguments.settings]
    ((store, sweep),) = load_all([chosen.sweep_file], arguments.results / "studies", settings)
    chosen.check(sweep)
    for name in ("report.html", "estimates.json"):
        check_output(store.root / "study" / name)
    complete = start([(store, sweep)], options_of(arguments, cluster=arguments.profile is not None))

    summary = open_summary(store.root)
    if not (summary["status"] == Status.DONE).any():
        say("No run has a result, so there is nothing to analyse.")
        return False
    answer = chosen.answer(summary)
    report = publish(chosen, answer, summary, store.root / "study")
    say(f"\n{as_text(chosen, answer)}\n\nSee {report}, with the figure and the JSON beside it.")
    return complete
