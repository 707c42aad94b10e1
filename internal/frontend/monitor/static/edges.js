// Draws the lines of a job's graph, behind the steps that the style sheet has laid out.
import { add, newDrawing } from "./svg.js";

const arrow = 5;
const clearance = 7;

// An edge is the positions of two steps, and the class of its line.
export function drawEdges(container, edges, width) {
  const graph = container.parentElement;
  const corner = container.getBoundingClientRect();
  const runsDown = getComputedStyle(graph).flexDirection === "column";
  // A box is measured along the direction of the graph, and across it.
  const boxes = new Map();
  for (const step of graph.querySelectorAll(".step")) {
    const { left, top, width, height } = step.getBoundingClientRect();
    const [x, y] = [left - corner.left, top - corner.top];
    const [start, length, side, breadth] = runsDown ? [y, height, x, width] : [x, width, y, height];
    boxes.set(Number(step.dataset.position), { start, end: start + length, side, middle: side + breadth / 2, breadth });
  }
  const point = (along, across) => (runsDown ? `${across},${along}` : `${along},${across}`);
  const svg = newDrawing(container, width, corner.height);
  for (const [earlier, later, kind] of edges) {
    const [from, to] = [boxes.get(earlier), boxes.get(later)];
    const curves = stops(from, to, [...boxes.values()]).map(([along, across], i, all) => {
      if (i === 0) return `M${point(along, across)}`;
      const halfway = (all[i - 1][0] + along) / 2;
      return `C${point(halfway, all[i - 1][1])} ${point(halfway, across)} ${point(along, across)}`;
    });
    add(svg, "path", { class: `edge ${kind}`, d: curves.join(" ") });
    const barbs = [-arrow, arrow].map((offset) => point(to.start - arrow - 1, to.middle + offset));
    add(svg, "polygon", { class: "arrow", points: `${point(to.start, to.middle)} ${barbs.join(" ")}` });
  }
  return () => undefined;
}

// A line goes round the steps that lie in its way, so that it does not seem to lead to them.
function stops(from, to, boxes) {
  const [first, last] = [[from.end, from.middle], [to.start - arrow, to.middle]];
  const between = boxes.filter((box) => box.start > from.end && box.end < to.start);
  const blocker = (low, high) => between.find((box) => box.side < high && box.side + box.breadth > low);
  let inTheWay = blocker(Math.min(from.middle, to.middle), Math.max(from.middle, to.middle));
  if (!inTheWay) return [first, last];
  let lane = 0;
  while (inTheWay) {
    lane = inTheWay.side - clearance;
    inTheWay = blocker(lane, lane);
  }
  const [start, end] = [Math.min(...between.map((box) => box.start)), Math.max(...between.map((box) => box.end))];
  return [first, [start - clearance, lane], [end + clearance, lane], last];
}
