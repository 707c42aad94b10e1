// Draws when a job has run on each node. The data is a timeline, of timeline.go.
import { duration, fullNumber } from "./format.js";
import { add, axisHeight, drawLeftLabel, drawTimeAxis, newDrawing } from "./svg.js";

const letterWidth = 6.5;
const rowHeight = 14;
// The lanes share this height, though none gets less than a row or more than maxLaneHeight.
const wantedHeight = 420;
const maxLaneHeight = 64;
const shadedLaneHeight = 26;

// Puts each bar into the first row that is free at its start, give or take a millisecond.
function intoRows(cells) {
  const bars = cells.map(([index, start, end, state]) => ({ index, start, end, state }));
  bars.sort((a, b) => a.start - b.start);
  const rowEnds = [];
  for (const bar of bars) {
    const free = rowEnds.findIndex((end) => end <= bar.start + 1);
    bar.row = free < 0 ? rowEnds.length : free;
    rowEnds[bar.row] = bar.end;
  }
  return { bars, rows: rowEnds.length };
}

// Gives each lane its top and its height, and returns where the last one ends.
function layOut(sources) {
  const room = Math.max(rowHeight, Math.min(maxLaneHeight, wantedHeight / sources.length));
  const gap = room > 20 ? 4 : 2;
  const lanes = [];
  let bottom = 0;
  for (const source of sources) {
    const { bars, rows } = intoRows(source.bars ?? []);
    const wanted = source.bars ? rows * rowHeight + 4 : shadedLaneHeight;
    const taken = Math.max(rowHeight, Math.min(room, wanted));
    lanes.push({ ...source, bars, rows, running: source.running ?? [], top: bottom, height: taken - gap });
    bottom += taken;
  }
  return { lanes, bottom };
}

// A box has its edges, its style, and the text and the link that the pointer finds there.
function trackBox(lane, { left, right }) {
  const { top, height } = lane;
  return { left, right, top, height, style: { class: "track" }, text: lane.name, link: `/workers/${lane.node}` };
}

function barBoxes(lane, job, xOf) {
  const height = lane.height / lane.rows;
  return lane.bars.map(({ index, start, end, state, row }) => {
    // An attempt whose task waits again was interrupted.
    const isInterrupted = state === "waiting";
    return {
      left: xOf(start),
      right: xOf(end) - 1,
      top: lane.top + row * height,
      height: height > 4 ? height - 1 : height,
      style: { class: isInterrupted ? "queued" : state, rx: 1.5 },
      text: `Task ${job}.${index}, ${isInterrupted ? "interrupted" : state}\n${duration(end - start)} on ${lane.name}`,
      link: `/jobs/${job}.${index}`,
    };
  });
}

// A large job has no bars. Its columns are shaded by how many tasks ran, with a red foot where some failed.
function columnBoxes(lane, mostRunning, plot) {
  const edgeOf = (column) => Math.round(plot.left + ((plot.right - plot.left) * column) / lane.running.length);
  const { top, height } = lane;
  const boxes = [];
  for (const [column, running] of lane.running.entries()) {
    const failed = lane.failed[column];
    const text = `${lane.name}\n${fullNumber(running)} running, ${failed} failed`;
    const box = { left: edgeOf(column), right: edgeOf(column + 1), top, height, text };
    if (running > 0) {
      boxes.push({ ...box, style: { class: "running", opacity: 0.15 + (0.85 * running) / mostRunning } });
    }
    if (failed > 0) {
      boxes.push({ ...box, top: top + height * 0.65, height: height * 0.35, style: { class: "failed" } });
    }
  }
  return boxes;
}

// A rectangle is wide enough to see, however short its time.
function rectangleOf(box, plot) {
  const x = Math.min(box.left, plot.right - 2);
  return { x, y: box.top, width: Math.max(2, box.right - box.left), height: box.height };
}

function contains({ x, y, width, height }, pointX, pointY) {
  const withinWidth = pointX >= x && pointX <= x + width;
  const withinHeight = pointY >= y && pointY <= y + height;
  return withinWidth && withinHeight;
}

// The end of a name is what tells nodes apart.
function shorten(name, letters) {
  return name.length > letters ? `…${name.slice(1 - letters)}` : name;
}

export function drawTimeline(container, data, width) {
  const { lanes, bottom } = layOut(data.lanes);
  const longestName = Math.max(...lanes.map((lane) => lane.name.length));
  const plot = { left: Math.min(width * 0.3, 14 + letterWidth * longestName), right: width, bottom };
  const letters = Math.floor((plot.left - 10) / letterWidth);
  const mostRunning = Math.max(0, ...lanes.flatMap((lane) => lane.running)) || 1;

  const svg = newDrawing(container, width, bottom + axisHeight);
  const xOf = drawTimeAxis(svg, data, plot);
  const targets = [];
  for (const lane of lanes) {
    drawLeftLabel(svg, plot.left, lane.top + lane.height / 2, shorten(lane.name, letters));
    const boxes = [trackBox(lane, plot), ...barBoxes(lane, data.job, xOf), ...columnBoxes(lane, mostRunning, plot)];
    for (const box of boxes) {
      const rectangle = rectangleOf(box, plot);
      add(svg, "rect", { ...rectangle, ...box.style });
      targets.push({ rectangle, text: box.text, link: box.link });
    }
  }
  // What was drawn last lies on top.
  return (x, y) => targets.findLast((target) => contains(target.rectangle, x, y));
}
