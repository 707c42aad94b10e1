// What the drawings share. Their colours come from the style sheet, by class.
import { day, hour, minute, second, tickLabel } from "./format.js";

// The room that the axis of time takes below a drawing.
export const axisHeight = 22;

// The round times that may lie between two ticks.
const timeSteps = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * second),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * minute),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 14, 30, 90, 365].map((n) => n * day),
];
const minTickDistance = 96;
const halfLabelWidth = 26;

// Adds an SVG element, and returns it.
export function add(parent, name, attributes = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (text !== "") element.textContent = text;
  return parent.appendChild(element);
}

// Puts an empty drawing in the place of whatever the container has.
export function newDrawing(container, width, height) {
  container.replaceChildren();
  return add(container, "svg", { width, height });
}

// Draws the axis, and returns the function that gives the x of a time.
export function drawTimeAxis(svg, { start, end }, { left, right, bottom }) {
  const xOf = (time) => left + ((time - start) / Math.max(end - start, 1)) * (right - left);
  const step = timeSteps.find((each) => xOf(start + each) - left >= minTickDistance) ?? timeSteps.at(-1);
  // Ticks fall on times that are round in the reader's zone.
  const zone = new Date(start).getTimezoneOffset() * minute;
  const firstTick = Math.ceil((start - zone) / step) * step + zone;
  for (let time = firstTick; time <= end; time += step) {
    const x = xOf(time);
    add(svg, "line", { class: "grid", x1: x, x2: x, y1: bottom, y2: bottom + 4 });
    if (x < right - halfLabelWidth) {
      add(svg, "text", { x, y: bottom + 17, "text-anchor": "middle" }, tickLabel(time, step));
    }
  }
  return xOf;
}

// Writes a label to the left of the plot, level with y.
export function drawLeftLabel(svg, left, y, text) {
  add(svg, "text", { x: left - 8, y: y + 4, "text-anchor": "end" }, text);
}
