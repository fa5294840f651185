function sortBy(button) {
  const heading = button.parentElement;
  const body = heading.closest("table").tBodies[0];
  const current = heading.getAttribute("aria-sort");
  const order = current ? (current === "ascending" ? "descending" : "ascending") : button.dataset.first;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const sign = order === "ascending" ? 1 : -1;
  const compare = (one, other) => {
    const [a, b] = [one, other].map((row) => row.cells[heading.cellIndex]);
    if (a.dataset.value === undefined) return sign * a.textContent.localeCompare(b.textContent);
    // What is undefined goes last in either order.
    if (a.dataset.value === "" || b.dataset.value === "") return (a.dataset.value === "") - (b.dataset.value === "");
    return sign * (a.dataset.value - b.dataset.value);
  };
  body.append(...[...body.rows].sort(compare));
}

function search(query) {
  const words = query.toLowerCase().split(/\s+/);
  const rows = [...document.querySelectorAll("#labels tbody tr")];
  for (const row of rows) {
    const text = [...row.cells].slice(0, 3).map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("found").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} labels`;
}

for (const button of document.querySelectorAll("th button")) button.addEventListener("click", () => sortBy(button));
document.getElementById("search").addEventListener("input", (event) => search(event.target.value));
