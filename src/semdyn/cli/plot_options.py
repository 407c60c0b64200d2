"""The options of `plot`."""

from argparse import ArgumentParser
from pathlib import Path


def _declare(parser: ArgumentParser) -> None:
    add, scales = parser.add_argument, ["auto", "linear", "log"]
    add("folders", nargs="+", metavar="DIR", help="a sweep's folder; several are compared")
    shown = "a variable, or a function of the dataset as file.py:name; A,B gives a panel each"
    add("--show", action="join", required=True, metavar="NAME", help=shown)
    add("--x", required=True, metavar="AXIS", help="time, an axis, seed, or a dimension like mode")
    add("--by", action="join", metavar="AXIS", help="shown by colour; a second, by open markers")
    add("--y", metavar="AXIS", help="makes it a heat map")
    add("--panels", action="join", metavar="AXIS", help="a panel for each of its values")
    add("--where", action="append", metavar="KEY=VALUE", help="select, as for pull")
    add("--contour", action="join", metavar="LEVEL", help="of a heat map; or none")
    add("--xscale", choices=scales, help="the scale of --x")
    add("--yscale", choices=scales, help="the scale of the values")
    add("--to", type=Path, metavar="FILE", help="a .png, .pdf or .svg (default: a .png in here)")
    add("--data", type=Path, metavar="FILE", help="also write what is drawn to this .csv")


DECLARE = {"plot": _declare}
