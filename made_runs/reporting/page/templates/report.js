// The search of the table of labels.

const search = document.getElementById("search");

keepApplied([search], () => {
  const rows = all("#labels tbody tr");
  for (const row of rows) {
    const text = all(":scope > :not([data-value])", row).map((cell) => cell.textContent).join(" ");
    row.hidden = !hasWords(text, search.value);
  }
  document.getElementById("found").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} labels`;
  document.getElementById("labels").parentElement.scrollTop = 0;
});
