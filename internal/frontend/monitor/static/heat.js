// Draws a square for each node. The data has a heatCell, of workers.go, for each.
import { add, newDrawing } from "./svg.js";

// The squares are sized to fill this height, within these bounds.
const wantedHeight = 220;
const minSize = 6;
const maxSize = 36;

const classOfState = { silent: "failed", ending: "queued", draining: "queued", drained: "queued" };

// A shade is a class, or the level in tenths.
function shadeOf({ level, state }) {
  return classOfState[state] ?? (level < 0 ? "unknown" : Math.ceil(level / 10));
}

function styleOf(shade) {
  return Number.isInteger(shade) ? { class: "running", opacity: 0.1 + shade * 0.09 } : { class: shade };
}

export function drawHeat(container, cells, width) {
  const nodes = cells.map(([id, name, level, state]) => ({ id, name, level, state }));
  const fittingSize = Math.floor(Math.sqrt((width * wantedHeight) / nodes.length));
  const size = Math.max(minSize, Math.min(maxSize, fittingSize));
  const gap = size > 14 ? 3 : 1;
  const side = size - gap;
  const columns = Math.max(1, Math.floor(width / size));
  const svg = newDrawing(container, width, Math.ceil(nodes.length / columns) * size);

  // Squares of one shade share a path, so that thousands of nodes are a dozen elements.
  const paths = new Map();
  for (const [i, node] of nodes.entries()) {
    const x = (i % columns) * size;
    const y = Math.floor(i / columns) * size;
    const shade = shadeOf(node);
    paths.set(shade, `${paths.get(shade) ?? ""}M${x} ${y}h${side}v${side}h-${side}z`);
  }
  for (const [shade, d] of paths) add(svg, "path", { d, ...styleOf(shade) });

  return (x, y) => {
    const column = Math.floor(x / size);
    const node = nodes[Math.floor(y / size) * columns + column];
    if (!node || column >= columns) return undefined;
    const level = node.level < 0 ? "" : `, ${node.level}%`;
    return { text: `${node.name}\n${node.state}${level}`, link: `/workers/${node.id}` };
  };
}
