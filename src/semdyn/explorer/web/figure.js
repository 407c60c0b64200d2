// Selects the numbers of one figure: panels of curves of points. It computes no statistics.
//
// In a heat map, each curve is a row. The chart, the table and the command are all made from the
// figure, so they cannot disagree.

const MOST = { x: 2000, side: 400, by: 20, panels: 12, legendLetters: 40 };
const EMPTY_STATES = {
  empty: "no seed has a value",
  diverged: "diverged",
  failed: "failed",
  waiting: "not yet run",
  excluded: "not in the sweep",
};

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const allPoints = (figure) =>
  figure.panels.flatMap((panel) => panel.curves.flatMap((curve) => curve.points));

function evenlySpaced(values, most) {
  if (values.length <= most) return values;
  return range(most).map(
    (step) => values[Math.round((step * (values.length - 1)) / Math.max(most - 1, 1))],
  );
}

/** Return the position at which to hold a dimension: the wanted one, or the nearest that is kept. */
function heldPosition(sweep, dim, kept, at) {
  const key = sweep.keys.get(sweep.dims[dim].name);
  const id = at.get(key.name);
  if (id === undefined) {
    return dim === sweep.snapshotDim || dim === sweep.phaseDim ? kept.at(-1) : kept[0];
  }
  if (kept.includes(key.positions.get(id))) return key.positions.get(id);
  const placed = key.scale === "log" ? Math.log : Number;
  const distance = (position) => Math.abs(placed(key.numbers[position]) - placed(Number(id)));
  return kept.reduce((best, position) => (distance(position) < distance(best) ? position : best));
}

/** Read a variable at one place, and say how complete its mean is. */
function readPoint(sweep, { parts }, place) {
  const mean = parts.mean.at(place);
  const { done, missing, diverged, failed } = sweep.status.parts;
  const runs = {
    done: done.at(place),
    missing: missing.at(place),
    diverged: diverged.at(place),
    failed: failed.at(place),
  };
  const ended = runs.done + runs.diverged + runs.failed;
  const count = parts.count?.at(place) ?? NaN;
  let state = "complete";
  if (!ended) state = runs.missing ? "waiting" : "excluded";
  else if (Number.isNaN(mean) && runs.done) state = "empty";
  else if (Number.isNaN(mean)) state = runs.diverged ? "diverged" : "failed";
  else if (count < ended) state = "partial";
  else if (runs.missing) state = "unfinished";
  const [low, high, theory] = [parts.low, parts.high, parts.theory].map(
    (part) => part?.at(place) ?? NaN,
  );
  return { sweep, place, mean, low, high, theory, count, runs, state };
}

/** One sweep's share of a figure: the keys in each role, and where all else is held. */
class Source {
  constructor(sweep, request) {
    this.sweep = sweep;
    this.variable = sweep.variables.get(request.show);
    this.kept = this.variable.parts.mean.kept;
    this.clock = isSeries(sweep, request.show) ? sweep.clocks.get(request.x) : undefined;
    this.keys = Object.fromEntries(
      ROLES.map((role) => [role, keyFor(sweep, request.show, request[role])]),
    );
    this.lacks = ROLES.map((role) =>
      this.keys[role] || (role === "x" && this.clock) ? "" : request[role],
    ).find((name) => name && name !== "seed");

    this.shownDims = unique(Object.values(this.keys).flatMap((key) => key?.dim ?? []));
    this.canSpanPhases =
      Boolean(this.clock) && sweep.phaseDim >= 0 && !this.shownDims.includes(sweep.phaseDim);
    this.spansPhases = this.canSpanPhases && request.allphases === "yes";
    const running = [this.clock ? sweep.snapshotDim : -1, this.spansPhases ? sweep.phaseDim : -1];
    this.heldDims = [...this.kept.keys()].filter(
      (dim) => !this.shownDims.includes(dim) && !running.includes(dim) && sweep.dims[dim].size > 1,
    );
    this.place = sweep.dims.map((_, dim) =>
      this.kept.has(dim) ? heldPosition(sweep, dim, this.kept.get(dim), request.at) : 0,
    );
    this.held = this.heldDims.map((dim) => sweep.dims[dim].captions[this.place[dim]]);
  }

  /** Return a place moved to a value of the key in some role, or nothing if the sweep lacks it. */
  moved(place, role, value) {
    if (!value) return place;
    const key = this.keys[role];
    const position = key.positions.get(value.id);
    if (position === undefined) return undefined;
    if (key.dim === null) return place;
    const { dims, offsets } = this.variable.parts.mean;
    return offsets[dims.indexOf(key.dim)][position] === undefined
      ? undefined
      : place.with(key.dim, position);
  }

  pointsAlongKey(start, values) {
    return values.flatMap((value) => {
      const place = this.moved(start, "x", value);
      return place ? Object.assign(readPoint(this.sweep, this.variable, place), { value }) : [];
    });
  }

  pointsOverTime(start) {
    const { phaseDim, snapshotDim } = this.sweep;
    const { clock, start: phaseStart } = this.clock.parts;
    const starts = this.spansPhases
      ? this.kept.get(phaseDim).map((phase) => start.with(phaseDim, phase))
      : [start];
    return starts.flatMap((first) => {
      let places = this.kept.get(snapshotDim).map((snapshot) => first.with(snapshotDim, snapshot));
      places = places.filter((place) => !Number.isNaN(clock.at(place)));
      const isOneMoment = places.every((place) => clock.at(place) === 0);
      if (isOneMoment) places = places.slice(-1);
      const offset = this.spansPhases ? phaseStart.at(first) : 0;
      return places.map((place) =>
        Object.assign(readPoint(this.sweep, this.variable, place), {
          time: offset + clock.at(place),
        }),
      );
    });
  }

