// What all charts share: their colours and marks, text that plotly leaves alone, and scales.

const INK = "#222222";
const GRID = "#eceef0";
const EMPTY_COLOURS = {
  empty: "#cfcfcf",
  diverged: "#e9a58c",
  failed: "#8c2d2d",
  waiting: "#f1f1f1",
};
const MARKS = {
  partial: { symbol: "x-thin", name: "incomplete mean" },
  unfinished: { symbol: "circle-open", name: "seeds still to run" },
};

/** Escape text, in which plotly would otherwise read tags, entities, templates and TeX. */
const plain = (text) => text.replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);

/** Escape text, and break it at spaces into lines of about `width` letters. */
function wrapped(text, width) {
  const lines =
    text.match(new RegExp(`\\S.{0,${Math.max(8, Math.floor(width))}}(?=\\s|$)|\\S+`, "gs")) ?? [];
  return lines.map(plain).join("<br>");
}

function extent(values) {
  const low = values.reduce((least, value) => Math.min(least, value), Infinity);
  return [low, values.reduce((most, value) => Math.max(most, value), -Infinity)];
}

function shade(colour, { opacity = 1, brightness = 1 }) {
  const channels = [1, 3, 5].map((at) =>
    Math.round(brightness * parseInt(colour.slice(at, at + 2), 16)),
  );
  return `rgba(${channels.join(",")},${opacity})`;
}

/** Return where a role's values lie: on a linear or a log scale, or side by side as `ranked`. */
function keyScale(figure, role, wanted = "auto") {
  const { clock, sweep } = figure.sources[0];
  if (role === "x" && clock) {
    const kind = wanted === "auto" ? sweep.clockScale : wanted;
    const of = (point) => point.time;
    return { kind, label: clock.label, of, numbers: allPoints(figure).map(of) };
  }
  const values = figure.values[role];
  if (!values[0]) return { kind: "ranked", label: "", ticks: ["all seeds"], of: () => 0 };
  const keys = figure.sources.map((source) => source.keys[role]);
  const longest = keys.reduce((best, key) => (key.ids.length > best.ids.length ? key : best));
  const numeric = keys.every((key) => key.numeric);
  let kind = wanted === "auto" ? longest.scale : wanted;
  if (!values.every(({ number }) => Number.isFinite(number)) || kind === "text") kind = "ranked";
  if (kind === "log" && values[0].number <= 0) kind = wanted === "log" ? "ranked" : "linear";
  const numbers = values.map(({ number }) => number);
  const scale = {
    kind,
    numeric,
    numbers,
    label: longest.label,
    whole: numbers.every(Number.isInteger),
  };
  if (kind !== "ranked") return { ...scale, values, of: ({ value }) => value.number };
  const ranks = new Map(values.map((value, rank) => [value, rank]));
  return {
    ...scale,
    ticks: values.map(({ key, position }) => key.texts[position]),
    of: ({ value }) => ranks.get(value),
  };
}

/** Return `linear` or `log` for a figure's values. With `auto`, log is for many powers of ten. */
function valueScale(figure, means) {
  if (figure.request.yscale !== "auto") return figure.request.yscale;
  const sorted = Float64Array.from(means).sort();
  const [low, middle, high] = [sorted[0], sorted[sorted.length >> 1], sorted.at(-1)];
  return !figure.overTime && 1e-9 * high < low && low < high / 200 && middle < 0.3 * high
    ? "log"
    : "linear";
}

/** Return whether a key's values are few, round and far enough apart to get a tick each. */
function suitsOwnTicks({ values, numbers, kind, whole }) {
  if (!values || values.length > 6 || !(whole || kind === "log")) return false;
  const placed = numbers.map(kind === "log" ? Math.log : Number);
  const gaps = placed.slice(1).map((at, index) => at - placed[index]);
  return gaps.every((gap) => gap >= 0.12 * (placed.at(-1) - placed[0]));
}

function axisLayout(scale, mostTicks) {
  const axis = { type: scale.kind === "log" ? "log" : "linear", exponentformat: "power" };
  if (scale.kind === "ranked") {
    const ranks = evenlySpaced(range(scale.ticks.length), mostTicks);
    const ticktext = ranks.map((rank) => plain(scale.ticks[rank]));
    Object.assign(axis, { tickvals: ranks, ticktext, range: [-0.5, scale.ticks.length - 0.5] });
  } else if (suitsOwnTicks(scale)) {
    axis.tickvals = scale.values.map(({ number }) => number);
    axis.ticktext = scale.values.map(({ key, position }) => plain(key.texts[position]));
  } else if (scale.kind === "log") {
    const [low, high] = extent(scale.numbers.filter((number) => number > 0).map(Math.log10));
    const isPlain = low >= -3 && high <= 4;
    const fits = (stride) => (high - low) / stride < 0.6 * mostTicks;
    if (high - low > (isPlain ? 2.5 : 1.9)) {
      Object.assign(axis, { tick0: 0, dtick: [1, 2, 5, 10, 20, 50].find(fits) ?? 100 });
    } else if (high - low > 1) {
      axis.dtick = "D2"; // at 1, 2 and 5
    }
    if (isPlain) Object.assign(axis, { exponentformat: "none", minorloglabels: "complete" });
    else axis.tickfont = { size: 10 }; // plotly enlarges powers of ten
  }
  return {
    ...axis,
    zeroline: false,
    showline: true,
    linecolor: "#888888",
    gridcolor: GRID,
    ticks: "outside",
    ticklen: 3,
    automargin: true,
  };
}
