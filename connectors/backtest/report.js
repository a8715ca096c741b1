// Draws the numbers that charts.py packed. Users' text is only ever set as textContent: Plotly would read it as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const { sections, limits, isTime, colours } = JSON.parse(byId("data").textContent);
const incidentButtons = [...document.querySelectorAll("#incidents button")];
const FEW_POINTS = 150; // then each gets a marker
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };

let shown = null; // the section on view, unpacked, with an element for each chart
let picked = null; // the button of the incident or event on view

function unpacked(text, Numbers) {
  return new Numbers(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

const quantile = (numbers, share) => Float64Array.from(numbers).sort()[Math.round(share * (numbers.length - 1))];

// Plotly would take a number for a time in the reader's own zone, so times go in and out as text.
const toAxis = (x) => (isTime ? new Date(x).toISOString().slice(0, -1) : x);

function fromAxis(x) {
  if (!isTime) return x;
  const [day, time = "00:00"] = x.split(/[ T]/);
  return Date.parse(`${day}T${time}Z`);
}

// The points within a range that have a value, and one more on each side so that lines reach the edges.
function visible(values, [start, end]) {
  const known = [...values.keys()].filter((at) => !Number.isNaN(values[at]));
  const first = known.findLastIndex((at) => shown.x[at] < start);
  const last = known.findIndex((at) => shown.x[at] > end);
  return known.slice(Math.max(first, 0), last < 0 ? undefined : last + 1);
}

function line(points, y, style) {
  const mode = points.length < FEW_POINTS ? "lines+markers" : "lines";
  return {
    x: points.map((at) => shown.axis[at]),
    y: points.map(y),
    yaxis: "y2",
    mode,
    line: { color: colours.series, width: 1, simplify: false },
    marker: { size: 3 },
    ...style,
  };
}

// Its outline keeps the span of a single record in sight.
function shading(spans, height, colour) {
  const x = [];
  const y = [];
  for (let at = 0; at < spans.length; at += 2) {
    const [start, end] = [toAxis(spans[at]), toAxis(spans[at + 1])];
    x.push(start, start, end, end, null);
    y.push(0, height, height, 0, null);
  }
  return { x, y, mode: "lines", fill: "toself", fillcolor: colour, line: { color: colour, width: 2 }, hoverinfo: "skip" };
}

function fieldChart({ offset, value, low, high }, range) {
  const banded = visible(low, range).filter((at) => !Number.isNaN(high[at]));
  const points = visible(value, range);
  const edge = { mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const usual = (at) => [low, high].map((side) => Number((side[at] + offset).toPrecision(5))).join(" to ");
  const traces = [
    line(banded, (at) => low[at] + offset, edge),
    line(banded, (at) => high[at] + offset, { ...edge, fill: "tonexty", fillcolor: `${colours.band}cc` }),
    line(points, (at) => value[at] + offset, {
      text: points.map((at) => (Number.isNaN(low[at] + high[at]) ? "" : `, expected ${usual(at)}`)),
      hovertemplate: "%{y:,.6~r}%{text}<extra></extra>",
    }),
  ];
  return { traces, axis: { tickmode: "auto", nticks: 6, exponentformat: "SI", minexponent: 5, range: heightFor(traces) } };
}

// All of the values, and of the band all but its widest moments: a young one would flatten them.
function heightFor([low, high, value]) {
  const from = Math.min(quantile(value.y, 0), quantile(low.y, 0.02) ?? Infinity);
  const to = Math.max(quantile(value.y, 1), quantile(high.y, 0.98) ?? -Infinity);
  return to > from ? [from - 0.1 * (to - from), to + 0.06 * (to - from)] : undefined;
}

// On a scale that is linear up to the threshold and logarithmic beyond, since one far anomaly would flatten the rest.
function excessChart(excess, range) {
  const points = visible(excess, range);
  const alerts = points.filter((at) => excess[at] > 1);
  const decades = Math.log10(quantile(alerts.map((at) => excess[at]), 1) ?? 1);
  const step = Math.max(Math.ceil(decades / 3), 1);
  const ticks = [0, ...(decades < 1 ? [3] : []), ...[0, 1, 2, 3].map((count) => 10 ** (count * step))];
  const y = (at) => Math.asinh(excess[at]);
  const threshold = { x: range.map(toAxis), y: [1, 1].map(Math.asinh), line: { color: colours.alert, width: 1 } };
  const traces = [
    line([], y, { mode: "lines", hoverinfo: "skip", ...threshold }),
    line(points, y, { customdata: points.map((at) => excess[at]), hovertemplate: "%{customdata:.3~g}<extra></extra>" }),
    line(alerts, y, { mode: "markers", marker: { color: colours.alert, size: 4 }, hoverinfo: "skip" }),
  ];
  const ticktext = ticks.map((tick) => (tick < 1e6 ? String(tick) : tick.toExponential(0)));
  return { traces, axis: { tickmode: "array", tickvals: ticks.map(Math.asinh), ticktext, rangemode: "tozero" } };
}

function zoom(range) {
  const backdrop = [shading(shown.incidents, 1, colours.incident), shading(shown.events, 0.05, colours.event)];
  const drawn = shown.charts.map(({ plot, build }) => {
    const { traces, axis } = build(range);
    return Plotly.react(plot, structuredClone(backdrop).concat(traces), {
      margin: { l: 64, r: 16, t: 4, b: isTime ? 34 : 22 },
      font: { family: "system-ui, sans-serif", size: 11, color: "#4d5560" },
      showlegend: false,
      hovermode: "x",
      xaxis: { type: isTime ? "date" : "linear", range: range.map(toAxis), showgrid: false, zeroline: false, linecolor: "#8a919c", exponentformat: "none" },
      yaxis: { range: [0, 1], visible: false, fixedrange: true },
      yaxis2: { overlaying: "y", fixedrange: true, showgrid: false, zeroline: false, linecolor: "#8a919c", ...axis },
    }, CONFIG);
  });
  return Promise.all(drawn);
}

function addFigure(kind, caption) {
  const figure = byId("figures").appendChild(document.createElement("figure"));
  figure.className = kind;
  figure.appendChild(document.createElement("figcaption")).textContent = caption;
  const plot = figure.appendChild(document.createElement("div"));
  plot.className = "plot";
  return plot;
}

async function show(number, range) {
  if (shown?.number === number) return zoom(range);
  const section = sections[number];
  shown?.charts.forEach(({ plot }) => Plotly.purge(plot));
  byId("figures").replaceChildren();
  byId("key").value = number;
  byId("thinned").hidden = section.isWhole;
  byId("fields-left-out").hidden = !section.fieldsLeftOut;
  byId("fields-left-out").lastElementChild.textContent = section.fieldsLeftOut;

  const [x, incidents, events] = [section.x, section.incidents, section.events].map((text) => unpacked(text, Float64Array));
  const excess = unpacked(section.excess, Float32Array);
  const charts = [{ plot: addFigure("excess", "How unusual: 0 is typical, and above 1 is an alert"), build: (range) => excessChart(excess, range) }];
  for (const field of section.fields) {
    const [value, low, high] = [field.value, field.low, field.high].map((text) => unpacked(text, Float32Array));
    charts.push({ plot: addFigure("series", field.name), build: (range) => fieldChart({ offset: field.offset, value, low, high }, range) });
  }
  shown = { number, x, axis: Array.from(x, toAxis), incidents, events, charts };
  await zoom(range);
  for (const { plot } of charts) {
    plot.on("plotly_relayout", (change) => Object.keys(change).some((name) => name.startsWith("xaxis.range")) && zoom(rangeOf(plot)));
    plot.on("plotly_doubleclick", () => pick(null));
  }
}

const rangeOf = (plot) => plot.layout.xaxis.range.map(fromAxis);

function mark(button) {
  picked?.closest("tr").removeAttribute("aria-current");
  picked = button;
  const row = button?.closest("tr");
  row?.setAttribute("aria-current", "true");
  byId("picked").textContent = row ? `${button.textContent}: ${row.querySelector(".reason")?.textContent ?? "a missed event"}` : "";
}

// With no button, the whole history.
function pick(button) {
  mark(button);
  if (!button) return zoom(limits);
  const { section, start, end, blamed } = button.dataset;
  show(Number(section), [Number(start), Number(end)]);
  for (const figure of document.querySelectorAll(".series")) {
    figure.classList.toggle("blamed", figure.firstChild.textContent === blamed);
  }
}

function step(by) {
  const at = incidentButtons.indexOf(picked);
  pick(incidentButtons.at(at < 0 ? Math.min(by, 0) : (at + by) % incidentButtons.length));
}

for (const button of document.querySelectorAll("td button")) {
  button.addEventListener("click", () => {
    pick(button);
    byId("charts").scrollIntoView();
  });
}
byId("key").addEventListener("change", (event) => {
  mark(null);
  show(Number(event.target.value), rangeOf(shown.charts[0].plot));
});
byId("whole").addEventListener("click", () => pick(null));
for (const [id, by] of [["previous", -1], ["next", 1]]) {
  byId(id).disabled = !incidentButtons.length;
  byId(id).addEventListener("click", () => step(by));
}
show(0, limits);
