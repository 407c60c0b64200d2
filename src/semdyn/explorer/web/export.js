// Exports a figure: as an image, as a table, and as the `semdyn plot` command that redraws it.

function download(name, address) {
  Object.assign(document.createElement("a"), { download: name, href: address }).click();
}

function fileStem({ request }) {
  const names = [request.show, ...ROLES.map((role) => request[role])].filter(Boolean);
  return names.join("-").replace(/[^\p{L}\p{N}_-]/gu, "_");
}

/** Save a chart as it is zoomed, under a line that says where the other axes are held. */
async function saveImage(figure, element, format) {
  const { width, height, margin } = element.layout;
  const text = wrapped([...figure.held, ...figure.warnings].join(", "), width / 7);
  const room = text ? 18 * text.split("<br>").length + 8 : 0;
  const layout = {
    ...element.layout,
    title: {
      text,
      font: { size: 12, color: "#555" },
      yref: "container",
      y: 1,
      yanchor: "top",
      pad: { t: 18 },
    },
    margin: { ...margin, t: margin.t + room },
  };
  const options = { format, width, height: height + room, scale: format === "png" ? 3 : 1 };
  download(
    `${fileStem(figure)}.${format}`,
    await Plotly.toImage({ data: element.data, layout }, options),
  );
}

// The table

