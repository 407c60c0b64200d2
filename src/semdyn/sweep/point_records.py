"""The stored form of a list of points, in which each phase is written once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from semdyn.sweep.point import Inputs, Point

# Marks the record of a point that is not in the list, but is an earlier phase of one that is.
EARLIER = "earlier"


def points_to_json(points: Sequence[Point]) -> list[dict[str, Any]]:
    """A record for each point, and then one for each earlier phase that is not among them."""
    records = [point.to_json() for point in points]
    written = {point.id for point in points}
    for point in points:
        phase = point.previous
        while phase and phase.id not in written:
            written.add(phase.id)
            records.append(phase.to_json() | {EARLIER: True})
            phase = phase.previous
    return records


def points_from_json(records: Sequence[Mapping[str, Any]], inputs: Inputs) -> list[Point]:
    """The inverse of `points_to_json`. Points that follow the same phase share its object."""
    by_id = _by_id(records)
    points: dict[str | None, Point] = {}
    for name in by_id:
        unbuilt = []
        while name is not None and name not in points:
            unbuilt.append(by_id[name])
            name = by_id[name].get("previous")
        for record in reversed(unbuilt):
            previous = points.get(record.get("previous"))
            points[record["id"]] = Point.from_json(record, previous, inputs)
    return [points[record["id"]] for record in records if EARLIER not in record]


def _by_id(records: Iterable[Mapping[str, Any]]) -> dict[Any, dict[str, Any]]:
    """All records as `Point.to_json` writes them. Formats 2 and 3 nest each earlier phase's."""
    flat: dict[str, dict[str, Any]] = {}
    pending = list(records)
    for record in pending:
        if record["id"] in flat:
            continue
        flat[record["id"]] = own = dict(record)
        own.pop(EARLIER, None)
        if isinstance(record.get("previous"), Mapping):
            own["previous"] = record["previous"]["id"]
            pending.append(record["previous"])
    return flat
