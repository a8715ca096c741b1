// Draws the numbers that charts.py packed. Users' text is only ever set as textContent: Plotly would read it as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const { sections, reasons, limits, isTime, mostDrawn } = JSON.parse(byId("data").textContent);
const FEW_POINTS = 150; // then each gets a marker
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];

let shown = null; // the section on view, unpacked, with its charts and their range
let picked = null; // the button of the incident or event on view

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;
const singles = (text) => new Float32Array(bytes(text));
const doubles = (text) => new Float64Array(bytes(text));
const quantile = (numbers, share) => Float64Array.from(numbers).sort()[Math.round(share * (numbers.length - 1))];

// Plotly would take a number for a time in the reader's own zone, so times go in and out as text.
const toAxis = (x) => (isTime ? new Date(x).toISOString().slice(0, -1) + (Math.floor((x % 1) * 10) || "") : x);

function fromAxis(x) {
  if (!isTime) return x;
  const [day, time = "00:00"] = x.split(/[ T]/);
  return Date.parse(`${day}T${time}Z`);
}

// Numbers

// With as many digits as it takes to show a difference of `step`, however large the number is.
function spelt(number, step) {
  if (Math.abs(number) < step / 2) return "0";
  const digits = Math.floor(Math.log10(Math.abs(number))) - Math.floor(Math.log10(step) + 1e-9) + 1;
  const notation = Math.abs(number) >= 1e21 || Math.abs(number) < 1e-6 ? "scientific" : "standard";
  return number.toLocaleString("en", { notation, maximumSignificantDigits: Math.min(Math.max(digits, 1), 15) });
}

// An axis for values between two bounds, and a way to write one of them.
function scaleFor(from, to) {
  if (!(from <= to)) [from, to] = [0, 0];
  const size = Math.max(Math.abs(from), Math.abs(to));
  const span = to - from > size * 1e-14 ? to - from : size || 1;
  const range = [from - 0.1 * span, to + 0.1 * span];
  const decade = 10 ** Math.floor(Math.log10((range[1] - range[0]) / 5));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= (range[1] - range[0]) / 5);
  const first = Math.ceil(range[0] / step);
  const tickvals = [0, 1, 2, 3, 4, 5].map((count) => (first + count) * step).filter((tick) => tick <= range[1]);
  const thousands = size < 1e5 || size >= 1e21 ? 0 : Math.floor(Math.log10(size) / 3);
  const unit = 1000 ** thousands;
  const ticktext = tickvals.map((tick) => spelt(tick / unit, step / unit) + (tick ? PREFIXES[thousands] : ""));
  return { axis: { range, tickvals, ticktext }, write: (number) => spelt(number, Math.min(span, Math.abs(number) || 1) / 1000) };
}

// Traces

// The points within a range that have a value, and one more on each side so that lines reach the edges.
function visible(values, [start, end]) {
  const known = [...values.keys()].filter((at) => !Number.isNaN(values[at]));
  const first = known.findLastIndex((at) => shown.x[at] < start);
  const last = known.findIndex((at) => shown.x[at] > end);
  return known.slice(Math.max(first, 0), last < 0 ? undefined : last + 1);
}

// Splits points into the stretches between gaps.
function stretches(points, gaps) {
  const found = [];
  let passed = 0;
  for (const at of points) {
    const before = passed;
    while (passed < gaps.length && gaps[passed] < shown.x[at]) passed += 1;
    if (passed > before || !found.length) found.push([]);
    found.at(-1).push(at);
  }
  return found;
}

// Plotly lifts the pen at a null.
const broken = (points, gaps) => stretches(points, gaps).flatMap((stretch) => [null, ...stretch]).slice(1);

function line(points, y, style) {
  return {
    x: points.map((at) => (at === null ? null : shown.axis[at])),
    y: points.map((at) => (at === null ? null : y(at))),
    yaxis: "y2",
    mode: points.length < FEW_POINTS ? "lines+markers" : "lines",
    line: { color: colour("series"), width: 1, simplify: false },
    marker: { size: 3 },
    ...style,
  };
}

const hovering = (points, text) => ({ text: points.map((at) => (at === null ? "" : text(at))), hovertemplate: "%{text}<extra></extra>" });

// Its outline keeps the span of a single record in sight.
function shading(spans, height, fill) {
  const x = [];
  const y = [];
  for (let at = 0; at < spans.length; at += 2) {
    const [start, end] = [toAxis(spans[at]), toAxis(spans[at + 1])];
    x.push(start, start, end, end, null);
    y.push(0, height, height, 0, null);
  }
  return { x, y, mode: "lines", fill: "toself", fillcolor: fill, line: { color: fill, width: 2 }, hoverinfo: "skip" };
}

