// Plotly's traces for heat maps, and for scatter plots of two sampled keys.

/** Return the borders of cells, which lie halfway between their centres. */
function cellEdges(centres, kind) {
  const [there, back] = kind === "log" ? [Math.log, Math.exp] : [Number, Number];
  const placed = centres.map(there);
  const [first, last] = [placed[0], placed.at(-1)];
  const padded = [
    2 * first - (placed[1] ?? first + 1),
    ...placed,
    2 * last - (placed.at(-2) ?? last - 1),
  ];
  return padded.slice(1).map((centre, at) => back((centre + padded[at]) / 2));
}

/**
 * Cut a panel into grids of cells, each with its `rows` of points and its borders.
 *
 * As a rule there is one. But rows over time can differ in their times, and a refined axis has
 * other values for each curve. Each row or column is then a grid, whose cells leave no gaps.
 */
function cellGrids(figure, panel, chart) {
  const fits = (point) => chart.x.kind !== "log" || chart.x.of(point) > 0;
  const rows = panel.curves.map((curve) => curve.points.filter(fits));
  const ys = panel.curves.map(chart.y.of);
  rows.forEach((row, at) => row.forEach((point) => (point.drawnAt = [chart.x.of(point), ys[at]])));
  const xEdges = cellEdges(rows[0].map(chart.x.of), chart.x.kind);
  const yEdges = cellEdges(ys, chart.y.kind);
  const wanted = (points) => points.filter((point) => point.state !== "excluded");
  const between = (first, centres, kind, last) => [
    first,
    ...cellEdges(centres, kind).slice(1, -1),
    last,
  ];
  const { refined } = panel.curves[0].source.sweep;

  if (refined.axis === figure.request.y && !figure.overTime) {
    return rows[0].map((_, at) => {
      const column = wanted(rows.map((row) => row[at]));
      const centres = column.map((point) => point.drawnAt[1]);
      const y = between(yEdges[0], centres, chart.y.kind, yEdges.at(-1));
      return { rows: column.map((point) => [point]), x: xEdges.slice(at, at + 2), y };
    });
  }
  const hasFirstTimes = (row) =>
    row.length === rows[0].length && row.every((point, at) => point.time === rows[0][at].time);
  if (refined.axis !== figure.request.x && rows.every(hasFirstTimes)) {
    return [{ rows, x: xEdges, y: yEdges }];
  }
  return rows.map(wanted).map((row, at) => {
    const centres = row.map(chart.x.of);
    const ends = figure.overTime && row.length > 1 ? centres : xEdges;
    const x = between(ends[0], centres, chart.x.kind, ends.at(-1));
    return { rows: [row], x, y: yEdges.slice(at, at + 2) };
  });
}

/** Return a line where the complete means, or the theory, pass the map's level. */
function contourTrace(panel, part, chart) {
  const isBiased = (point) => part === "mean" && point.state === "partial";
  const valueAt = (point) => (isBiased(point) ? null : chart.coloured(point[part]));
  const z = panel.curves.map((curve) => curve.points.map(valueAt));
  const [low, high] = extent(z.flat().filter(Number.isFinite));
  const level = chart.coloured(chart.level);
  if (z.length < 2 || z[0].length < 2 || !(low < level && level < high)) return [];
  const line =
    part === "theory"
      ? { color: "#ff5fa2", width: 2, dash: "6px,4px" }
      : { color: "#ffffff", width: 1.5 };
  chart.legend.set(`${part} = ${chart.level}`, {
    mode: "lines",
    line: { ...line, color: part === "theory" ? line.color : "#bbb" },
  });
  return {
    type: "contour",
    z,
    x: panel.curves[0].points.map(chart.x.of),
    y: panel.curves.map(chart.y.of),
    line: { ...line, smoothing: 0 },
    showscale: false,
    connectgaps: Boolean(panel.curves[0].source.sweep.refined.axis),
    contours: { coloring: "none", start: level, end: level, size: 1 },
  };
}

function mapTraces(figure, panel, chart) {
  if (!panel.curves.length) return [];
  const traces = [];
  for (const { rows, x, y } of cellGrids(figure, panel, chart).filter(
    (grid) => grid.rows[0]?.length,
  )) {
    const cells = (value) => ({ type: "heatmap", x, y, z: rows.map((row) => row.map(value)) });
    for (const [state, colour] of Object.entries(EMPTY_COLOURS)) {
      if (!rows.some((row) => row.some((point) => point.state === state))) continue;
      traces.push({
        ...cells((point) => (point.state === state ? 1 : null)),
        colorscale: [
          [0, colour],
          [1, colour],
        ],
        showscale: false,
      });
      chart.legend.set(EMPTY_STATES[state], {
        mode: "markers",
        marker: { symbol: "square", size: 12, color: colour, line: { color: "#999", width: 0.5 } },
      });
    }
    traces.push({
      ...cells((point) => chart.coloured(point.mean)),
      coloraxis: "coloraxis",
      hoverongaps: true,
      rows,
    });
  }
  if (chart.level !== undefined) {
    traces.push(...["mean", "theory"].flatMap((part) => contourTrace(panel, part, chart)));
  }
  const points = panel.curves.flatMap((curve) => curve.points).filter((point) => point.drawnAt);
  const size = Math.max(
    2,
    Math.min(9, 250 / Math.max(panel.curves.length, panel.curves[0].points.length)),
  );
  for (const [state, { symbol }] of Object.entries(MARKS)) {
    const marked = points.filter((point) => point.state === state);
    const [x, y] = [0, 1].map((axis) => marked.map((point) => point.drawnAt[axis]));
    const color = marked.map((point) => (chart.isDark(point.mean) ? "#ffffff" : INK));
    if (marked.length) {
      traces.push({
        x,
        y,
        mode: "markers",
        marker: { symbol, size, color, line: { color, width: size / 6 } },
      });
    }
  }
  return traces;
}

