// Draws charts, the heat map and timelines from their data attributes, at the width that they have.
import { dateAndTime, day, full, hour, length, minute, second, short, tickLabel } from "./format.js";

const tip = document.getElementById("tip");
const timeSteps = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * second, n * minute]),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 14, 30, 90, 365].map((n) => n * day),
].sort((a, b) => a - b);

function add(parent, name, attributes = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (text !== "") element.textContent = text;
  return parent.appendChild(element);
}

function canvas(holder, width, height) {
  holder.replaceChildren();
  return add(holder, "svg", { width, height });
}

function timeAxis(svg, start, end, left, right, bottom) {
  const x = (time) => left + ((time - start) / Math.max(end - start, 1)) * (right - left);
  const step = timeSteps.find((each) => x(start + each) - left >= 96) ?? timeSteps.at(-1);
  const zone = new Date(start).getTimezoneOffset() * minute;
  for (let time = Math.ceil((start - zone) / step) * step + zone; time <= end; time += step) {
    add(svg, "line", { class: "grid", x1: x(time), x2: x(time), y1: bottom, y2: bottom + 4 });
    if (x(time) < right - 26) add(svg, "text", { x: x(time), y: bottom + 17, "text-anchor": "middle" }, tickLabel(time, step));
  }
  return x;
}

function niceStep(top) {
  const power = 10 ** Math.floor(Math.log10(top / 4));
  return [1, 2, 2.5, 5, 10].map((n) => n * power).find((step) => top / step <= 4.001);
}

