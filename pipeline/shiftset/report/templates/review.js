// The saved file holds the workspace's earlier decisions too, so it can replace review.csv.
const decisions = new Map(Object.entries(JSON.parse(document.getElementById("reviewed").textContent)));
const boxes = [...document.querySelectorAll(".case input")];
const pathOf = (box) => box.closest(".case").dataset.path;

function show() {
  for (const box of boxes) box.checked = decisions.get(pathOf(box)) === box.value;
  document.getElementById("tally").textContent = `Decisions: ${decisions.size}`;
}

for (const box of boxes) {
  box.addEventListener("change", () => {
    if (box.checked) decisions.set(pathOf(box), box.value);
    else decisions.delete(pathOf(box));
    show();
  });
}

document.getElementById("save").addEventListener("click", () => {
  const cell = (path) => `"${(/^'*[=+\-@]/.test(path) ? "./" : "") + path.replaceAll('"', '""')}"`;
  const lines = [...decisions].sort().map(([path, decision]) => `${cell(path)},${decision}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["path,decision\n", ...lines], { type: "text/csv" }));
  link.download = "review.csv";
  link.click();
});

show();
