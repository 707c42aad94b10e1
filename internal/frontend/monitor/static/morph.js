// Makes an element's children like another's with few changes, so that focus, typing and selection survive.

function alike(old, next) {
  return old.nodeName === next.nodeName && old.id === next.id;
}

function update(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  if (old.isEqualNode(next)) return;
  // Whether details are open is the reader's choice.
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (name === "open") continue;
    if (!next.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== next.getAttribute(name)) old.setAttribute(name, next.getAttribute(name));
  }
  const drawn = next.matches("[data-chart], [data-heat], [data-timeline]");
  const beingRead = old.id === "log" && !document.getElementById("follow").checked;
  if (!drawn && !beingRead) morph(old, next);
}

export function morph(parent, wanted) {
  const children = Array.from(wanted.childNodes);
  const ids = new Set(children.map((child) => child.id));
  const named = new Map();
  for (const child of Array.from(parent.children)) {
    if (child.id && ids.has(child.id)) named.set(child.id, child);
    else if (child.id) child.remove();
  }
  let cursor = parent.firstChild;
  for (const next of children) {
    // Moving an element would take its focus, so what stands before it gives way.
    while (named.has(next.id) && cursor && !cursor.id) {
      const passed = cursor;
      cursor = cursor.nextSibling;
      passed.remove();
    }
    const old = next.id ? named.get(next.id) : cursor;
    if (!old || !alike(old, next)) {
      parent.insertBefore(next, cursor);
      continue;
    }
    if (old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(old, cursor);
    update(old, next);
  }
  while (cursor) {
    const left = cursor;
    cursor = cursor.nextSibling;
    left.remove();
  }
}
