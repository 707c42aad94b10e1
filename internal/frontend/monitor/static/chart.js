// Draws lines over time. The data is a chart, of charts.go.
import { dateAndTime, fullNumber, shortNumber } from "./format.js";
import { add, axisHeight, drawLeftLabel, drawTimeAxis, newDrawing } from "./svg.js";

const leftMargin = 44;
const topMargin = 8;
const mostGridSteps = 4;
// This keeps a rounding error from adding a line to the grid, or dropping one.
const tolerance = 0.001;

function roundStep(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / mostGridSteps));
  return [1, 2, 2.5, 5, 10].map((n) => n * power).find((step) => highest / step <= mostGridSteps + tolerance);
}

// Draws the grid, and returns the function that gives the y of a value.
function drawValueAxis(svg, data, { left, right, bottom }) {
  const highest = Math.max(data.top, ...data.lines.flatMap((line) => line.values)) || mostGridSteps;
  const step = roundStep(highest);
  const top = Math.ceil(highest / step - tolerance) * step;
  const yOf = (value) => bottom - (value / top) * (bottom - topMargin);
  for (let value = 0; value <= top * (1 + tolerance); value += step) {
    const y = yOf(value);
    add(svg, "line", { class: "grid", x1: left, x2: right, y1: y, y2: y });
    drawLeftLabel(svg, left, y, shortNumber(value));
  }
  return yOf;
}

// A value that is for a step stands in the middle of it.
function timesOf(data) {
  return data.times ?? data.lines[0].values.map((_, i) => Math.min(data.start + (i + 0.5) * data.step, data.end));
}

// The curve runs level from the left to its first point, and from its last to the right.
function drawLine(svg, colour, xs, ys, { left, right, bottom }) {
  const points = ys.map((y, i) => `${xs[i].toFixed(1)},${y.toFixed(1)}`).join(" ");
  const curve = `${left},${ys[0]} ${points} ${right},${ys.at(-1)}`;
  add(svg, "polygon", { class: `area ${colour}`, points: `${left},${bottom} ${curve} ${right},${bottom}` });
  add(svg, "polyline", { class: `curve ${colour}`, points: curve });
}

function indexOfNearest(xs, x) {
  let nearest = 0;
  for (const i of xs.keys()) {
    if (Math.abs(xs[i] - x) < Math.abs(xs[nearest] - x)) nearest = i;
  }
  return nearest;
}

export function drawChart(container, data, width) {
  const height = container.clientHeight;
  const svg = newDrawing(container, width, height);
  const plot = { left: leftMargin, right: width, bottom: height - axisHeight };
  const yOf = drawValueAxis(svg, data, plot);
  const xOf = drawTimeAxis(svg, data, plot);
  const times = timesOf(data);
  const xs = times.map(xOf);
  // Nothing is known of the time before the first reading.
  const extent = data.times ? { ...plot, left: xs[0] } : plot;
  for (const [n, { colour, values }] of data.lines.entries()) {
    const isAllZero = !values.some(Boolean);
    if (n === 0 || !isAllZero) drawLine(svg, colour, xs, values.map(yOf), extent);
  }

  // The marker is out of sight until the pointer comes.
  const marker = add(svg, "line", { class: "marker", y1: topMargin, y2: plot.bottom, x1: -9, x2: -9 });
  return (x) => {
    const i = indexOfNearest(xs, x);
    marker.setAttribute("x1", xs[i]);
    marker.setAttribute("x2", xs[i]);
    const figures = data.lines.map((line) => `${line.name}: ${fullNumber(line.values[i])}${data.unit}`);
    return { text: [dateAndTime(times[i]), ...figures].join("\n") };
  };
}
