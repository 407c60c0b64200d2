// Turns a figure into plotly's traces and layout.
//
// While it does, the functions of curves.js and maps.js share a `chart`. They read its scales `x`
// and `y`, and add to its `legend`, `colours`, `shapes` and `annotations`.

const MARGIN = { l: 60, r: 14, b: 46 };

function legendTraces(figure, chart) {
  const mode = figure.overTime ? "lines" : "markers";
  const colours = [...chart.colours]
    .sort(([first], [second]) => first - second)
    .map(([, { name, colour }]) => [
      name,
      { mode, line: { color: colour, width: 3 }, marker: { color: colour, size: 9 } },
    ]);
  if (!figure.overTime || figure.request.y) {
    const states = new Set(allPoints(figure).map((point) => point.state));
    for (const [state, { symbol, name }] of Object.entries(MARKS)) {
      if (states.has(state)) {
        chart.legend.set(name, {
          mode: "markers",
          marker: { symbol, size: 8, color: INK, line: { color: INK, width: 1.5 } },
        });
      }
    }
  }
  return [...colours, ...chart.legend].map(([name, look]) => ({
    ...look,
    name: plain(name),
    x: [null],
    y: [null],
    showlegend: true,
  }));
}

/**
 * Return a figure as plotly's `data` and `layout`, with the scales and the contour that it chose.
 *
 * A trace that answers the pointer has `points`, or `rows` of them. Each point gets `drawnAt`.
 */
function chartOf(figure, width, panelHeight) {
  const isMap = Boolean(figure.request.y);
  const means = allPoints(figure)
    .map((point) => point.mean)
    .filter(Number.isFinite);
  const chart = {
    x: keyScale(figure, "x", figure.request.xscale),
    values: valueScale(figure, means),
  };
  const { keys, sweep } = figure.sources[0];
  Object.assign(chart, {
    y: isMap ? keyScale(figure, "y") : { kind: chart.values, label: figure.label, numbers: means },
    joined:
      figure.overTime ||
      (chart.x.numeric && sweep.dims[keys.x.dim]?.name !== "sample" && keys.x.distinct),
    floor: chart.values === "log" ? extent(means.filter((mean) => mean > 0))[0] / 1e3 : -Infinity,
    legend: new Map(),
    colours: new Map(),
    shapes: [],
    annotations: [],
  });

  chart.intervals = intervalStyle(figure, chart.joined);

  const count = figure.panels.length;
  const mostColumns = Math.max(1, Math.floor(width / 230));
  const rows = Math.ceil(count / mostColumns);
  const columns = Math.ceil(count / rows);
  const titles = figure.panels.map((panel) => wrapped(panel.title, (width - 80) / columns / 7.5));
  const phaseHeight = figure.sources.some((source) => source.spansPhases) ? 15 : 0;
  const titleLines = titles.map((title) => (title ? title.split("<br>").length : 0));
  const titleHeight = 16 * Math.max(...titleLines) + phaseHeight;
  chart.panelWidth = (width - 80) / columns;
  const rowHeight =
    rows > 1
      ? Math.max(190, panelHeight / rows) + titleHeight
      : panelHeight * (columns > 2 ? 0.75 : 1);
  const layout = {
    width,
    height: rows * rowHeight + 50,
    margin: { ...MARGIN, t: titleHeight + 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    grid: {
      rows,
      columns,
      pattern: "independent",
      xgap: 0.08,
      ygap: (titleHeight + 38) / rowHeight,
    },
    hovermode: "closest",
    hoverdistance: 40,
    annotations: chart.annotations,
    shapes: chart.shapes,
    legend: {
      orientation: "h",
      yref: "container",
      y: 0,
      yanchor: "bottom",
      x: 0,
      itemclick: false,
      itemdoubleclick: false,
      font: { size: 11 },
    },
  };
  if (isMap) layout.coloraxis = colourAxis(figure, means, chart);

  const yRange = isMap ? undefined : valueRange(figure, chart);
  let tracesOf = isMap ? mapTraces : curveTraces;
  if (figure.scattered) tracesOf = scatterTraces;
  const traces = figure.panels.flatMap((panel, index) => {
    const suffix = index ? index + 1 : "";
    const axes = (panel.axes = { xaxis: `x${suffix}`, yaxis: `y${suffix}` });
    const [isLeft, isLowest] = [index % columns === 0, index + columns >= count];
    const title = (scale, room) => ({
      text: wrapped(scale.label, room / 7),
      standoff: 8,
      font: { size: 12 },
    });
    layout[`xaxis${suffix}`] = {
      ...axisLayout(chart.x, Math.floor(width / columns / 32)),
      matches: index ? "x" : undefined,
      showgrid: false,
      title: isLowest ? title(chart.x, width / columns) : undefined,
    };
    layout[`yaxis${suffix}`] = {
      ...(yRange && { range: yRange }),
      ...axisLayout(chart.y, Math.floor(rowHeight / 18)),
      matches: index ? "y" : undefined,
      showgrid: !isMap,
      showticklabels: isLeft,
      title: isLeft ? title(chart.y, rowHeight) : undefined,
    };
    if (panel.title) {
      const place = {
        xref: `${axes.xaxis} domain`,
        yref: `${axes.yaxis} domain`,
        x: 0.5,
        y: 1,
        xanchor: "center",
        yanchor: "bottom",
      };
      layout.annotations.push({
        ...place,
        text: titles[index],
        yshift: phaseHeight,
        showarrow: false,
      });
    }
    phaseMarks(panel, axes, chart);
    const own = tracesOf(figure, panel, chart);
    return [{ x: [], y: [] }, ...own].map((trace) => ({ ...trace, ...axes, showlegend: false }));
  });
  if (figure.legendTitle) {
    layout.legend.title = { text: plain(figure.legendTitle), font: { size: 11 } };
  }

  const entries = legendTraces(figure, chart);
  const entryWidth = 48 + 6.5 * Math.max(0, ...entries.map(({ name }) => name.length));
  layout.height +=
    19 * Math.ceil(entries.length / Math.max(1, Math.floor((width - 80) / entryWidth)));
  const data = [...traces, ...entries];
  for (const trace of data) trace.hoverinfo = trace.points || trace.rows ? "none" : "skip";
  layout.showlegend = entries.length > 0;
  return {
    data,
    layout,
    kinds: [chart.x.kind, chart.y.kind],
    yscale: chart.values,
    level: chart.level,
  };
}
