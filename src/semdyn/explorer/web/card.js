// A chart on the page, with its caption, its tooltip and its export buttons.

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false, doubleClick: "reset" };

const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

function numberText(number) {
  const rounded = Number(number.toPrecision(4));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6);
  return (isPlain ? String(rounded) : rounded.toExponential()).replace(/^-/, "−");
}

/** Return a point's value, interval, theory and seeds in words. */
function readingOf(point, name) {
  const { done, ...others } = point.runs;
  const kinds = Object.keys(others).filter((kind) => others[kind]);
  const notDone = kinds.map((kind) => `${others[kind]} ${kind}`);
  if (point.state in EMPTY_STATES) {
    return [`${name}: ${EMPTY_STATES[point.state]}`, ...(done ? notDone : [])].join(" · ");
  }
  const parts = [`${name} = ${numberText(point.mean)}`];
  if (point.state === "partial") {
    const ended = done + others.diverged + others.failed;
    parts.push(`incomplete: from only ${point.count} of ${ended} seeds`);
  } else if (point.count) {
    if (point.count > 1) parts[0] += ` [${numberText(point.low)}, ${numberText(point.high)}]`;
    parts.push(counted(point.count, "seed"));
  }
  if (Number.isFinite(point.theory)) parts.push(`theory ${numberText(point.theory)}`);
  return [...parts, ...notDone].join(" · ");
}

function tooltipOf(figure, point) {
  const { sweep, place } = point;
  const { shownDims, spansPhases } = figure.sources.find((source) => source.sweep === sweep);
  const dims = spansPhases ? [...shownDims, sweep.phaseDim] : shownDims;
  const where = dims.map((dim) => sweep.dims[dim].captions[place[dim]]);
  if (figure.overTime) where.push(`${figure.request.x} ${numberText(point.time)}`);
  if (figure.sources.length > 1) where.unshift(sweep.name);
  return `${where.join(", ")}\n${readingOf(point, figure.request.show)}`;
}

/** Return a sentence on each kind of point that a chart cannot show. */
function undrawn(figure, chart) {
  const points = allPoints(figure);
  const sentences = [];
  if (figure.overTime) {
    const empty = figure.panels
      .flatMap((panel) => panel.curves)
      .filter((curve) => !curve.points.length);
    const reason =
      figure.request.x === "epoch" ? "no finished run that has epochs" : "no finished run";
    if (!points.length) sentences.push(`This point has ${reason}.`);
    else if (empty.length) {
      sentences.push(`${counted(empty.length, "curve")} not drawn: ${reason}.`);
    } else if (points.every((point) => point.state === "diverged")) {
      sentences.push("All seeds diverged, so there is no mean.");
    } else if (points.every((point) => point.state in EMPTY_STATES)) {
      sentences.push("No seed has a value here.");
    }
  } else if (!figure.request.y) {
    for (const [state, words] of Object.entries(EMPTY_STATES)) {
      const count = points.filter((point) => point.state === state).length;
      if (count && state !== "excluded") {
        sentences.push(`${counted(count, "point")} not drawn: ${words}.`);
      }
    }
  }
  const hidden = points.filter((point) => point.mean <= 0).length;
  if (hidden && chart.yscale === "log") {
    sentences.push(`The log scale hides ${counted(hidden, "value")} of 0 or less.`);
  }
  return sentences;
}

/** One of the three charts. Only the overview has an `onPick`, which gets a clicked point. */
class Card {
  constructor(id, panelHeight, onPick) {
    this.root = byId(id);
    this.element = this.root.querySelector(".chart");
    this.command = this.root.querySelector(".command");
    this.panelHeight = panelHeight;
    this.onPick = onPick;
    for (const button of this.root.querySelectorAll("[data-export]")) {
      button.addEventListener("click", () => this.chart && this.export(button.dataset.export));
    }
  }

  /** Draw a request, unless it would give the chart that is already there. */
  async show(request) {
    const width = this.element.clientWidth;
    const held = sourcesOf(request).map((source) => source.held);
    const fields = [...OVERVIEW_FIELDS, "seeds"].map((field) => request[field]);
    const signature = JSON.stringify([width, held, fields]);
    if (signature !== this.signature) {
      this.signature = signature;
      await this.draw(await selectFigure(request), width);
    }
    this.writeCaption();
  }

  writeCaption() {
    const { figure, chart } = this;
    const held = this.onPick ? figure.held : notInHeading(figure.held);
    const warnings = [...figure.warnings, ...(chart ? undrawn(figure, chart) : [])];
    let caption = held.length ? `At ${held.join(", ")}. ` : "";
    if (this.onPick) {
      const hasIntervals = chart?.data.some((trace) => trace.error_y || trace.fill);
      caption += `Means over seeds${hasIntervals ? ", with 95% intervals" : ""}. `;
      caption += "Click on a point, or use the arrow keys. ";
    } else if (held.length) {
      warnings.unshift(caption); // these are not quite the curves that the heading names
      caption = "";
    }
    this.root
      .querySelector("figcaption")
      .replaceChildren(caption, element("strong", {}, warnings.join(" ")));
  }

  async draw(figure, width) {
    this.figure = figure;
    this.chart = figure.sources.length
      ? chartOf(figure, width, this.panelHeight(width))
      : undefined;
    byId("tooltip").hidden = true;
    this.command.textContent = this.chart ? commandOf(figure, this.chart) : "";
    this.command.dataset.note = commandNote(figure);

    const { data = [], layout = { width, height: 200 } } = this.chart ?? {};
    const isNew = !this.element.data;
    await Plotly.react(this.element, data, layout, CONFIG);
    if (isNew) this.listen();
  }

  listen() {
    const pointOf = ({ points: [{ data, pointNumber }] }) =>
      data.rows ? data.rows[pointNumber[0]][pointNumber[1]] : data.points[pointNumber];
    const tooltip = byId("tooltip");
    this.element.on("plotly_unhover", () => (tooltip.hidden = true));
    this.element.on("plotly_hover", (hover) => {
      Object.assign(tooltip, {
        hidden: false,
        textContent: tooltipOf(this.figure, pointOf(hover)),
      });
      const left = Math.min(
        hover.event.clientX + 14,
        document.documentElement.clientWidth - tooltip.offsetWidth - 4,
      );
      const top = Math.max(0, hover.event.clientY - tooltip.offsetHeight - 12);
      Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
    });
    if (!this.onPick) return;
    this.element.on("plotly_click", (click) => this.onPick(pointOf(click)));
    this.element.on("plotly_relayout", ringSelection);
  }

  async export(kind) {
    if (kind === "csv") return saveTable(this.figure);
    if (kind !== "command") return saveImage(this.figure, this.element, kind);
    this.command.hidden = false;
    getSelection().selectAllChildren(this.command); // ready for Ctrl+C where the clipboard is closed
    return navigator.clipboard?.writeText(this.command.textContent).catch(() => {});
  }
}
