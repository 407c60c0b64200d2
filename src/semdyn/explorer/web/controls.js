// Joins the menus, sliders, pointer and keys to the view, and redraws what a change affects.

const ARROWS = {
  ArrowLeft: ["x", -1],
  ArrowRight: ["x", 1],
  ArrowDown: ["y", -1],
  ArrowUp: ["y", 1],
  PageUp: ["panels", -1],
  PageDown: ["panels", 1],
};

const overview = new Card("main", (width) => Math.max(260, Math.min(0.6 * width, 520)), pick);
const curveCards = {
  upper: new Card("upper-curves", () => 190),
  lower: new Card("lower-curves", () => 190),
};

// The selected point

function pick({ sweep, place }) {
  const { shownDims } = overview.figure.sources.find((source) => source.sweep === sweep);
  show(withPlace(view, sweep, place, shownDims));
}

/** Return each sweep's selected point in the overview, with its curve and its panel. */
function selectedIn(figure) {
  const selected = [];
  for (const { sweep, shownDims, kept } of figure.sources) {
    const wanted = shownDims.map((dim) => heldPosition(sweep, dim, kept.get(dim), view.at));
    const isSelected = (point) =>
      point.sweep === sweep && shownDims.every((dim, at) => point.place[dim] === wanted[at]);
    for (const panel of figure.panels) {
      const curve = panel.curves.find(({ points }) => points.some(isSelected));
      if (curve) selected.push({ panel, curve, point: curve.points.findLast(isSelected) });
    }
  }
  return selected;
}

/** Lay a ring over each selected point. As part of the chart, it would redraw a whole heat map. */
function ringSelection() {
  const { figure, chart, element: graph, root } = overview;
  const origin = root.getBoundingClientRect();
  const rings = selectedIn(figure).flatMap(({ point, panel: { axes } }) => {
    const [right, up] = [graph.layout.xaxis, graph.layout.yaxis].map(
      ({ range: [from, to] }, axis) => {
        const at = point.drawnAt?.[axis];
        return ((chart.kinds[axis] === "log" ? Math.log10(at) : at) - from) / (to - from);
      },
    );
    if (!(right >= 0 && right <= 1.001 && up >= 0 && up <= 1.001)) return [];
    const box = graph
      .querySelector(`.nsewdrag[data-subplot=${axes.xaxis}${axes.yaxis}]`)
      .getBoundingClientRect();
    const [left, top] = [
      box.left + right * box.width - origin.left,
      box.bottom - up * box.height - origin.top,
    ];
    return element("div", { style: `left: ${left}px; top: ${top}px` });
  });
  byId("rings").replaceChildren(...rings);
}

/** Move the selection to the next point along x, across the curves, or in the next panel. */
function step(direction, by) {
  const { figure } = overview;
  const [selected] = selectedIn(figure);
  if (!selected) return allPoints(figure).slice(0, 1).forEach(pick);
  const { panel, curve, point } = selected;
  const from = {
    panels: figure.panels.indexOf(panel),
    y: panel.curves.indexOf(curve),
    x: curve.points.indexOf(point),
  };
  const to = { ...from };
  for (;;) {
    to[direction] += by;
    const next = figure.panels[to.panels]?.curves[to.y]?.points.at(figure.overTime ? -1 : to.x);
    if (!next || to.x < 0 || (figure.overTime && direction === "x")) return undefined;
    if (next.state !== "excluded") return pick(next);
  }
}

/** Return the selected point in words: a phrase for each axis of the first sweep. */
function heading() {
  const [sweep] = chosenSweeps(view);
  return sweep.dims.flatMap(({ role, size, captions }, dim) => {
    return role === "axis" && size > 1
      ? captions[heldPosition(sweep, dim, range(size), view.at)]
      : [];
  });
}

function notInHeading(phrases) {
  const said = heading();
  return phrases.filter((phrase) => !said.includes(phrase));
}