// A fill cannot be lifted, so across a gap the upper edge runs along the lower one.
function band(banded, gaps, low, high) {
  const parts = stretches(banded, gaps);
  const corners = parts.flatMap((part, number) => [
    ...(number > 0 ? [[part[0], low]] : []),
    ...part.map((at) => [at, high]),
    ...(number < parts.length - 1 ? [[part.at(-1), low]] : []),
  ]);
  const edge = { mode: "lines", line: { width: 0, simplify: false }, hoverinfo: "skip" };
  const upper = { y: corners.map(([at, side]) => side(at)), fill: "tonexty", fillcolor: colour("band") };
  return [line(banded, low, edge), line(corners.map(([at]) => at), high, { ...edge, ...upper })];
}

// Charts

function fieldChart(field) {
  const [values, lows, highs] = [field.value, field.low, field.high].map(singles);
  const [value, low, high] = [values, lows, highs].map((numbers) => (at) => numbers[at] + field.offset);
  const gaps = doubles(field.gaps);
  return (range) => {
    const known = visible(values, range);
    const banded = visible(lows, range).filter((at) => !Number.isNaN(highs[at]));
    // All of the values, and of the band all but its widest moments: a young one would flatten them.
    const { axis, write } = scaleFor(
      Math.min(quantile(known.map(value), 0), quantile(banded.map(low), 0.02) ?? Infinity),
      Math.max(quantile(known.map(value), 1), quantile(banded.map(high), 0.98) ?? -Infinity),
    );
    const usual = (at) => (Number.isNaN(low(at) + high(at)) ? "" : `, expected ${write(low(at))} to ${write(high(at))}`);
    const points = broken(known, gaps);
    return { axis, traces: [...band(banded, gaps, low, high), line(points, value, hovering(points, (at) => write(value(at)) + usual(at)))] };
  };
}

// On a scale that is linear up to the threshold and logarithmic beyond, since one far anomaly would flatten the rest.
function excessChart(section) {
  const [excess, alerting, gaps] = [singles(section.excess), new Uint8Array(bytes(section.alerts)), doubles(section.gaps)];
  return (range) => {
    const known = visible(excess, range);
    const decades = Math.log10(Math.max(quantile(known.map((at) => excess[at]), 1) ?? 1, 1));
    const step = Math.max(Math.ceil(decades / 3), 1);
    const ticks = [0, ...(decades < 1 ? [3] : []), ...[0, 1, 2, 3].map((count) => 10 ** (count * step))].filter((tick) => tick <= 3 * 10 ** decades);
    const y = (at) => Math.asinh(excess[at]);
    const threshold = { x: range.map(toAxis), y: [1, 1].map(Math.asinh), line: { color: colour("alert"), width: 1 } };
    const points = broken(known, gaps);
    const traces = [
      line([], y, { mode: "lines", hoverinfo: "skip", ...threshold }),
      line(points, y, hovering(points, (at) => String(Number(excess[at].toPrecision(3))))),
      line(known.filter((at) => alerting[at] > 0), y, { mode: "markers", marker: { color: colour("alert"), size: 4 }, hoverinfo: "skip" }),
    ];
    const ticktext = ticks.map((tick) => (tick < 1e6 ? String(tick) : tick.toExponential(0)));
    return { traces, axis: { tickvals: ticks.map(Math.asinh), ticktext, rangemode: "tozero" } };
  };
}

// What an incident's alerts said, where that is not a value outside its band: a running mean, say.
// With a `unit` it is a waveform's cycle or spectrum, which has an axis of its own.
function reasonChart(reason) {
  const [x, value, expected] = [reason.x, reason.value, reason.expected].map((text) => [...doubles(text)]);
  const { axis, write } = scaleFor(Math.min(...value, ...expected), Math.max(...value, ...expected));
  const text = value.map((number, at) => `${write(number)}, expected ${write(expected[at])}`);
  const common = { x: reason.unit ? x : x.map(toAxis), yaxis: "y2", mode: reason.unit ? "lines" : "lines+markers" };
  return () => ({
    axis,
    ownAxis: reason.unit && { type: "linear", range: [x[0], x.at(-1)], fixedrange: true, title: { text: reason.unit, standoff: 4, font: { size: 11 } } },
    traces: [
      { ...common, y: expected, line: { color: colour("series"), width: 1, dash: "dot" }, marker: { symbol: "circle-open" }, hoverinfo: "skip" },
      { ...common, y: value, line: { color: colour("alert"), width: 1 }, text, hovertemplate: "%{text}<extra></extra>" },
    ],
  });
}

