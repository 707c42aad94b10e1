// Makes an element's children like another's with few changes, so that focus, typing and selection survive.

// A child with an id is matched by that, and the others by their place. Those of wanted that have no match are moved
// over. An element for which keepsChildren is true gets only its attributes updated.
export function morph(parent, wanted, keepsChildren) {
  const wantedChildren = Array.from(wanted.childNodes);
  const oldById = keepWantedIds(parent, wantedChildren);
  // All before the cursor is as it should be.
  let cursor = parent.firstChild;
  for (const next of wantedChildren) {
    if (oldById.has(next.id)) {
      // Moving an element would take its focus, so what stands before it gives way.
      while (cursor && !cursor.id) cursor = removeAndAdvance(cursor);
    }
    const old = next.id ? oldById.get(next.id) : cursor;
    if (!old || !canBecome(old, next)) {
      parent.insertBefore(next, cursor);
      continue;
    }
    if (old === cursor) {
      cursor = cursor.nextSibling;
    } else {
      parent.insertBefore(old, cursor);
    }
    update(old, next, keepsChildren);
  }
  while (cursor) cursor = removeAndAdvance(cursor);
}

// Removes the children whose id is not wanted, and returns the others that have one, by id.
function keepWantedIds(parent, wantedChildren) {
  const wantedIds = new Set(wantedChildren.map((child) => child.id));
  const kept = new Map();
  for (const child of Array.from(parent.children)) {
    if (!child.id) continue;
    if (wantedIds.has(child.id)) {
      kept.set(child.id, child);
    } else {
      child.remove();
    }
  }
  return kept;
}

function removeAndAdvance(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function canBecome(old, next) {
  return old.nodeName === next.nodeName && old.id === next.id;
}

function update(old, next, keepsChildren) {
  if (old.isEqualNode(next)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = next.nodeValue;
    return;
  }
  updateAttributes(old, next);
  if (!keepsChildren(old)) morph(old, next, keepsChildren);
}

function updateAttributes(old, next) {
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    // Whether details are open is the reader's choice.
    if (name === "open") continue;
    // focus.js may have made the element able to hold the focus.
    if (name === "tabindex" && old === document.activeElement) continue;
    const value = next.getAttribute(name);
    if (value === null) {
      old.removeAttribute(name);
    } else if (old.getAttribute(name) !== value) {
      old.setAttribute(name, value);
    }
  }
}