function describeReading() {
  const { figure } = overview;
  const lines = selectedIn(figure).map(({ point }) => {
    const { sweep, place } = point;
    const { shownDims, heldDims } = figure.sources.find((source) => source.sweep === sweep);
    const where = notInHeading(
      [...shownDims, ...heldDims].map((dim) => sweep.dims[dim].captions[place[dim]]),
    );
    if (figure.overTime) where.push("at the end");
    const name = [
      figure.sources.length > 1 ? `${sweep.name}:` : "",
      view.show,
      where.length ? `(${where.join(", ")})` : "",
    ];
    return element("div", {}, readingOf(point, name.filter(Boolean).join(" ")));
  });
  byId("reading").replaceChildren(...lines);
}

// Menus and sliders

/** Fill a menu with [value, text] pairs. A menu without a choice is hidden. */
function fillMenu(id, options, { always = false } = {}) {
  const menu = byId(id);
  const signature = JSON.stringify(options);
  if (menu.dataset.options !== signature) {
    menu.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    menu.dataset.options = signature;
  }
  menu.value = view[id];
  (menu.closest("label") ?? menu).hidden = options.length < 2 && !always;
}

function fillMenus() {
  const pairs = (names) => names.map((name) => [name, name]);
  const labelled = (name) => {
    const { label } = sweepsWith(view, name)[0].variables.get(name);
    const words = label.replace(` ${name}`, "");
    return [name, words.replaceAll(" ", "_") === name ? name : `${name}: ${words}`];
  };
  fillMenu(
    "sweep",
    SWEEPS.length > 1 ? [["", "compare all"], ...pairs(SWEEPS.map((sweep) => sweep.name))] : [],
  );
  fillMenu("show", variableNames(view).map(labelled), { always: true });
  fillMenu("x", pairs(choicesFor(view, "x")), { always: true });
  fillMenu("y", [["", "the value"], ...pairs(choicesFor(view, "y"))], { always: true });
  fillMenu("by", [["", view.y ? "the value" : "none"], ...pairs(choicesFor(view, "by"))], {
    always: true,
  });
  fillMenu("panels", [["", "none"], ...pairs(choicesFor(view, "panels"))], { always: true });
  for (const id of ["xscale", "yscale", "clockscale"]) fillMenu(id, pairs(SCALES));
  for (const id of ["upper", "lower"]) {
    fillMenu(id, pairs(variableNames(view, isSeries)), { always: true });
  }
  fillMenu("clock", pairs(unique(chosenSweeps(view).flatMap((sweep) => [...sweep.clocks.keys()]))));
  for (const id of ["upperlog", "lowerlog", "seeds", "allphases"]) {
    byId(id).checked = view[id] === "yes";
  }
  byId("allphases").closest("label").hidden = !sourcesOf(view).some(
    (source) => source.canSpanPhases,
  );
}

/** Return the names of the dimensions that a request holds, in any of its sweeps. */
function heldNames(request) {
  return unique(
    sourcesOf(request).flatMap(({ sweep, heldDims }) =>
      heldDims.map((dim) => sweep.dims[dim].name),
    ),
  );
}

function makeSlider(name) {
  const sweeps = chosenSweeps(view).filter((sweep) => sweep.dims.some((dim) => dim.name === name));
  const values = valuesOf(sweeps.map((sweep) => sweep.keys.get(name)));
  const captions = values.map(captionOf);
  const input = element("input", { type: "range", name, max: values.length - 1, ariaLabel: name });
  input.addEventListener("input", () =>
    show({ ...view, at: new Map(view.at).set(name, values[input.value].id) }),
  );
  const text = element("span", {});
  const slider = element(
    "label",
    { className: captions.some((caption) => caption.length > 24) ? "wide" : "" },
    text,
    input,
  );
  slider.update = () => {
    const [{ dims, keys }] = sweeps;
    const { dim, ids } = keys.get(name);
    let index = values.findIndex(({ id }) => id === view.at.get(name));
    if (index < 0) {
      const held = ids[heldPosition(sweeps[0], dim, range(dims[dim].size), view.at)];
      index = values.findIndex(({ id }) => id === held);
    }
    input.value = index;
    text.textContent = text.title = input.ariaValueText = captions[index];
  };
  return slider;
}

