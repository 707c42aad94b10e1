// Draws charts, the heat map and timelines from their data attributes, and gives them tooltips and links.
import { drawChart } from "./chart.js";
import { drawEdges } from "./edges.js";
import { drawHeat } from "./heat.js";
import { drawTimeline } from "./timeline.js";

// Each kind has its attribute, as in data-chart, and a function that takes the container, the data and the width.
// That returns a function of x and y, which finds what is drawn there: its text, and perhaps its link.
const kinds = { chart: drawChart, edges: drawEdges, heat: drawHeat, timeline: drawTimeline };

// This selects the elements whose children are a drawing.
export const drawings = Object.keys(kinds).map((kind) => `[data-${kind}]`).join(", ");

// For each container, this has the data and the width that it was drawn from, and its function to find things.
const drawn = new WeakMap();

// Draws only what has changed.
export function drawAll(root) {
  for (const [kind, draw] of Object.entries(kinds)) {
    for (const container of root.querySelectorAll(`[data-${kind}]`)) {
      const json = container.dataset[kind];
      const width = container.clientWidth;
      const last = drawn.get(container);
      if (last?.json === json && last.width === width) continue;
      const find = draw(container, JSON.parse(json), width);
      drawn.set(container, { json, width, find });
    }
  }
}

function underPointer(event) {
  const container = event.target.closest?.(drawings);
  if (!drawn.has(container)) return undefined;
  const corner = container.getBoundingClientRect();
  return drawn.get(container).find(event.clientX - corner.left, event.clientY - corner.top);
}

const tooltip = document.getElementById("tip");

addEventListener("pointermove", (event) => {
  const found = underPointer(event);
  tooltip.hidden = !found;
  document.body.classList.toggle("pointing", Boolean(found?.link));
  if (!found) return;
  tooltip.textContent = found.text;
  const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  tooltip.style.left = `${Math.min(event.clientX + 14, rightmost)}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
});

addEventListener("scroll", () => (tooltip.hidden = true));

addEventListener("click", (event) => {
  const link = underPointer(event)?.link;
  if (link) location.assign(link);
});
