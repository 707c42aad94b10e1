// A button with data-action asks first, and then tells the outcome.

const part = (id) => document.getElementById(id);
let toastTimer = 0;

async function send(fields) {
  try {
    const response = await fetch("/actions", { method: "POST", body: new URLSearchParams(fields) });
    return { ok: response.ok, text: await response.text() };
  } catch {
    return { ok: false, text: "The monitor does not answer. Look before you try again." };
  }
}

function tell({ ok, text }) {
  Object.assign(part("toast"), { textContent: text, className: ok ? "" : "bad", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (part("toast").hidden = true), ok ? 6000 : 15000);
}

addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-action]");
  if (!button) return;
  // The button may change while the question is open.
  const { question, consequence, yes, ...fields } = button.dataset;
  const label = yes ?? button.textContent;
  const isOff = fields.action === "off";
  const preview = isOff ? await send({ ...fields, action: "preview-off" }) : { ok: true, text: consequence };
  if (!preview.ok) return tell(preview);
  part("question").textContent = question;
  part("consequence").textContent = preview.text;
  part("yes").textContent = label;
  part("off-type").hidden = !isOff;
  const [dialog, type] = [part("confirm"), part("off-type").querySelector("select")];
  [dialog.returnValue, type.value] = ["", "graceful"];
  dialog.onclose = async () => {
    if (dialog.returnValue === "yes") tell(await send({ ...fields, type: type.value }));
  };
  dialog.showModal();
});
