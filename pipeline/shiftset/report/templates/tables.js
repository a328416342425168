// Tables sort and filter, and are printed whole.
"use strict";
for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];

  box.querySelector("input")?.addEventListener("input", ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    for (const row of body.rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.classList.toggle("filtered", !words.every((word) => text.includes(word)));
    }
  });

  box.querySelector("thead").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    event.target.click();
  });
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const figures = heading.classList.contains("figure");
    const falling = heading.ariaSort ? heading.ariaSort === "ascending" : figures;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = falling ? "descending" : "ascending";
    const compare = figures
      ? (a, b) => a.dataset.value - b.dataset.value
      : (a, b) => a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const empty = (row) => figures && !row.cells[column].dataset.value;
    const order = (a, b) => empty(a) - empty(b) || (falling ? -1 : 1) * compare(a.cells[column], b.cells[column]) || 0;
    body.append(...[...body.rows].sort(order));
  }));
}

addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});
