// A button with data-action asks first, and then tells the outcome. Its data-question, data-consequence and data-yes
// fill the dialog. Its other data attributes go to the monitor.

const byId = (id) => document.getElementById(id);
let toastTimer = 0;

async function send(fields) {
  try {
    const response = await fetch("/actions", { method: "POST", body: new URLSearchParams(fields) });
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

async function confirmAndSend(button) {
  // These are read at once, as the button may change while the question is open.
  const { question, consequence, yes = button.textContent, ...fields } = button.dataset;
  // What `off` stops is known only to the server, which is asked for a dry run.
  const isOff = fields.action === "off";
  const preview = isOff ? await send({ ...fields, action: "preview-off" }) : { ok: true, text: consequence };
  if (!preview.ok) {
    showToast(preview);
    return;
  }
  byId("question").textContent = question;
  byId("consequence").textContent = preview.text;
  byId("yes").textContent = yes;
  byId("off-type").hidden = !isOff;
  const offType = byId("off-type").querySelector("select");
  offType.value = "graceful";

  const dialog = byId("confirm");
  dialog.returnValue = "";
  dialog.onclose = async () => {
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
