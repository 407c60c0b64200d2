// The view: what the menus and sliders say, which choices are open, and its form in the address.
//
// `show`, `x`, `y`, `by`, `panels` and the scales mean what they mean to `semdyn plot`. `at` maps
// each dimension's name to the id of a value. It both holds the dimensions that the overview does
// not show, and selects the point whose curves are drawn.

const ROLES = ["x", "y", "by", "panels"];
const SCALES = ["auto", "linear", "log"];
const OVERVIEW_FIELDS = ["sweep", "show", ...ROLES, "xscale", "yscale", "allphases"];
const FIELDS = [
  ...OVERVIEW_FIELDS,
  "upper",
  "upperlog",
  "lower",
  "lowerlog",
  "clock",
  "clockscale",
  "seeds",
];

const chosenSweeps = (view) => SWEEPS.filter((sweep) => !view.sweep || sweep.name === view.sweep);
const sweepsWith = (view, name) => chosenSweeps(view).filter((sweep) => sweep.variables.has(name));
const meanOf = (sweep, name) => sweep.variables.get(name).parts.mean;
const isSeries = (sweep, name) => meanOf(sweep, name).dims.includes(sweep.snapshotDim);

function variableNames(view, accept = () => true) {
  const own = (sweep) => [...sweep.variables.keys()].filter((name) => accept(sweep, name));
  return unique(chosenSweeps(view).flatMap(own));
}

/** Return a key, if a sweep has it and the variable can be drawn against it. */
function keyFor(sweep, show, name) {
  const key = sweep.keys.get(name);
  return key && (key.dim === null || meanOf(sweep, show).dims.includes(key.dim)) ? key : undefined;
}

/** Return the values that any of some keys takes: numbers ascending, and text as it was written. */
function valuesOf(keys) {
  const values = new Map();
  for (const key of keys) {
    key.ids.forEach((id, position) => {
      if (!values.has(id)) values.set(id, { id, key, position, number: key.numbers[position] });
    });
  }
  const list = [...values.values()];
  return keys.every((key) => key.numeric) ? list.sort((a, b) => a.number - b.number) : list;
}

/** Return whether two keys are both drawn at random, and so make a scatter plot, not a grid. */
function areSampled(view, first, second) {
  const isSampled = (sweep, name) => sweep.dims[sweep.keys.get(name)?.dim]?.name === "sample";
  const hasBoth = (sweep) => isSampled(sweep, first) && isSampled(sweep, second);
  return first !== second && sweepsWith(view, view.show).every(hasBoth);
}

/** Return the keys that may take a role in the overview, with the axes first. */
function choicesFor(view, role) {
  const sweeps = sweepsWith(view, view.show);
  const keysCalled = (name) => sweeps.flatMap((sweep) => keyFor(sweep, view.show, name) ?? []);
  const varies = (name) => {
    const keys = keysCalled(name);
    return keys.some((key) => key.words.some((word) => word !== keys[0].words[0]));
  };
  const all = unique(sweeps.flatMap((sweep) => [...sweep.keys.keys()]));
  const names = all.filter((name) => name !== "snapshot" && varies(name));
  if (role === "x") {
    const series = sweeps.filter((sweep) => isSeries(sweep, view.show));
    const choices = [...names, ...unique(series.flatMap((sweep) => [...sweep.clocks.keys()]))];
    return choices.length ? choices : ["seed"];
  }
  const makesGrid = (name) =>
    [...keysCalled(view.x), ...keysCalled(name)].every((key) => key.distinct);
  return names.filter((name) => {
    if (role === "y" && areSampled(view, view.x, name)) return true;
    if (name === view.x) return Boolean(view[role]); // the two can swap
    return !sameAxis(view, view.x, name) && (role !== "y" || makesGrid(name));
  });
}

/** Return whether two keys move together, so that only one of them can have a role. */
function sameAxis(view, first, second) {
  const together = (sweep) => {
    const dim = sweep.keys.get(first)?.dim ?? null;
    return dim !== null && dim === sweep.keys.get(second)?.dim;
  };
  return first === second || chosenSweeps(view).some(together);
}

/** Return whether a key cannot take a role while another role keeps its key. */
function collide(view, role, name, other) {
  const spanPlane = [role, other].every((each) => each === "x" || each === "y");
  return sameAxis(view, name, view[other]) && !(spanPlane && areSampled(view, name, view[other]));
}

/** Return a view in which each field is one of its choices, whatever an address has said. */
function validView(wanted) {
  const view = { ...wanted };
  const oneOf = (field, choices) => {
    if (!choices.includes(view[field])) view[field] = choices[0] ?? "";
  };
  oneOf("sweep", ["", ...SWEEPS.map((sweep) => sweep.name)]);
  oneOf("show", variableNames(view));
  for (const [at, role] of ROLES.entries()) {
    const isFree = (name) => ROLES.slice(0, at).every((other) => !collide(view, role, name, other));
    const free = choicesFor(view, role).filter(isFree);
    oneOf(role, role === "x" ? free : ["", ...free]);
    if (role === "by" && view.y) view.by = ""; // a heat map needs the colours for its values
  }
  const series = variableNames(view, isSeries);
  oneOf("upper", series);
  oneOf("lower", [...series.filter((name) => name !== view.upper).slice(0, 1), ...series]);
  oneOf("clock", unique(chosenSweeps(view).flatMap((sweep) => [...sweep.clocks.keys()])));
  for (const field of ["xscale", "yscale", "clockscale"]) oneOf(field, SCALES);
  for (const field of ["upperlog", "lowerlog"]) oneOf(field, ["no", "yes"]);
  for (const field of ["seeds", "allphases"]) oneOf(field, ["yes", "no"]);
  return view;
}

/** Return the view after a menu has changed. A key that had another role swaps with the old one. */
function withChoice(view, field, value) {
  const changed = { ...view, [field]: value };
  if (!ROLES.includes(field) || !value) return validView(changed);
  for (const role of ROLES) {
    if (role !== field && collide(view, field, value, role)) changed[role] = view[field];
  }
  if (field === "by") changed.y = "";
  return validView(changed);
}

/** Return the view with some dimensions of a sweep moved to those of a place. */
function withPlace(view, sweep, place, dims) {
  const at = new Map(view.at);
  for (const dim of dims) {
    const name = sweep.dims[dim].name;
    at.set(name, sweep.keys.get(name).ids[place[dim]]);
  }
  return { ...view, at };
}

function openingView() {
  const { point, ...fields } = CONTENT.opening;
  return withPlace({ ...fields, at: new Map() }, SWEEPS[0], point, range(point.length));
}

function viewInAddress() {
  const view = openingView();
  for (const [name, value] of new URLSearchParams(location.hash.slice(1))) {
    if (name.startsWith("at.")) view.at.set(name.slice(3), value);
    else if (FIELDS.includes(name)) view[name] = value;
  }
  return validView(view);
}

function writeAddress(view) {
  const entries = [
    ...FIELDS.map((field) => [field, view[field]]),
    ...[...view.at].map(([name, id]) => [`at.${name}`, id]),
  ];
  const address = new URL(location.href);
  address.hash = new URLSearchParams(entries);
  history.replaceState(null, "", address);
}
