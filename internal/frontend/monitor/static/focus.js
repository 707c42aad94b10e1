// Keeps the keyboard's place while the page changes under it.

// Two elements that agree in these are the same control to the user, wherever they stand.
const identifying = ["id", "href", "name", "data-action", "data-nodes", "data-pool", "data-target"];
const controls = "a, button, input, select, summary, [tabindex]";

const identityOf = (element) =>
  JSON.stringify([element.nodeName, ...identifying.map((name) => element.getAttribute(name))]);

// Notes where an element of main is, and returns a function that puts the focus there, or as near as is left.
export function markPlace(element) {
  const main = element.closest("main");
  if (!main) return () => {};
  const identity = identityOf(element);
  const ancestors = [];
  for (let above = element.parentElement; main.contains(above); above = above.parentElement) ancestors.push(above);

  function findPlace() {
    const isSame = (other) => identityOf(other) === identity;
    if (element.isConnected && isSame(element)) return element;
    const remaining = ancestors.filter((ancestor) => ancestor.isConnected);
    for (const ancestor of remaining) {
      const twin = Array.from(ancestor.querySelectorAll(controls)).find(isSame);
      if (twin) return twin;
    }
    // It has become another control, as Drain becomes Undrain.
    if (element.isConnected && element.matches(controls)) return element;
    // Enter does nothing here, and Tab goes on from here. A neighbour might be another node's Off.
    remaining[0].tabIndex = -1;
    return remaining[0];
  }

  return () => {
    const place = findPlace();
    if (place !== document.activeElement) place.focus({ preventScroll: true });
  };
}
