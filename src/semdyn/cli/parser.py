"""The parser of the command line.

Each subcommand has a `handler`, written as `module:function` in this package. The handler takes the
parsed arguments, and returns whether its work is complete.
"""

import math
import re
from argparse import (
    Action,
    ArgumentError,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_EPILOG = """\
Start with `semdyn init`, then `semdyn run sweeps/transitions.yaml`,
then `semdyn explore results/transitions`.
Exit status: 0 complete, 1 incomplete, 2 bad input."""
# Kinds of option that several subcommands have.
_DIR: dict[str, Any] = {"type": Path, "metavar": "DIR"}
_PAIRS: dict[str, Any] = {"action": "append", "default": [], "metavar": "KEY=VALUE"}


class _StoreOnce(Action):
    """An option that takes one value. argparse's own would drop all but the last of several."""

    def __call__(self, _: ArgumentParser, parsed: Namespace, value: Any, *__: Any) -> None:
        given = vars(parsed).setdefault("_given", {})
        first = given.setdefault(self.dest, value)
        if first != value:
            raise ArgumentError(self, f"is given twice, as {first} and {value}. Keep one.")
        setattr(parsed, self.dest, value)


class _JoinWithCommas(Action):
    """An option that takes a list with commas. Given again, it adds to the list."""

    def __call__(self, _: ArgumentParser, parsed: Namespace, value: Any, *__: Any) -> None:
        setattr(parsed, self.dest, ",".join(filter(None, (getattr(parsed, self.dest), value))))


class _AppendSetting(Action):
    """`--set`, which may be given again for other keys."""

    def __call__(self, _: ArgumentParser, parsed: Namespace, value: Any, *__: Any) -> None:
        def key(setting: str) -> str:
            return re.sub(r"^(data|network|train|record)\.", "", setting.partition("=")[0].strip())

        for old in parsed.settings:
            if key(old) == key(value) and old != value and "={" not in old:  # mappings may merge
                advice = "Keep one, or give a list in [brackets]."
                raise ArgumentError(self, f"is given twice, as {old} and {value}. {advice}")
        parsed.settings = [*parsed.settings, value]


_SETTINGS: dict[str, Any] = _PAIRS | {"action": _AppendSetting, "dest": "settings"}


def _positive(kind: type[int] | type[float]) -> Callable[[str], float]:
    def read(text: str) -> float:
        with suppress(ValueError):
            value = kind(text)
            if 0 < value < math.inf:
                return value
        number = "whole number" if kind is int else "number"
        raise ArgumentTypeError(f"give a {number} above 0, not {text!r}")

    return read


def add_job_options(parser: ArgumentParser) -> None:
    """Add the options for where results go and how work is cut. None changes a result."""
    add = parser.add_argument
    results = "where each sweep gets its folder (default: results)"
    add("--results", **_DIR, default=Path("results"), help=results)
    device = "auto (default) sends each shard where it is cheapest"
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help=device)
    add("--job-minutes", type=_positive(float), metavar="M", help="a job's length (default: 30)")
    add("--runs-per-job", type=_positive(int), metavar="N", help="in place of --job-minutes")
    add("--checkpoint-seconds", type=_positive(float), metavar="S", help="default: 120")
    memory = "the most that a job may use (default: the device's; on a cluster, 16)"
    add("--memory-gb", type=_positive(float), metavar="G", help=memory)
    add("--cores", type=_positive(int), metavar="N", help="cores to use here (default: all)")


def _add_sweeps(parser: ArgumentParser, count: str | int) -> None:
    parser.add_argument("sweeps", type=Path, nargs=count, metavar="SWEEP", help="a sweep file")
    override = "override a key of the sweep, such as seeds=8 or network.eps0=[1e-4,1e-8]"
    parser.add_argument("--set", **_SETTINGS, help=override)
    add_job_options(parser)


