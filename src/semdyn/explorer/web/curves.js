// Plotly's traces for points against a key, and for curves over time.

const FEW_BARS = 10;
const MOST_BARS = 300;
const MOST_PHASE_LINES = 12;

function colourOf(figure, { rank }) {
  const { distinct, ordered } = CONTENT.colours;
  const count = figure.overlaid ? SWEEPS.length : figure.values.by.length;
  const { keys, sweep } = figure.sources[0];
  const isOrdered = keys.by?.numeric && sweep.dims[keys.by.dim]?.role === "axis" && count > 4;
  if (!isOrdered && count <= distinct.length) return distinct[rank];
  const last = 0.88 * (ordered.length - 1); // the yellow beyond is too pale for a line
  return ordered[Math.round((last * rank) / (count - 1))];
}

function bandTrace(points, x, colour, chart) {
  const outline = { x: [], y: [] };
  let stretch = [];
  for (let index = 0; index <= points.length; index++) {
    if (points[index]?.state !== "partial" && points[index]?.high >= points[index]?.low) {
      stretch.push(index);
    } else if (stretch.length) {
      const back = stretch.toReversed();
      outline.x = outline.x.concat(
        stretch.map((at) => x[at]),
        back.map((at) => x[at]),
        NaN,
      );
      outline.y = outline.y.concat(
        stretch.map((at) => points[at].high),
        back.map((at) => Math.max(points[at].low, chart.floor)),
        NaN,
      );
      stretch = [];
    }
  }
  return {
    ...outline,
    mode: "lines",
    line: { width: 0 },
    fill: "toself",
    fillcolor: shade(colour, { opacity: 0.16 }),
  };
}

function timeTraces({ points, seeds }, x, colour, chart) {
  const traces = [bandTrace(points, x, colour, chart)];
  for (const diverged of [false, true]) {
    const runs = seeds.filter((seed) => seed.diverged === diverged);
    if (!runs.length) continue;
    if (diverged) {
      chart.legend.set("diverged seed", {
        mode: "lines",
        line: { color: INK, width: 1, dash: "dashdot" },
      });
    }
    traces.push({
      x: runs.flatMap(() => [...x, NaN]),
      y: runs.flatMap((seed) => [...seed.values, NaN]),
      mode: "lines",
      line: {
        color: shade(colour, { opacity: diverged ? 0.8 : 0.35 }),
        width: 1,
        dash: diverged ? "dashdot" : "solid",
      },
    });
  }
  for (const partial of [false, true]) {
    const isOwn = (point) => point && (point.state === "partial") === partial;
    if (!points.some(isOwn)) continue;
    if (partial) {
      chart.legend.set("incomplete curve", { mode: "lines", line: { color: INK, dash: "dot" } });
    }
    const y = points.map((point, at) =>
      isOwn(point) || (partial && isOwn(points[at + 1])) ? point.mean : NaN,
    );
    const line = { color: colour, width: 2.4, dash: partial ? "dot" : "solid" };
    traces.push({ x, y, mode: points.length > 1 ? "lines" : "markers", line, points });
  }
  return traces;
}

/** Return how points show their intervals. Many bars would clutter, but a band needs neighbours. */
function intervalStyle(figure, joined) {
  const count = figure.values.x.length;
  if (count > MOST_BARS) return joined ? "band" : "none";
  const fitsBand = (point) =>
    point.state === "excluded" || (point.state !== "partial" && point.high >= point.low);
  return joined && count > FEW_BARS && allPoints(figure).every(fitsBand) ? "band" : "bars";
}

function pointTraces({ points }, x, colour, chart) {
  const complete = (point, length) => (point.state === "partial" ? NaN : length);
  const trace = {
    x,
    y: points.map((point) => point.mean),
    mode: chart.joined ? "lines+markers" : "markers",
    line: { color: shade(colour, { opacity: 0.55 }), width: 1.5 },
    marker: {
      color: colour,
      size: points.length > 60 ? 5 : 8,
      symbol: points.map((point) => MARKS[point.state]?.symbol ?? "circle"),
      line: { color: colour, width: points.map((point) => (point.state in MARKS ? 2 : 0)) },
    },
    points,
  };
  if (chart.intervals === "none") return [trace];
  if (chart.intervals === "band") return [bandTrace(points, x, colour, chart), trace];
  const array = points.map((point) => complete(point, point.high - point.mean));
  const arrayminus = points.map((point) =>
    complete(point, point.mean - Math.max(point.low, chart.floor)),
  );
  return [{ ...trace, error_y: { array, arrayminus, color: colour, thickness: 1.2, width: 0 } }];
}

