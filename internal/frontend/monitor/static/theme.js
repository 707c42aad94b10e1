// This runs before the first paint, so that a dark page never flashes white. A module would run too late for that,
// so it is a plain script, with a block to keep its names to itself.
{
  const root = document.documentElement;
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  addEventListener("click", (event) => {
    if (event.target.id !== "theme") return;
    const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const shown = root.dataset.theme ?? systemTheme;
    root.dataset.theme = shown === "dark" ? "light" : "dark";
    localStorage.theme = root.dataset.theme;
  });
}
