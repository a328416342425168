// Tables sort and filter. A link opens the fold that it leads to, and printing opens them all.
"use strict";

// A word that stands whole somewhere in the table means itself, so da is not ood_da. Any other is the start of one.
function patternFor(word, texts) {
  const literal = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = new RegExp(`(?<![\\p{L}\\p{N}_])${literal}(?![\\p{L}\\p{N}_])`, "iu");
  return texts.some((text) => whole.test(text)) ? whole : new RegExp(`(?<![\\p{L}\\p{N}])${literal}`, "iu");
}

for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];

  box.querySelector("input")?.addEventListener("input", ({ target }) => {
    const rows = [...body.rows];
    const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" "));
    const patterns = target.value.split(/\s+/).filter(Boolean).map((word) => patternFor(word, texts));
    rows.forEach((row, place) => row.classList.toggle("filtered", !patterns.every((each) => each.test(texts[place]))));
    box.querySelector(".unmatched").textContent = body.querySelector("tr:not(.filtered)") ? "" : `There is no match for “${target.value.trim()}”.`;
  });

  // Each column that names the rows sticks where the one before it ends.
  const naming = headings.filter((heading) => heading.classList.contains("naming"));
  const resized = new ResizeObserver(() => {
    let left = 0;
    naming.forEach((heading, column) => {
      box.style.setProperty(`--left-${column}`, `${left}px`);
      left += heading.getBoundingClientRect().width;
    });
  });
  naming.forEach((heading) => resized.observe(heading));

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

function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let part = target; part; part = part.parentElement) if (part.matches("details")) part.open = true;
}
unfold(location.hash);
addEventListener("hashchange", () => unfold(location.hash));
addEventListener("click", ({ target }) => unfold(target.closest("a")?.hash ?? ""));

addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});
