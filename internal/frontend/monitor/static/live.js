// Keeps the page up to date with what the monitor pushes.
import "./actions.js";
import { drawAll } from "./draw.js";
import { ago, dateAndTime } from "./format.js";
import { morph } from "./morph.js";

const silenceLimit = 8000;
const main = document.getElementById("main");
const offline = document.getElementById("offline");
let socket = null;
let heard = Date.now();
let tried = 0;

// Times go into the reader's zone, and cells get the labels that they show on a phone.
function prepare(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = dateAndTime(Date.parse(time.dateTime));
  for (const table of root.querySelectorAll("table")) {
    const labels = Array.from(table.tHead.rows[0].cells, (cell) => cell.textContent);
    for (const row of table.tBodies[0].rows) {
      for (const cell of row.cells) {
        cell.dataset.label = labels[cell.cellIndex];
        cell.classList.toggle("blank", ["", "–"].includes(cell.textContent.trim()));
      }
    }
  }
}

function settle() {
  drawAll(main);
  const log = document.getElementById("log");
  if (log && document.getElementById("follow").checked) log.scrollTop = log.scrollHeight;
}

function show(message) {
  const [title] = message.split("\n", 1);
  const next = document.createElement("template");
  // The monitor has escaped all text in it.
  next.innerHTML = message.slice(title.length + 1);
  prepare(next.content);
  morph(main, next.content);
  document.title = `${title} · muster`;
  settle();
}

function connect() {
  socket?.close();
  tried = Date.now();
  const page = encodeURIComponent(location.pathname + location.search);
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/live?page=${page}`);
  socket.onmessage = ({ data }) => {
    heard = Date.now();
    offline.hidden = true;
    if (data) show(data);
  };
}

// A hidden page costs nothing.
function watch() {
  if (document.hidden) {
    socket?.close();
    socket = null;
    return;
  }
  const closed = socket?.readyState === WebSocket.CLOSED;
  const silent = socket !== null && Date.now() - Math.max(heard, tried) > silenceLimit;
  if (closed || silent || !offline.hidden) {
    offline.textContent = `The monitor does not answer, so this page is ${ago(heard)} old. It recovers by itself once muster monitor is back.`;
    offline.hidden = false;
  }
  if (socket === null || closed || silent) connect();
}

const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
prepare(main);
settle();
watch();
setInterval(watch, 1000);
addEventListener("resize", settle);
document.addEventListener("visibilitychange", watch);
main.addEventListener("change", settle);
main.addEventListener("scroll", ({ target }) => {
  if (target.id === "log") document.getElementById("follow").checked = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
}, true);
addEventListener("keydown", (event) => {
  const box = main.querySelector("input[name=c]");
  if (event.key === "/" && box && !event.target.matches("input, select")) {
    event.preventDefault();
    box.focus();
  }
});