/** Return samples as dots at two of their keys, in the colours of a heat map. */
function scatterTraces(figure, panel, chart) {
  const [{ source, points: all }] = panel.curves;
  const { dim, ids } = source.keys.y;
  const values = new Map(figure.values.y.map((value) => [value.id, value]));
  for (const point of all) {
    point.drawnAt = [chart.x.of(point), chart.y.of({ value: values.get(ids[point.place[dim]]) })];
  }
  const size = all.length > 300 ? 6 : 12;
  return unique(all.map((point) => point.state)).flatMap((state) => {
    if (state === "excluded") return [];
    const points = all.filter((point) => point.state === state);
    const marker = { size, line: { color: "#777777", width: 0.5 } };
    if (state in EMPTY_COLOURS) {
      marker.color = EMPTY_COLOURS[state];
      chart.legend.set(EMPTY_STATES[state], { mode: "markers", marker });
    } else {
      Object.assign(marker, {
        color: points.map((point) => chart.coloured(point.mean)),
        coloraxis: "coloraxis",
      });
      marker.symbol = { partial: "x", unfinished: MARKS.unfinished.symbol }[state];
    }
    const [x, y] = [0, 1].map((axis) => points.map((point) => point.drawnAt[axis]));
    return { x, y, mode: "markers", marker, points };
  });
}

/** Return whether a side of a map lies within a run, as the rows of a weight matrix do. */
function isMatrix({ sweep, keys }) {
  return [keys.x, keys.y].some((key) => sweep.dims[key?.dim]?.role === "inner");
}

/** Set up the colours of a heat map, and the level of its contour. Returns plotly's colour axis. */
function colourAxis(figure, means, chart) {
  const isLog = chart.values === "log";
  chart.coloured = (value) =>
    (isLog ? value > 0 : Number.isFinite(value)) ? (isLog ? Math.log10(value) : value) : null;
  let [low, high] = extent(means.map(chart.coloured).filter((value) => value !== null));
  if (!(low <= high)) [low, high] = [0, 1];
  const isSigned = !isLog && Math.min(-low, high) > 0.1 * Math.max(-low, high);
  const isConstant = high - low <= 1e-3 * (isLog ? 1 : Math.abs(high));
  if (isSigned) [low, high] = [-Math.max(-low, high), Math.max(-low, high)];
  if (isConstant) {
    [low, high] = [low - (0.05 * Math.abs(high) || 1), high + (0.05 * Math.abs(high) || 1)];
  }
  chart.isDark = (value) => {
    const share = (chart.coloured(value) - low) / (high - low);
    return isSigned ? Math.abs(share - 0.5) > 0.3 : share < 0.6;
  };

  const { refined } = figure.sources[0].sweep;
  const isSmooth = chart.x.numeric && chart.y.numeric && !isMatrix(figure.sources[0]);
  if (!figure.overTime && !figure.scattered && !isConstant && isSmooth) {
    const middle = Number((isLog ? 10 ** ((low + high) / 2) : (low + high) / 2).toPrecision(3));
    chart.level = refined.measure === figure.request.show ? (refined.level ?? middle) : middle;
  }
  const colours = CONTENT.colours[isSigned ? "signed" : "ordered"];
  const colorbar = {
    title: { text: wrapped(figure.label, 50), side: "right", font: { size: 12 } },
    thickness: 12,
    outlinewidth: 0,
    exponentformat: "power",
  };
  if (isLog) {
    const decades = range(Math.max(0, Math.floor(high) - Math.ceil(low) + 1)).map(
      (step) => Math.ceil(low) + step,
    );
    const stride = Math.ceil(decades.length / 8);
    colorbar.tickvals =
      decades.length > 1
        ? decades.filter((_, at) => at % stride === 0)
        : [low, (low + high) / 2, high];
    colorbar.ticktext = colorbar.tickvals.map((power) =>
      decades.length > 1 ? `10<sup>${power}</sup>` : (10 ** power).toPrecision(3),
    );
  }
  return {
    cmin: low,
    cmax: high,
    colorbar,
    colorscale: colours.map((colour, at) => [at / (colours.length - 1), colour]),
  };
}