/** Quote text, with a ' before whatever a spreadsheet would run as a formula. */
const textCell = (text) => `"${text.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;

function numberCell(number, width = 8) {
  if (!Number.isFinite(number)) return "";
  return String(width < 8 ? Number(number.toPrecision(6)) : number);
}

function valueCell({ key, position }) {
  return key.numeric ? key.words[position] : textCell(key.words[position]);
}

/** Return the drawn numbers as CSV. As with `pull --reduce`, an incomplete mean is in `partial`. */
function tableOf(figure) {
  const { request, sources } = figure;
  const curves = figure.panels.flatMap((panel) => panel.curves.map((curve) => ({ panel, curve })));
  const columns = [];
  const add = (name, cell) => columns.push({ name, cell });
  const addNumber = (name, part, isWanted = () => true) =>
    add(name, ({ point, curve }) =>
      isWanted(point) ? numberCell(point[part], curve.source.variable.parts.mean.width) : "",
    );

  if (sources.length > 1) add("sweep", ({ point }) => textCell(point.sweep.name));
  if (sources.some((source) => source.spansPhases)) {
    add("phase", ({ point: { sweep, place } }) =>
      textCell(sweep.keys.get("phase")?.words[place[sweep.phaseDim]] ?? ""),
    );
  }
  if (figure.overTime) add(request.x, ({ point }) => numberCell(point.time));
  else if (figure.values.x[0]) add(request.x, ({ point }) => valueCell(point.value));
  if (figure.scattered) {
    add(request.y, ({ point, curve: { source } }) =>
      valueCell({ key: source.keys.y, position: point.place[source.keys.y.dim] }),
    );
  } else if (request.y || request.by) {
    add(request.y || request.by, ({ curve }) => valueCell(curve.value));
  }
  if (request.panels) add(request.panels, ({ panel }) => valueCell(panel.value));
  for (const part of ["mean", "low", "high"]) {
    addNumber(part, part, (point) => point.state !== "partial");
  }
  add("count", ({ point }) => numberCell(point.count));
  addNumber("partial", "mean", (point) => point.state === "partial");
  addNumber("theory", "theory");
  for (const name of unique(curves.flatMap(({ curve }) => curve.seeds.map((seed) => seed.name)))) {
    add(`seed_${name}`, ({ curve, at }) =>
      numberCell(curve.seeds.find((seed) => seed.name === name)?.values[at], 4),
    );
  }

  const rows = curves
    .flatMap(({ panel, curve }) => curve.points.map((point, at) => ({ panel, curve, point, at })))
    .filter(({ point }) => point.state !== "excluded" && point.state !== "waiting");
  const lines = rows.map((row) => columns.map(({ cell }) => cell(row)));
  return [columns.map(({ name }) => textCell(name)), ...lines]
    .map((cells) => `${cells.join(",")}\n`)
    .join("");
}

function saveTable(figure) {
  const address = URL.createObjectURL(
    new Blob([tableOf(figure)], { type: "text/csv;charset=utf-8" }),
  );
  download(`${fileStem(figure)}.csv`, address);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

// The command

const shellWord = (text) =>
  /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;

/** Return what `--where` has to select of one sweep, as a map from each key to its words. */
function conditionsOf(figure, source) {
  const { sweep, place } = source;
  const conditions = new Map();
  const select = (dim, positions) => {
    const own = sweep.keys.get(sweep.dims[dim].name);
    const keys = own.distinct ? [own] : [...sweep.keys.values()].filter((key) => key.dim === dim);
    for (const key of keys) {
      conditions.set(key.name, unique(positions.map((position) => key.words[position])));
    }
  };
  for (const dim of source.heldDims) select(dim, [place[dim]]);
  for (const role of figure.thinned.filter((role) => role === "by" || role === "panels")) {
    const key = source.keys[role];
    if (key.dim !== null) {
      select(
        key.dim,
        figure.values[role].flatMap(({ id }) => key.positions.get(id) ?? []),
      );
    }
  }
  return conditions;
}

/** Return whether one list of conditions selects in every sweep what the figure shows of it. */
function shareConditions(sources, conditions, merged) {
  return sources.every(({ sweep }, at) =>
    [...merged].every(([name, words]) => {
      const key = sweep.keys.get(name);
      if (key?.dim === null) return true; // `plot` shows a sweep that does not vary it as it is
      const own = conditions[at].get(name) ?? (key?.words.length === 1 ? key.words : undefined);
      return own
        ? JSON.stringify(own) === JSON.stringify(words)
        : !sweep.coordinates.includes(name);
    }),
  );
}

/** Return the command that redraws a chart. Sweeps that are held apart get one each. */
function commandOf(figure, chart) {
  const request = figure.scattered ? { ...figure.request, y: "" } : figure.request;
  const hasValues = (source) =>
    allPoints(figure).some(
      (point) => point.sweep === source.sweep && (figure.overTime || !Number.isNaN(point.mean)),
    );
  const sources = figure.sources.some(hasValues)
    ? figure.sources.filter(hasValues)
    : figure.sources;
  const line = (shown, conditions, more = []) => {
    const words = [
      "semdyn",
      "plot",
      ...shown.map(({ sweep }) => sweep.path),
      "--show",
      request.show,
    ];
    for (const role of ROLES.filter((role) => request[role])) {
      words.push(`--${role}`, request[role]);
    }
    for (const [name, values] of conditions) {
      const isNumeric = shown.some(({ sweep }) => sweep.keys.get(name)?.numeric);
      for (const text of isNumeric ? [values.join(",")] : values) {
        words.push("--where", `${name}=${text}`);
      } // text may hold commas
    }
    if (chart.kinds[0] !== "ranked") words.push("--xscale", chart.kinds[0]);
    words.push("--yscale", chart.yscale);
    if (request.y) words.push(`--contour=${chart.level ?? "none"}`);
    return [...words, ...more].map(shellWord).join(" ");
  };
  const conditions = sources.map((source) => conditionsOf(figure, source));
  const merged = new Map(conditions.flatMap((own) => [...own]));
  if (shareConditions(sources, conditions, merged)) return line(sources, merged);
  const target = (at) => ["--to", `${fileStem(figure)}-${at + 1}.png`];
  return sources.map((source, at) => line([source], conditions[at], target(at))).join("\n");
}

/** Return what a user must know before running a figure's command, if anything. */
function commandNote(figure) {
  const notes = [];
  if (figure.scattered) notes.push("semdyn plot shows only one sampled key at a time.");
  if (figure.sources.some(({ sweep }) => sweep.inMemory)) {
    notes.push("This page was made from a dataset, so check the folder's name.");
  }
  return notes.join(" ");
}
