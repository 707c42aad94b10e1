// Keeps the page up to date with what the monitor pushes. The other scripts, but for theme.js, start from here.
import "./actions.js";
import { drawAll, drawings } from "./draw.js";
import { markPlace } from "./focus.js";
import { age, dateAndTime, second } from "./format.js";
import { morph } from "./morph.js";

// The monitor sends a message on each beat, so a connection that is silent for this long is dead.
const silenceTimeout = 8 * second;

const main = document.getElementById("main");
const offline = document.getElementById("offline");
let socket = null;
let lastMessage = Date.now();
let lastConnect = 0;
let isCutOff = false;
let tokenIsRefused = false;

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

// This is the last one that was not empty.
let newestMessage = "";

// Only a page that shows output has this checkbox.
const followBox = () => document.getElementById("follow");

// A drawing's children do not come from the monitor, and output holds still for one who has scrolled up to read it.
function keepsChildren(element) {
  const isBeingRead = element.id === "log" && !followBox().checked;
  return isBeingRead || element.matches(drawings);
}

function drawAndFollow() {
  drawAll(main);
  const log = document.getElementById("log");
  if (log && followBox().checked) log.scrollTop = log.scrollHeight;
}

// A message is the title, a line end and the HTML.
function show(message) {
  newestMessage = message;
  const [title] = message.split("\n", 1);
  const next = document.createElement("template");
  // The monitor has escaped all text in it.
  next.innerHTML = message.slice(title.length + 1);
  prepare(next.content);
  const restoreFocus = markPlace(document.activeElement);
  morph(main, next.content, keepsChildren);
  restoreFocus();
  document.title = `${title} · muster`;
  drawAndFollow();
}

function connect() {
  socket?.close();
  lastConnect = Date.now();
  const page = encodeURIComponent(location.pathname + location.search);
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/live?page=${page}`);
  socket.onmessage = ({ data }) => {
    lastMessage = Date.now();
    isCutOff = tokenIsRefused = false;
    const isNotice = data.startsWith("\n");
    offline.hidden = !isNotice;
    // An empty message means that nothing has changed.
    if (isNotice) {
      offline.textContent = data.trim();
    } else if (data) {
      show(data);
    }
  };
}

function connectionIsLost() {
  if (socket === null) return false;
  const silence = Date.now() - Math.max(lastMessage, lastConnect);
  return socket.readyState === WebSocket.CLOSED || silence > silenceTimeout;
}

// A WebSocket does not say why it has been refused.
async function checkToken() {
  const request = { method: "HEAD", signal: AbortSignal.timeout(second) };
  const response = await fetch("/static/icon.svg", request).catch(() => null);
  tokenIsRefused = response?.status === 401;
}

function showCutOff() {
  offline.hidden = false;
  offline.textContent = tokenIsRefused
    ? `The monitor's token has been replaced, so this page is ${age(lastMessage)} old. ` +
      "Open the address that muster monitor printed when it last started, and this page goes on too."
    : `The monitor does not answer, so this page is ${age(lastMessage)} old. ` +
      "It recovers by itself once muster monitor is back.";
}

function checkConnection() {
  // A hidden page has no connection, so that it costs nothing.
  if (document.hidden) {
    socket?.close();
    socket = null;
    return;
  }
  const isLost = connectionIsLost();
  if (isLost) {
    isCutOff = true;
    checkToken();
  }
  if (isCutOff) showCutOff();
  if (socket === null || isLost) connect();
}

// The cookie has the token, so the address can be shown and copied without it.
function dropTokenFromAddress() {
  const address = new URL(location);
  if (!address.searchParams.has("token")) return;
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

function followOnlyAtTheEnd({ target }) {
  if (target.id !== "log") return;
  const distanceToEnd = target.scrollHeight - target.scrollTop - target.clientHeight;
  const wasFollowing = followBox().checked;
  followBox().checked = distanceToEnd < 8;
  if (!wasFollowing) catchUp();
}

// What came while the output held still is not sent again.
function catchUp() {
  if (followBox()?.checked && newestMessage) show(newestMessage);
}

function focusFilterOnSlash(event) {
  if (event.key !== "/") return;
  const filter = main.querySelector("input[name=c]");
  const isTyping = event.target.matches("input, select");
  if (!filter || isTyping) return;
  event.preventDefault();
  filter.focus();
}

dropTokenFromAddress();
prepare(main);
drawAndFollow();
checkConnection();
setInterval(checkConnection, second);
document.addEventListener("visibilitychange", checkConnection);
addEventListener("resize", drawAndFollow);
main.addEventListener("change", drawAndFollow);
main.addEventListener("change", catchUp);
// Scroll events do not bubble.
main.addEventListener("scroll", followOnlyAtTheEnd, { capture: true });
addEventListener("keydown", focusFilterOnSlash);
