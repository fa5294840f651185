// The choice of a release, and the filters, which apply to every table and plot of entries.

const [search, paradigm, size, unseen] = all("#filters input, #filters select");
const historyMetric = document.getElementById("history-metric");
const releases = all(".release-summary").map((summary) => summary.id);

function isWanted(row) {
  const facts = row.dataset;
  return (
    hasWords(`${row.querySelector(".name").dataset.text} ${facts.paradigm}`, search.value) &&
    (!paradigm.value || facts.paradigm === paradigm.value) &&
    (!size.value || (facts.size !== "" && Number(facts.size) <= Number(size.value))) &&
    (!unseen.checked || facts.exposure === "none")
  );
}

// Each point or line of a plot, with its model's row in the table that goes with the plot.
const marks = all("[data-rows]").flatMap((plots) => {
  const rows = new Map(all(`#${plots.dataset.rows} tr[data-model]`).map((row) => [row.dataset.model, row]));
  return all("g[data-model]", plots).map((mark) => [mark, rows.get(mark.dataset.model)]);
});

for (const [mark, row] of marks) {
  const title = document.createElementNS(mark.namespaceURI, "title");
  title.textContent = row.querySelector(".name").dataset.text;
  mark.prepend(title);
}

function applyFilters() {
  for (const row of all("tr[data-model]")) row.hidden = !isWanted(row);
  const isFiltered = marks.some(([, row]) => row.hidden);
  for (const [mark, row] of marks) {
    mark.classList.toggle("faded", row.hidden);
    mark.classList.toggle("found", isFiltered && !row.hidden);
  }
  for (const frame of all(".scroll")) frame.scrollTop = 0;
  const rows = all("#standings [data-release]:not([hidden]) tr[data-model]");
  const shown = rows.filter((row) => !row.hidden).length;
  const status = shown ? `${shown} of ${rows.length} models; ranks are among all` : "No model matches";
  document.getElementById("found").textContent = shown === rows.length ? "" : status;
}

// The address names the release, so that it can be linked to. A link to a section keeps the release that is shown.
function showRelease() {
  const named = releases.find((id) => location.hash === `#${id}`);
  const shown = document.querySelector(".release-summary:not([hidden])").id;
  const chosen = named ?? history.state?.release ?? (location.hash ? shown : releases.at(-1));
  history.replaceState({ release: chosen }, "");
  for (const part of all("[data-release]")) part.hidden = part.dataset.release !== chosen;
  for (const link of all(".releases a")) link.ariaCurrent = link.hash === `#${chosen}` ? "true" : null;
  applyFilters();
}

addEventListener("hashchange", showRelease);
showRelease();
keepApplied([search, paradigm, size, unseen], applyFilters);
if (historyMetric) {
  keepApplied([historyMetric], () => {
    for (const part of all("[data-history]")) part.hidden = part.dataset.history !== historyMetric.value;
    for (const frame of all("#history .scroll")) frame.scrollLeft = frame.scrollWidth; // to the newest release
  });
}