function curveTraces(figure, panel, chart) {
  const traces = [];
  const theories = [];
  for (const curve of panel.curves) {
    const points = curve.points.filter((point) => point.state !== "excluded");
    const colour = colourOf(figure, curve);
    // Colours along text stand a little apart, so that none hides another.
    const step = chart.joined || chart.x.kind !== "ranked" ? 0 : 0.5 / panel.curves.length;
    const shift = step * (panel.curves.indexOf(curve) - (panel.curves.length - 1) / 2);
    const x = points.map((point) => chart.x.of(point) + shift);
    points.forEach((point, at) => (point.drawnAt = [x[at], point.mean]));
    traces.push(
      ...(figure.overTime ? timeTraces : pointTraces)({ ...curve, points }, x, colour, chart),
    );
    const isDrawn =
      points.some((point) => !Number.isNaN(point.mean)) ||
      curve.seeds.some((seed) => seed.values.some(Number.isFinite));
    if (curve.label && isDrawn) chart.colours.set(curve.rank, { name: curve.label, colour });

    if (!points.some((point) => Number.isFinite(point.theory))) continue;
    const dark = shade(colour, { brightness: 0.45 });
    const look = (color) =>
      chart.joined && points.length > 1
        ? { mode: "lines", line: { color, width: 1.3, dash: "5px,4px" } }
        : {
            mode: "markers",
            marker: {
              symbol: "line-ew",
              size: points.length > 30 ? 7 : 16,
              line: { color, width: 1.3 },
            },
          };
    theories.push({ x, y: points.map((point) => point.theory), ...look(dark) });
    chart.legend.set("theory", look(INK));
  }
  const bands = traces.filter((trace) => trace.fill); // drawn first, so that they veil no curve
  return [...bands, ...traces.filter((trace) => !trace.fill), ...theories];
}

/** Return a range for the values, where diverged seeds or a log scale would spoil plotly's own. */
function valueRange(figure, chart) {
  const curves = figure.panels.flatMap((panel) => panel.curves);
  const seeds = curves.flatMap((curve) => curve.seeds);
  const isLog = chart.values === "log";
  if (!isLog && !seeds.some((seed) => seed.diverged)) return undefined;
  let values = allPoints(figure).flatMap((point) => [point.mean, point.high, point.theory]);
  values = values.concat(seeds.flatMap((seed) => (seed.diverged ? [] : seed.values)));
  const fits = (value) => (isLog ? value > 0 : Number.isFinite(value));
  values = values.filter(fits);
  if (!values.length) {
    // All diverged. Their first steps show how, and the later ones would flatten those.
    values = seeds
      .flatMap((seed) => seed.values)
      .filter((value) => fits(value) && (isLog || Math.abs(value) < 1e3));
  }
  if (!values.length) return undefined;
  const [low, high] = extent(isLog ? values.map(Math.log10) : values);
  const margin = 0.06 * (high - low) || 0.5;
  return [low - margin, high + margin];
}

/** Mark where the phases of a panel begin, if all its curves agree on that. */
function phaseMarks(panel, axes, chart) {
  const curves = panel.curves.filter((curve) => curve.source.spansPhases && curve.points.length);
  const startsOf = ({ points, source: { sweep } }) => {
    const starts = new Map(); // the names of the phases that begin at each time
    points.forEach((point, at) => {
      const phase = point.place[sweep.phaseDim];
      if (phase === points[at - 1]?.place[sweep.phaseDim]) return;
      starts.set(point.time, [
        ...(starts.get(point.time) ?? []),
        sweep.keys.get("phase").texts[phase],
      ]);
    });
    return [...starts];
  };
  const [starts = [], ...others] = curves.map(startsOf).sort((a, b) => b.length - a.length);
  const agree = others.every((other) => other.every(([time], at) => time === starts[at][0]));
  if (!agree || starts.length > MOST_PHASE_LINES) return;
  const end = extent(curves.map((curve) => curve.points.at(-1).time))[1];
  starts.forEach(([time, names], at) => {
    const [xref, yref] = [axes.xaxis, `${axes.yaxis} domain`];
    const line = { color: "#999999", width: 1 };
    if (time > 0) {
      chart.shapes.push({
        type: "line",
        xref,
        yref,
        x0: time,
        x1: time,
        y0: 0,
        y1: 1,
        line,
        layer: "below",
      });
    }
    const text = names.join(", ");
    const room = (chart.panelWidth * ((starts[at + 1]?.[0] ?? end) - time)) / end;
    if (chart.x.kind === "log" || 6 * text.length > room) return;
    const font = { size: 11, color: "#555555" };
    chart.annotations.push({
      text: plain(text),
      xref,
      yref,
      x: time,
      y: 1,
      xanchor: "left",
      yanchor: "bottom",
      showarrow: false,
      font,
    });
  });
}
