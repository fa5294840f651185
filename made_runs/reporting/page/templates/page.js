// What both pages do: sort tables, match searches, pick a model out of a plot, and prepare for print.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byName = new Intl.Collator("en", { numeric: true, sensitivity: "base" });

function compareCells(a, b, sign) {
  if (a.dataset.value === undefined) {
    return sign * byName.compare(a.dataset.text ?? a.textContent, b.dataset.text ?? b.textContent);
  }
  // What is undefined goes last in either order.
  if (a.dataset.value === "" || b.dataset.value === "") return (a.dataset.value === "") - (b.dataset.value === "");
  return sign * (a.dataset.value - b.dataset.value);
}

function sortBy(button) {
  const heading = button.parentElement;
  const table = heading.closest("table");
  const opposite = { ascending: "descending", descending: "ascending" };
  const order = opposite[heading.getAttribute("aria-sort")] ?? button.dataset.first;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const sign = order === "ascending" ? 1 : -1;
  const column = heading.cellIndex;
  for (const body of table.tBodies) {
    body.append(...[...body.rows].sort((one, other) => compareCells(one.cells[column], other.cells[column], sign)));
  }
  table.parentElement.scrollTop = 0;
}

function hasWords(text, query) {
  return query.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));
}

// After Back or a reload, a browser refills the controls without an input event, and only after the script has run.
function keepApplied(controls, apply) {
  for (const control of controls) control.addEventListener("input", apply);
  addEventListener("pageshow", () => setTimeout(apply));
  apply();
}

for (const button of all("th button")) button.addEventListener("click", () => sortBy(button));

// A name in a legend picks its model out of the plot, until it is pressed again.
for (const button of all(".legend button")) {
  button.addEventListener("click", () => {
    const figure = button.closest("figure");
    const picked = button.ariaPressed === "true" ? null : button.value;
    for (const other of all(".legend button", figure)) other.ariaPressed = String(other.value === picked);
    for (const mark of all("g[data-model]", figure)) {
      mark.classList.toggle("aside", picked !== null && mark.dataset.model !== picked);
    }
  });
}

// A column that gets the keyboard's focus must not lie under the names, which stay in view.
for (const frame of all(".scroll")) {
  frame.addEventListener("focusin", (event) => {
    const heading = event.target.closest("thead th");
    const names = all("thead th.name", frame).at(-1);
    if (!heading || !names || heading.matches(".name")) return;
    heading.scrollIntoView({ block: "nearest", inline: "nearest" });
    frame.scrollLeft -= Math.max(names.getBoundingClientRect().right - heading.getBoundingClientRect().left, 0);
  });
}

addEventListener("beforeprint", () => {
  const closed = all("details.printed:not([open])");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