def _add_pull(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a sweep's folder, or HOST:DIR over ssh")
    target = "a .nc, .csv, .xlsx or .parquet file (default: the sweep's name, as .nc)"
    add("--to", type=Path, metavar="FILE", help=target)
    add("--trajectories", action="store_true", help="add the time series")
    add("--where", **_PAIRS, help="select, such as coherence=2, seed=0,1 or eps0=1e-16..1e-4")
    add("--variables", action="join", metavar="A,B", help="only these variables")
    means = "mean, 95%% interval and count over seeds"
    add("--reduce", nargs="?", const="seed", choices=["seed", "seeds"], help=means)
    add("--boundary", action="store_true", help="only where a refined sweep passes its level")
    add("--mirror", **_DIR, help="where to keep what came from HOST (default: in ~/.cache/semdyn)")


def _add_estimate(parser: ArgumentParser) -> None:
    add, kind = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    kind("--threshold", metavar="MEASURE", help="by finite-size scaling (default: item_overlap)")
    kind("--power-law", metavar="MEASURE", help="its exponent along --axis, in place of that")
    add("--axis", metavar="KEY", help="default for a threshold: coherence")
    add("--size", metavar="KEY", help="a threshold's axis of sizes (default: n_items)")
    add("--exponent", type=_positive(float), metavar="X", help="that of the sizes (default: 1/3)")
    add("--where", **_PAIRS, help="select, as for pull")
    add("--json", action="store_true", help="print JSON")


def _add_study(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="decoupling, schedule, ring or stages")
    add("--full", action="store_true", help="the cluster size, in place of the quick one")
    add("--profile", **_DIR, help="run on SLURM with this profile, and wait")
    add("--set", **_SETTINGS, help="see run")
    add_job_options(parser)


def _add_plot(parser: ArgumentParser) -> None:
    add, scales = parser.add_argument, ["auto", "linear", "log"]
    add("folders", nargs="+", metavar="DIR", help="a sweep's folder; several are compared")
    shown = "variables, a function of the dataset as file.py:name, dendrogram, or mds_paths"
    add("--show", action="join", required=True, metavar="NAME", help=shown)
    add("--x", metavar="AXIS", help="time, epoch, an axis, seed, or a dimension like mode")
    add("--by", action="join", metavar="AXIS", help="shown by colour; a second, by open markers")
    add("--y", metavar="AXIS", help="makes it a heat map")
    add("--panels", action="join", metavar="AXIS", help="a panel for each of its values")
    add("--where", action="append", metavar="KEY=VALUE", help="select, as for pull")
    add("--contour", action="join", metavar="LEVEL", help="of a heat map; or none")
    add("--xscale", choices=scales, help="the scale of --x")
    add("--yscale", choices=scales, help="the scale of the values")
    add("--xlim", metavar="LOW,HIGH", help="the ends of the horizontal axis")
    add("--ylim", metavar="LOW,HIGH", help="the ends of the vertical axis")
    add("--ages", action="join", metavar="A,B", help="of a dendrogram or of mds_paths")
    add("--size", metavar="W,H", help="in inches; the height may be left out")
    add("--title", metavar="TEXT", help="the first words of the caption")
    add("--xlabel", metavar="TEXT", help="in labels, $...$ is maths")
    add("--ylabel", action="append", metavar="TEXT", help="once, or for each variable")
    add("--barlabel", action="append", metavar="TEXT", help="that of a colour bar")
    add("--legend", action="append", metavar="TEXT", help="once for each entry, in order")
    add("--to", type=Path, metavar="FILE", help="a .png, .pdf or .svg (default: a .png in here)")
    add("--data", type=Path, metavar="FILE", help="also write what is drawn to this .csv")


def _add_explore(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", metavar="DIR", help="a sweep's folder; several are compared")
    add("--to", type=Path, metavar="FILE", help="an .html file (default: the folder's name)")
    limit = "the most that the file may take (default: 25)"
    add("--max-mb", type=_positive(float), default=25, metavar="MB", help=limit)


def build_parser(arguments: Sequence[str] = ()) -> ArgumentParser:
    """Build the parser. Options that need slow imports are added only if `arguments` need them."""
    parser = ArgumentParser(
        prog="semdyn",
        description="Sweep the learning dynamics of small neural networks.",
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    if "--version" in arguments:
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("semdyn"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: str, summary: str) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        sub = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        sub.set_defaults(handler=handler)
        sub.register("action", None, _StoreOnce)  # the action of every option that names none
        sub.register("action", "join", _JoinWithCommas)
        return sub

    def on_folder(name: str, handler: str, summary: str) -> ArgumentParser:
        sub = command(name, handler, summary)
        folder = "a sweep's folder, such as results/coherence"
        sub.add_argument("folder", metavar="DIR", help=folder)
        return sub

    command("init", "init:init", "copy example sweeps and a site profile into this folder")
    run = command("run", "start:run", "train here what is not done yet, then draw")
    _add_sweeps(run, "+")

    plan = command("plan", "plan:plan", "say what a sweep would cost; writes nothing")
    _add_sweeps(plan, 1)
    plan.add_argument("--profile", **_DIR, help="plan for this cluster")
    plan.add_argument("--json", action="store_true", help="print JSON")

    submit = command("submit", "start:submit", "run on SLURM, under a controller that outlives you")
    _add_sweeps(submit, "+")
    submit.add_argument("--profile", **_DIR, help="your site's Snakemake profile")
    submit.add_argument("--wait", action="store_true", help="stay until the sweep is done")

    status = command("status", "status:status", "show progress, time left and failures")
    several = "a sweep's folder; several, or a folder of them, get a line each (default: results)"
    status.add_argument("folders", nargs="*", default=["results"], metavar="DIR", help=several)
    status.add_argument("--json", action="store_true", help="print JSON")
    watch, period = "repeat until nothing runs any more", _positive(float)
    status.add_argument("--watch", type=period, nargs="?", const=5.0, metavar="SECONDS", help=watch)

    resume = on_folder("resume", "start:resume", "go on as it was started, after any kind of stop")
    resume.add_argument("--wait", action="store_true", help="stay, even if it was started detached")
    on_end = "a shell command to run when the sweep finishes or gives up; it reads the status"
    for starter in (run, submit, resume):
        starter.add_argument("--on-end", metavar="COMMAND", help=on_end)
    on_folder("cancel", "start:cancel", "stop the controller and its jobs; their work is kept")
    prune = on_folder("prune", "prune:prune", "say what a sweep no longer uses, or free it")
    prune.add_argument("--yes", action="store_true", help="delete it")

    doctor = command("doctor", "doctor:doctor", "check this machine or a cluster; say what to fix")
    doctor.add_argument("--profile", **_DIR, help="check this cluster, by a short job of each kind")
    doctor.add_argument("--json", action="store_true", help="print JSON")

    _add_pull(command("pull", "pull:pull", "write the results of whatever is finished"))
    _add_estimate(on_folder("estimate", "estimate:estimate", "estimate a threshold or an exponent"))
    _add_study(command("study", "study:study", "answer a question that the paper leaves open"))

    reproduce = command("reproduce", "study:reproduce", "test the paper's twelve claims")
    reproduce.add_argument("--claims", action="join", metavar="C1,C4", help="default: all")
    reproduce.add_argument("--full", action="store_true", help="more seeds and larger tables")
    reproduce.add_argument("--profile", **_DIR, help="run on this SLURM cluster")
    reproduce.add_argument("--plan", action="store_true", help="only say what it would cost")
    add_job_options(reproduce)

    _add_plot(command("plot", "plot:plot", "draw one figure of one sweep or several"))
    _add_explore(command("explore", "explore:explore", "write a web page to click through results"))

    for name, summary in (
        ("analyze", "predict how your table is learned, and compare that with people"),
        ("exponent", "test whether behavioural similarity is neural similarity squared"),
    ):
        sub = command(name, f"analyze:{name}", summary)
        if name in arguments:  # their options come from the readers' keys, which need NumPy
            from semdyn.cli.analyze_options import ADD_OPTIONS

            ADD_OPTIONS[name](sub)
    return parser
