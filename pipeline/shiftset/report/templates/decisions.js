// What a person has said `about` a photo: its decision, labels or environment. As in history.py, the latest counts.
// An entry is {value, decided}, and an empty value undoes. Each is stored under a key of its own, so two tabs cannot
// overwrite each other's.
const decisions = (() => {
  const OWNERS = { decision: "shiftset", labels: "shiftset labels", environment: "shiftset environment" }; // of keys
  const SUBJECTS = Object.keys(OWNERS);
  const folder = decodeURIComponent(location.pathname).match(/^(.*)\/data\/results\/[^/]*$/);
  const workspace = folder ? folder[1] : catalogue.workspace;
  const keyOf = ({ path, about }) => JSON.stringify([OWNERS[about], workspace, path]);
  const inWorkspace = new Map(SUBJECTS.flatMap((about) => Object.entries(catalogue.decisions[about])
    .map(([path, entry]) => [keyOf({ path, about }), { path, about, ...entry }])));
  const made = new Map(); // in this browser; these also say whether they have been `saved`
  let fragile = false; // whether the browser has refused to store something

  function stored() {
    try {
      return Object.keys(localStorage).filter((key) => key.startsWith('["shiftset')).map((key) => {
        const [tag, owner, path] = JSON.parse(key);
        const { decision: value, decided, saved } = JSON.parse(localStorage[key]);
        return { owner, entry: { path, about: SUBJECTS.find((about) => OWNERS[about] === tag), value, decided, saved } };
      });
    } catch {
      fragile = true;
      return [];
    }
  }

  function latest(subject) {
    const key = keyOf(subject);
    const theirs = inWorkspace.get(key);
    const ours = made.get(key);
    return ours && !(theirs?.decided >= ours.decided) ? ours : theirs;
  }

  function load() {
    const own = stored().filter(({ owner }) => owner === workspace).map(({ entry }) => entry);
    for (const entry of [...(history.state?.entries ?? []), ...own]) {
      const known = made.get(keyOf(entry));
      if (!(known?.decided > entry.decided || (known?.decided === entry.decided && known.saved))) made.set(keyOf(entry), entry);
    }
    announce();
  }

  function store(entry) {
    made.set(keyOf(entry), entry);
    try {
      localStorage.setItem(keyOf(entry), JSON.stringify({ decision: entry.value, decided: entry.decided, saved: entry.saved }));
    } catch {
      fragile = true;
    }
  }

  function announce() {
    if (fragile) history.replaceState({ ...history.state, entries: [...made.values()] }, ""); // which outlasts a reload and Back
    dispatchEvent(new Event("decisions"));
  }

  const of = (path, about = "decision") => latest({ path, about })?.value ?? "";
  const asRun = (path, about) => inWorkspace.get(keyOf({ path, about }))?.value ?? "";
  const all = () => [...new Map([...inWorkspace, ...made]).values()].map(latest);
  const counting = () => [...made.values()].filter((entry) => latest(entry) === entry);
  const unsaved = () => counting().filter((entry) => !entry.saved);
  const undelivered = () => counting().filter((entry) => entry.saved && entry.value !== asRun(entry.path, entry.about));
  const saidOf = (path) => Object.fromEntries(SUBJECTS.map((about) => [about, of(path, about)]));

  // `values` has some of the SUBJECTS as its keys.
  function decide(path, values) {
    for (const [about, value] of Object.entries(values)) {
      const decided = Math.max(Date.now(), (latest({ path, about })?.decided ?? 0) + 1);
      if (value !== of(path, about)) store({ path, about, value, decided });
    }
    announce();
  }

  function markSaved() {
    for (const entry of unsaved()) store({ ...entry, saved: true });
    announce();
  }

  // A workspace that has moved looks like another one, so unsaved decisions on the same photos are offered.
  const isNewer = (entry) => !(latest(entry)?.decided >= entry.decided);
  const elsewhere = (isHere) => stored().filter(({ owner, entry }) =>
    owner !== workspace && !entry.saved && isHere(entry.path) && isNewer(entry));

  function adopt(found) {
    for (const { entry } of found) if (isNewer(entry)) store(entry);
    announce();
  }

  for (const event of ["storage", "pageshow", "focus", "popstate"]) addEventListener(event, load);
  addEventListener("beforeunload", (event) => fragile && unsaved().length && event.preventDefault());
  load();
  return { of, asRun, saidOf, all, unsaved, undelivered, decide, load, markSaved, elsewhere, adopt, isFragile: () => fragile };
})();
