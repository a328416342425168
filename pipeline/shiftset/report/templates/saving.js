// The review as a file, and how much of it has yet to reach the workspace.
const countPhotos = (entries) => new Set(entries.map(({ path }) => path)).size;

// In the format that history.py describes, and with text guarded from spreadsheets as in io/tables.py.
function reviewFile() {
  const lines = decisions.all().map(({ path, about, value, decided }) => {
    const said = !value && about !== "decision" ? { undone: about } : about === "labels" ? JSON.parse(value) : { [about]: value };
    return { path, decided: new Date(decided).toISOString(), ...said };
  });
  const columns = [...new Set(["path", "decision", "decided", ...lines.flatMap(Object.keys)])];
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  const cell = (text = "", column) => {
    const formula = /^'*[=+\-@\t\r]/.test(text);
    if (column === "path") return quoted((formula || text.startsWith(" ") ? "./" : "") + text);
    return /^[\w:.]*$/.test(text) ? text : quoted((formula ? "'" : "") + text);
  };
  const rows = lines.map((line) => columns.map((column) => cell(line[column], column)).join(",")).sort();
  return [columns.map((column) => cell(column)).join(","), ...rows, ""].join("\n");
}

// The file has a new name each time, so that it replaces nothing.
byId("save").onclick = () => {
  decisions.load();
  const download = `review-${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}.csv`;
  element("a", { download, href: URL.createObjectURL(new Blob([reviewFile()], { type: "text/csv" })) }).click();
  decisions.markSaved();
  byId("saved").querySelector("code").textContent = download;
  byId("saved").hidden = false;
};
byId("saved").querySelector("button").onclick = () => (byId("saved").hidden = true);

function paintAll() {
  document.querySelectorAll(".card").forEach(paint);
  const total = countPhotos(decisions.all().filter(({ value }) => value));
  const unsaved = countPhotos(decisions.unsaved());
  const undelivered = countPhotos(decisions.undelivered());
  byId("tally").textContent = [
    `${total} decided`,
    unsaved && `${unsaved} not saved`,
    undelivered && `${undelivered} ${undelivered > 1 ? "are" : "is"} not in the workspace yet`,
  ].filter(Boolean).join(", ");
  byId("tally").classList.toggle("warning", undelivered > 0);
  byId("save").classList.toggle("due", unsaved > 0);
  byId("fragile").hidden = !(decisions.isFragile() && unsaved);
}

const strays = decisions.elsewhere((path) => numbers.has(path));
if (strays.length) {
  const owners = [...new Set(strays.map(({ owner }) => owner))].join(" and ");
  const count = countPhotos(strays.map(({ entry }) => entry));
  byId("elsewhere").hidden = false;
  byId("elsewhere").firstChild.textContent = `This browser holds unsaved decisions on ${count} of these photos, made in ${owners}.`;
  byId("elsewhere").lastChild.onclick = () => {
    decisions.adopt(strays);
    byId("elsewhere").hidden = true;
  };
}
addEventListener("decisions", paintAll);
paintAll();