  /** Return the single runs behind a curve over time. */
  seedsOf(points) {
    const { seeds } = this.variable.parts;
    const { seedDim, keys, status } = this.sweep;
    return (seeds?.kept.get(seedDim) ?? []).map((seed) => {
      const places = points.map((point) => point.place.with(seedDim, seed));
      return {
        name: keys.get("seed").words[seed],
        values: places.map((place) => seeds.at(place)),
        diverged: places.some((place) => status.parts.seeds.at(place)),
      };
    });
  }
}

function sourcesOf(request) {
  return sweepsWith(request, request.show).map((sweep) => new Source(sweep, request));
}

/** Return the values that a role shows, and note it if there were too many to show all. */
function shownValues(figure, role, most) {
  const keys = figure.sources.flatMap((source) => source.keys[role] ?? []);
  if (!keys.length) return [undefined];
  const all = valuesOf(keys);
  const kept = all.filter((value) =>
    figure.sources.some((source) => source.moved(source.place, role, value)),
  );
  const shown = evenlySpaced(kept, most);
  if (shown.length < all.length) {
    const [some, total] = [shown.length, all.length].map((count) => count.toLocaleString("en"));
    figure.warnings.push(`It shows ${some} of the ${total} values of ${keys[0].name}.`);
    figure.thinned.push(role);
  }
  return shown;
}

/** Return a key's value as a phrase, such as `200 items`. */
function captionOf({ key, position }) {
  const sweep = SWEEPS.find(({ keys }) => keys.get(key.name) === key);
  const isAxis = key.dim !== null && sweep.dims[key.dim].name === key.name;
  return isAxis ? sweep.dims[key.dim].captions[position] : `${key.name} = ${key.texts[position]}`;
}

/** Select a figure. A request has the overview's fields of a view, and `seeds` for single runs. */
async function selectFigure(request) {
  const figure = { request, sources: [], panels: [], held: [], warnings: [], thinned: [] };
  for (const sweep of chosenSweeps(request)) {
    const source = sweep.variables.has(request.show)
      ? new Source(sweep, request)
      : { lacks: request.show };
    if (source.lacks) {
      figure.warnings.push(`${sweep.name} is left out, since it has no ${source.lacks}.`);
    } else figure.sources.push(source);
  }
  const { sources } = figure;
  await Promise.all(
    sources.map((source) => loadParts(source.variable, source.clock, source.sweep.status)),
  );
  if (!sources.length) return figure;

  // As in `semdyn plot`, each sweep gets a colour if the colours are free, and else its own panels.
  const compared = sources.length > 1;
  figure.overlaid = compared && !request.y && !request.by && !request.panels;
  figure.overTime = Boolean(sources[0].clock);
  figure.label = sources[0].variable.label;
  figure.held = sources[0].held.filter((text) =>
    sources.every((source) => source.held.includes(text)),
  );
  figure.scattered = areSampled(request, request.x, request.y);
  figure.values = {
    x: shownValues(figure, "x", request.y && !figure.scattered ? MOST.side : MOST.x),
    y: shownValues(figure, "y", figure.scattered ? Infinity : MOST.side),
    by: shownValues(figure, "by", MOST.by),
    panels: shownValues(figure, "panels", Math.max(1, Math.floor(MOST.panels / sources.length))),
  };

  const nameOf = (source) =>
    [source.sweep.name, ...source.held.filter((text) => !figure.held.includes(text))].join(", ");
  const curveRole = request.y && !figure.scattered ? "y" : "by";
  let labels = figure.values.by.map((value) => value && captionOf(value));
  if (request.by && labels.join("").length > MOST.legendLetters) {
    labels = figure.values.by.map(({ key, position }) => key.texts[position]);
    figure.legendTitle = request.by;
  }
  const curvesOf = (source, panelPlace) =>
    figure.values[curveRole].flatMap((value, rank) => {
      const start = source.moved(panelPlace, curveRole, value);
      if (!start) return [];
      const points = source.clock
        ? source.pointsOverTime(start)
        : source.pointsAlongKey(start, figure.values.x);
      const seeds = request.seeds === "yes" && source.clock ? source.seedsOf(points) : [];
      if (figure.overlaid) {
        return { source, points, seeds, rank: SWEEPS.indexOf(source.sweep), label: nameOf(source) };
      }
      return { source, points, seeds, rank, value, label: labels[rank] };
    });

  if (figure.overlaid) {
    figure.panels.push({
      title: "",
      curves: sources.flatMap((source) => curvesOf(source, source.place)),
    });
    return figure;
  }
  for (const source of sources) {
    for (const value of figure.values.panels) {
      const place = source.moved(source.place, "panels", value);
      const title = [compared && nameOf(source), value && captionOf(value)]
        .filter(Boolean)
        .join(", ");
      if (place) figure.panels.push({ title, value, curves: curvesOf(source, place) });
    }
  }
  return figure;
}

/** Return the request for the learning curves of the selected point: `upper` or `lower`. */
function curvesRequest(view, which) {
  const show = view[which];
  const [sweep] = sweepsWith(view, show);
  const dims = meanOf(sweep, show).dims.map((dim) => sweep.dims[dim]);
  const by = dims.find((dim) => dim.role === "inner" && dim.size > 1)?.name ?? "";
  const yscale = view[`${which}log`] === "yes" ? "log" : "linear";
  return {
    ...view,
    show,
    x: view.clock,
    y: "",
    by,
    panels: "",
    xscale: view.clockscale,
    yscale,
    allphases: "yes",
  };
}