function chart(holder, data, width) {
  const [height, left] = [holder.clientHeight, 44];
  const [svg, bottom] = [canvas(holder, width, height), height - 22];
  const most = Math.max(data.top, ...data.lines.flatMap((line) => line.values)) || 4;
  const step = niceStep(most);
  const top = Math.ceil(most / step - 0.001) * step;
  const y = (value) => bottom - (value / top) * (bottom - 8);
  for (let value = 0; value <= top * 1.001; value += step) {
    add(svg, "line", { class: "grid", x1: left, x2: width, y1: y(value), y2: y(value) });
    add(svg, "text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, short(value));
  }
  const x = timeAxis(svg, data.start, data.end, left, width, bottom);
  const times = data.times ?? data.lines[0].values.map((_, i) => Math.min(data.start + (i + 0.5) * data.step, data.end));
  for (const [n, { colour, values }] of data.lines.entries()) {
    if (n > 0 && !values.some(Boolean)) continue;
    const from = data.times ? x(times[0]) : left;
    const curve = `${from},${y(values[0])} ${values.map((value, i) => `${x(times[i]).toFixed(1)},${y(value).toFixed(1)}`).join(" ")} ${width},${y(values.at(-1))}`;
    add(svg, "polygon", { class: `area ${colour}`, points: `${from},${bottom} ${curve} ${width},${bottom}` });
    add(svg, "polyline", { class: `curve ${colour}`, points: curve });
  }
  const marker = add(svg, "line", { class: "marker", y1: 8, y2: bottom, x1: -9, x2: -9 });
  return (pointerX) => {
    const i = times.reduce((best, time, n) => (Math.abs(x(time) - pointerX) < Math.abs(x(times[best]) - pointerX) ? n : best), 0);
    for (const end of ["x1", "x2"]) marker.setAttribute(end, x(times[i]));
    return { text: [dateAndTime(times[i]), ...data.lines.map((line) => `${line.name}: ${full(line.values[i])}${data.unit}`)].join("\n") };
  };
}

// Squares of one shade share a path, so that thousands of nodes are a dozen elements.
function heat(holder, cells, width) {
  const size = Math.max(6, Math.min(36, Math.floor(Math.sqrt((width * 220) / cells.length))));
  const [columns, side] = [Math.max(1, Math.floor(width / size)), size - (size > 14 ? 3 : 1)];
  const svg = canvas(holder, width, Math.ceil(cells.length / columns) * size);
  const paths = new Map();
  for (const [i, [, , level, state]] of cells.entries()) {
    const shade = { silent: "failed", draining: "queued", drained: "queued" }[state] ?? (level < 0 ? "unknown" : Math.ceil(level / 10));
    paths.set(shade, `${paths.get(shade) ?? ""}M${(i % columns) * size} ${Math.floor(i / columns) * size}h${side}v${side}h-${side}z`);
  }
  for (const [shade, d] of paths) {
    add(svg, "path", Number.isInteger(shade) ? { d, class: "running", opacity: 0.1 + shade * 0.09 } : { d, class: shade });
  }
  return (x, y) => {
    const cell = x < columns * size && cells[Math.floor(y / size) * columns + Math.floor(x / size)];
    return cell && { text: `${cell[1]}\n${cell[3]}${cell[2] < 0 ? "" : `, ${cell[2]}%`}`, link: `/workers/${cell[0]}` };
  };
}

// Each bar goes into the first row that is free at its start.
function intoRows(bars) {
  const ends = [];
  const placed = bars.toSorted((a, b) => a[1] - b[1]).map((bar) => {
    let row = ends.findIndex((end) => end <= bar[1] + 1);
    if (row < 0) row = ends.length;
    ends[row] = bar[2];
    return { bar, row };
  });
  return { placed, rows: ends.length };
}

function timeline(holder, data, width) {
  const left = Math.min(width * 0.3, 14 + 6.5 * Math.max(...data.lanes.map((lane) => lane.name.length)));
  const lanes = data.lanes.map((lane) => ({ ...lane, ...intoRows(lane.bars ?? []) }));
  const room = Math.max(14, Math.min(64, 420 / lanes.length));
  const heightOf = (lane) => Math.max(14, Math.min(room, lane.bars ? lane.rows * 14 + 4 : 26));
  const bottom = lanes.reduce((sum, lane) => sum + heightOf(lane), 0);
  const svg = canvas(holder, width, bottom + 22);
  const x = timeAxis(svg, data.start, data.end, left, width, bottom);
  const most = Math.max(...lanes.flatMap((lane) => lane.running ?? [0])) || 1;
  const spots = [];
  let top = 0;
  for (const lane of lanes) {
    const height = heightOf(lane) - (room > 20 ? 4 : 2);
    const spot = (from, to, y, tall, attributes, text, link) => {
      const box = { x: Math.min(from, width - 2), y, width: Math.max(2, to - from), height: tall };
      add(svg, "rect", { ...box, ...attributes });
      spots.push({ ...box, text, link });
    };
    const letters = Math.floor((left - 10) / 6.5);
    add(svg, "text", { x: left - 8, y: top + height / 2 + 4, "text-anchor": "end" }, lane.name.length > letters ? `…${lane.name.slice(1 - letters)}` : lane.name);
    spot(left, width, top, height, { class: "track" }, lane.name, `/workers/${lane.node}`);
    for (const { bar: [index, start, end, state], row } of lane.placed) {
      const [tall, word] = [height / lane.rows, state === "waiting" ? "interrupted" : state];
      spot(x(start), x(end) - 1, top + row * tall, tall > 4 ? tall - 1 : tall, { class: state === "waiting" ? "queued" : state, rx: 1.5 },
        `Task ${data.job}.${index}, ${word}\n${length(end - start)} on ${lane.name}`, `/jobs/${data.job}.${index}`);
    }
    for (const [column, running] of (lane.running ?? []).entries()) {
      const [from, to] = [column, column + 1].map((n) => Math.round(left + ((width - left) * n) / lane.running.length));
      const text = `${lane.name}\n${full(running)} running, ${lane.failed[column]} failed`;
      if (running > 0) spot(from, to, top, height, { class: "running", opacity: 0.15 + (0.85 * running) / most }, text);
      if (lane.failed[column] > 0) spot(from, to, top + height * 0.65, height * 0.35, { class: "failed" }, text);
    }
    top += heightOf(lane);
  }
  return (px, py) => spots.findLast((s) => px >= s.x && px <= s.x + s.width && py >= s.y && py <= s.y + s.height);
}

// For each holder: what it was drawn from, and what finds the thing under the pointer.
const drawn = new WeakMap();

export function drawAll(root) {
  for (const [kind, draw] of Object.entries({ chart, heat, timeline })) {
    for (const holder of root.querySelectorAll(`[data-${kind}]`)) {
      const [source, width, last] = [holder.dataset[kind], holder.clientWidth, drawn.get(holder)];
      if (last?.source !== source || last.width !== width) drawn.set(holder, { source, width, find: draw(holder, JSON.parse(source), width) });
    }
  }
}

function under(event) {
  const holder = event.target.closest?.("[data-chart], [data-heat], [data-timeline]");
  const box = holder?.getBoundingClientRect();
  return drawn.get(holder)?.find(event.clientX - box.left, event.clientY - box.top);
}

addEventListener("pointermove", (event) => {
  const found = under(event);
  tip.hidden = !found;
  document.body.classList.toggle("pointing", Boolean(found?.link));
  if (!found) return;
  tip.textContent = found.text;
  tip.style.left = `${Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${event.clientY + 16}px`;
});
addEventListener("scroll", () => (tip.hidden = true));
addEventListener("click", (event) => {
  const link = under(event)?.link;
  if (link) location.assign(link);
});
