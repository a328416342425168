// A decision is {decision, decided}: keep, drop or "" for undone, and its time. As in history.py, the latest counts.
// Each is stored under a key of its own, so two tabs cannot overwrite each other's.
const decisions = (() => {
  const folder = decodeURIComponent(location.pathname).match(/^(.*)\/data\/results\/[^/]*$/);
  const workspace = folder ? folder[1] : catalogue.workspace;
  const keyOf = (path) => JSON.stringify(["shiftset", workspace, path]);
  const inWorkspace = new Map(Object.entries(catalogue.decisions));
  const made = new Map(); // in this browser; these also say whether they have been `saved`
  let fragile = false; // whether the browser has refused to store something

  function stored() {
    try {
      return Object.keys(localStorage).filter((key) => key.startsWith('["shiftset",')).map((key) => {
        const [, owner, path] = JSON.parse(key);
        return { owner, path, entry: JSON.parse(localStorage[key]) };
      });
    } catch {
      fragile = true;
      return [];
    }
  }

  function latest(path) {
    const [theirs, ours] = [inWorkspace.get(path), made.get(path)];
    return ours && !(theirs?.decided >= ours.decided) ? ours : theirs;
  }

  function load() {
    const own = stored().filter(({ owner }) => owner === workspace).map(({ path, entry }) => [path, entry]);
    for (const [path, entry] of [...(history.state?.made ?? []), ...own]) {
      if (!(made.get(path)?.decided > entry.decided)) made.set(path, entry);
    }
    announce();
  }

  function store(path, entry) {
    made.set(path, entry);
    try {
      localStorage.setItem(keyOf(path), JSON.stringify(entry));
    } catch {
      fragile = true;
    }
  }

  function announce() {
    if (fragile) history.replaceState({ made: [...made] }, ""); // which outlasts a reload and Back
    dispatchEvent(new Event("decisions"));
  }

  const all = () => [...new Set([...inWorkspace.keys(), ...made.keys()])].map((path) => ({ path, ...latest(path) }));
  const unsaved = () => [...made].filter(([path, entry]) => latest(path) === entry && !entry.saved);

  function decide(path, decision) {
    store(path, { decision, decided: Math.max(Date.now(), (latest(path)?.decided ?? 0) + 1) });
    announce();
  }

  // The file has a new name each time, so that it replaces nothing.
  function save() {
    load();
    const cell = (path) => `"${(/^( |'*[=+\-@\t\r])/.test(path) ? "./" : "") + path.replaceAll('"', '""')}"`;
    const lines = all().map((each) => `${cell(each.path)},${each.decision},${new Date(each.decided).toISOString()}\n`);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(["path,decision,decided\n", ...lines.sort()], { type: "text/csv" }));
    link.download = `review-${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}.csv`;
    link.click();
    for (const [path, entry] of unsaved()) store(path, { ...entry, saved: true });
    announce();
    return link.download;
  }

  // A workspace that has moved looks like another one, so unsaved decisions on the same photos are offered.
  const elsewhere = (isHere) => stored().filter(({ owner, path, entry }) =>
    owner !== workspace && !entry.saved && isHere(path) && !(latest(path)?.decided >= entry.decided));

  function adopt(found) {
    for (const { path, entry } of found) if (!(latest(path)?.decided >= entry.decided)) store(path, entry);
    announce();
  }

  for (const event of ["storage", "pageshow", "focus", "hashchange"]) addEventListener(event, load);
  addEventListener("beforeunload", (event) => fragile && unsaved().length && event.preventDefault());
  load();
  const of = (path) => latest(path)?.decision ?? "";
  return { of, all, unsaved, decide, save, elsewhere, adopt, isFragile: () => fragile };
})();