/** Show a slider for each name. Sliders that stay are not made anew, so as to keep the focus. */
function fillSliders(id, names) {
  const box = byId(id);
  const signature = JSON.stringify([view.sweep, names]);
  if (box.dataset.names !== signature) {
    box.replaceChildren(...names.map(makeSlider));
    box.dataset.names = signature;
  }
  for (const slider of box.children) slider.update();
}

// Drawing

let view = viewInAddress();
let drawing = false;

async function drawAll() {
  const shown = view;
  const seriesCount = shown.clock ? variableNames(shown, isSeries).length : 0;
  const cards = ["upper", "lower"].slice(0, seriesCount);
  const requests = cards.map((which) => curvesRequest(shown, which));
  byId("curves").hidden = !cards.length;
  byId("lower-curves").hidden = cards.length < 2;
  byId("point").textContent = heading().join(", ") || "Learning curves";
  fillMenus();

  // Each dimension has one slider: above the overview if that holds it, and else above the curves.
  const dims = chosenSweeps(shown).flatMap((sweep) => sweep.dims);
  const axes = dims.filter((dim) => dim.role === "axis" && dim.size > 1).map((dim) => dim.name);
  const held = heldNames(shown);
  const picked = unique([...axes, ...requests.flatMap(heldNames)]).filter(
    (name) => !held.includes(name),
  );
  fillSliders("held", held);
  fillSliders("picked", picked);

  await overview.show({ ...shown, seeds: "no" });
  ringSelection();
  describeReading();
  for (const [at, which] of cards.entries()) await curveCards[which].show(requests[at]);
}

/** Make a view the current one. Views that arrive during drawing are skipped, all but the last. */
async function show(next) {
  view = next;
  if (drawing) return;
  drawing = true;
  document.body.ariaBusy = "true";
  try {
    let drawn;
    while (drawn !== view) {
      drawn = view;
      await drawAll();
    }
    writeAddress(view);
  } finally {
    drawing = false;
    document.body.ariaBusy = "false";
  }
}

function describeSweeps() {
  const named = (sweep, text) => (SWEEPS.length > 1 ? `${sweep.name}: ${text}` : text);
  byId("progress").textContent = SWEEPS.map((sweep) => named(sweep, sweep.progress)).join(" · ");
  const notes = SWEEPS.flatMap((sweep) =>
    [...sweep.omissions, ...sweep.remarks].map((text) => named(sweep, text)),
  );
  Object.assign(byId("omissions"), { textContent: notes.join(" "), hidden: !notes.length });
  for (const sweep of SWEEPS) {
    const constants = [...sweep.keys.values()].filter((key) => key.dim === null);
    byId("settings").append(
      element(
        "p",
        {},
        named(sweep, constants.map((key) => `${key.name} = ${key.words[0]}`).join(", ")),
      ),
    );
  }
}

for (const field of FIELDS) {
  byId(field).addEventListener("change", ({ target }) => {
    const checked = target.checked ? "yes" : "no";
    show(withChoice(view, field, target.type === "checkbox" ? checked : target.value));
  });
}
overview.element.addEventListener("keydown", (event) => {
  if (!Object.hasOwn(ARROWS, event.key) || event.altKey || event.metaKey) return;
  event.preventDefault();
  step(...ARROWS[event.key]);
});
addEventListener("hashchange", () => show(viewInAddress()));
new ResizeObserver(() => requestAnimationFrame(() => show({ ...view }))).observe(
  document.querySelector("header"),
);
describeSweeps();
show(view);
