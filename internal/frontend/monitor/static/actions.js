// A button with data-action asks first, and then tells the outcome. Its data-question, data-consequence and data-yes
// fill the dialog. Its other data attributes go to the monitor.
import { markPlace } from "./focus.js";

const byId = (id) => document.getElementById(id);
let toastTimer = 0;

async function send(fields, address = "/actions") {
  try {
    const response = await fetch(address, { method: "POST", body: new URLSearchParams(fields) });
    return { ok: response.ok, text: await response.text() };
  } catch {
    return { ok: false, text: "The monitor does not answer. Look before you try again." };
  }
}

function showToast({ ok, text }) {
  const toast = byId("toast");
  toast.textContent = text;
  toast.className = ok ? "" : "bad";
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), ok ? 6000 : 15000);
}

// What `off` stops is known only to the server, which is asked for a dry run. The answer has the handles of just that.
async function previewOff(fields) {
  const answer = await send(fields, "/actions/preview-off");
  return answer.ok ? { ok: true, ...JSON.parse(answer.text) } : answer;
}

// Another type means another fate for running tasks, which cannot be confirmed before it has been shown.
async function previewAgain(fields, offType) {
  const type = offType.value;
  const asker = offType.onchange;
  byId("yes").disabled = true;
  const preview = await previewOff({ ...fields, type });
  const isOutdated = offType.value !== type || offType.onchange !== asker;
  if (isOutdated) return;
  byId("consequence").textContent = preview.text;
  byId("yes").disabled = !preview.ok;
}

async function confirmAndSend(button) {
  // These are read at once, as the button may change while the question is open.
  const { question, consequence, yes = button.textContent, ...fields } = button.dataset;
  const restoreFocus = markPlace(button);
  const isOff = fields.action === "off";
  const preview = isOff ? await previewOff(fields) : { ok: true, text: consequence };
  if (!preview.ok) {
    showToast(preview);
    return;
  }
  const dialog = byId("confirm");
  // A slow preview must not change a question that has been opened meanwhile.
  if (dialog.open) return;
  if (isOff) fields.handles = preview.handles;
  byId("question").textContent = question;
  byId("consequence").textContent = preview.text;
  byId("yes").textContent = yes;
  byId("yes").disabled = false;
  byId("off-type").hidden = !isOff;
  const offType = byId("off-type").querySelector("select");
  offType.value = "graceful";
  offType.onchange = () => previewAgain(fields, offType);

  dialog.returnValue = "";
  dialog.onclose = async () => {
    restoreFocus();
    if (dialog.returnValue === "yes") showToast(await send({ ...fields, type: offType.value }));
  };
  dialog.showModal();
}

addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-action]");
  if (button && (await fetchConsequence(button))) await confirmAndSend(button);
});

// A button's data-preview is the action that says what it would do. This returns false if that has been refused.
async function fetchConsequence(button) {
  const { preview, target } = button.dataset;
  if (!preview) return true;
  // In a large workspace this takes a second or more.
  const slow = setTimeout(() => showToast({ ok: true, text: "Counting the tasks…" }), 500);
  const answer = await send({ action: preview, target });
  clearTimeout(slow);
  byId("toast").hidden = true;
  if (answer.ok) {
    button.dataset.consequence = answer.text;
  } else {
    showToast(answer);
  }
  return answer.ok;
}