function zoom(range) {
  shown.range = range;
  const backdrop = [shading(shown.incidents, 1, colour("incident")), shading(shown.events, 0.05, colour("event"))];
  const built = shown.charts.map(({ build }) => build(range));
  const longestTick = Math.max(6, ...built.flatMap(({ axis }) => axis.ticktext.map((text) => text.length)));
  const plain = { showgrid: false, zeroline: false, linecolor: colour("axis") };
  shown.charts.forEach((chart, number) => {
    const { plot } = chart;
    const { traces, axis, ownAxis } = built[number];
    Plotly.react(plot, (ownAxis ? [shading([], 1, colour("page"))] : structuredClone(backdrop)).concat(traces), {
      margin: { l: 10 + 7 * longestTick, r: 16, t: 4, b: isTime || ownAxis ? 36 : 22 },
      font: { family: "system-ui, sans-serif", size: 11, color: colour("quiet") },
      paper_bgcolor: colour("page"),
      plot_bgcolor: colour("page"),
      showlegend: false,
      hovermode: "x",
      xaxis: { ...plain, type: isTime ? "date" : "linear", range: range.map(toAxis), exponentformat: "none", ...ownAxis },
      yaxis: { range: [0, 1], visible: false, fixedrange: true },
      yaxis2: { ...plain, overlaying: "y", fixedrange: true, tickmode: "array", ...axis },
    }, CONFIG);
    if (chart.isHeard) return;
    chart.isHeard = true;
    plot.on("plotly_relayout", (change) => Object.keys(change).some((name) => name.startsWith("xaxis.range")) && zoom(plot.layout.xaxis.range.map(fromAxis)));
    plot.on("plotly_doubleclick", () => setTimeout(showWhole));
  });
}

function addChart(kind, caption, build) {
  const figure = byId("figures").appendChild(document.createElement("figure"));
  figure.className = kind;
  figure.appendChild(document.createElement("figcaption")).textContent = caption;
  const plot = figure.appendChild(document.createElement("div"));
  plot.className = "plot";
  shown.charts.push({ plot, build });
}

// `leads` are the numbers of the fields that go on top.
function show(number, range, leads = [], reason = null) {
  const section = sections[number];
  shown?.charts.forEach(({ plot }) => Plotly.purge(plot));
  byId("figures").replaceChildren();
  const [x, incidents, events] = [section.x, section.incidents, section.events].map(doubles);
  shown = { number, x, axis: Array.from(x, toAxis), incidents, events, charts: [] };

  addChart("excess", "How unusual: 0 is typical, and 1 is the threshold", excessChart(section));
  if (reason) addChart("told", reason.caption, reasonChart(reason));
  const leading = leads.map((lead) => section.fields[lead]);
  const fields = [...new Set([...leading, ...section.fields])].slice(0, mostDrawn);
  for (const field of fields) addChart(field === leading[0] ? "series blamed" : "series", field.name, fieldChart(field));

  const leftOut = section.fieldsInAll - fields.length;
  byId("fields-left-out").hidden = !leftOut;
  byId("fields-left-out").lastElementChild.textContent = leftOut.toLocaleString("en");
  byId("thinned").hidden = section.isWhole;
  syncControls();
  zoom(range ?? limits);
}

// Picking

const buttonsIn = (id) => [...document.querySelectorAll(`#${id} tbody tr:not([hidden]) button`)];

// Also undoes whatever the browser restores after Back.
function syncControls() {
  const isOfOneKey = sections[shown.number].isOfOneKey;
  byId("key").value = shown.number;
  byId("only").parentElement.hidden = !isOfOneKey || sections.length === 1;
  const isFiltered = isOfOneKey && byId("only").checked;
  for (const table of document.querySelectorAll("#incidents, #missed")) {
    for (const row of table.querySelectorAll("tbody tr")) {
      row.hidden = isFiltered && Number(row.querySelector("button").dataset.section) !== shown.number;
    }
    table.classList.toggle("none-of-this-key", !buttonsIn(table.id).length);
  }
  byId("previous").disabled = byId("next").disabled = !buttonsIn("incidents").length;
}

function mark(button) {
  picked?.closest("tr").removeAttribute("aria-current");
  picked = button;
  const row = button?.closest("tr");
  row?.setAttribute("aria-current", "true");
  byId("picked").textContent = row ? `${button.textContent}: ${row.querySelector(".reason")?.textContent ?? ""}` : "";
  byId("back").hidden = !row;
}

function pick(button) {
  mark(button);
  const { section, start, end, lead, reason } = button.dataset;
  show(Number(section), [Number(start), Number(end)], lead?.split(" "), reasons[reason]);
}

function showWhole() {
  mark(null);
  show(shown.number);
}

function step(by) {
  const buttons = buttonsIn("incidents");
  const at = buttons.indexOf(picked);
  pick(buttons.at(at < 0 ? Math.min(by, 0) : (at + by) % buttons.length));
}

for (const button of document.querySelectorAll("td button")) {
  button.addEventListener("click", () => {
    pick(button);
    byId("picked").focus({ preventScroll: true });
    byId("charts").scrollIntoView();
  });
}
byId("key").addEventListener("change", (event) => {
  const number = Number(event.target.value);
  byId("only").checked = sections[number].isOfOneKey;
  mark(null);
  show(number);
});
byId("only").addEventListener("change", syncControls);
byId("whole").addEventListener("click", showWhole);
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("back").addEventListener("click", () => picked.focus());
addEventListener("pageshow", syncControls);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => zoom(shown.range));
show(0);
