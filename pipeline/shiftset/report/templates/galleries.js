// The samples in each section, and the gallery that filters and pages through any view.
const PAGE = 36;
const everyPhoto = [...paths.keys()];
const views = new Map([
  { name: "kept", group: "Photos", title: "Every kept photo", photos: everyPhoto.filter((photo) => photos.kept[photo]) },
  { name: "all", group: "Photos", title: "Every photo, kept or not", photos: everyPhoto },
  {
    name: "decided", group: "Photos", title: "Your decisions", orders: ["Latest first", "Earliest first"],
    get photos() {
      const latestFirst = decisions.all().sort((a, b) => b.decided - a.decided);
      return latestFirst.filter((each) => each.decision && numbers.has(each.path)).map((each) => numbers.get(each.path));
    },
  },
  ...catalogue.views,
].map((view) => [view.name, view]));

function select(query) {
  const view = views.get(query.view);
  const words = (query.text ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const allows = (name, value) => (query[name] ?? "") === "" || String(query[name]) === String(value);
  const mentions = (photo, word) => `${taxonOf(photo).name} ${taxonOf(photo).lineage} ${paths[photo]}`.toLowerCase().includes(word);
  const items = view.photos.map((photo, place) => ({ photo, note: view.notes?.[place] })).filter(({ photo }) =>
    allows("environment", photos.environment[photo]) && allows("manifest", photos.manifest[photo])
    && allows("class", taxonOf(photo).class) && allows("decision", decisions.of(paths[photo]) || "none")
    && words.every((word) => mentions(photo, word)));
  if (query.order === "random") items.sort((a, b) => a.photo - b.photo); // photos are numbered by their hashes
  return query.order === "reversed" ? items.reverse() : items;
}

// Shows `count` of the items. Enlarging one leads through all of them, and `reveal` is told where that ended.
function fill(box, items, start, count, form, reveal) {
  box.replaceChildren(...items.slice(start, start + count).map((item, offset) => {
    const made = card(item, form);
    const open = () => enlarge(items, start + offset, reveal);
    made.onclick = (event) => event.target.closest(".shot") && open();
    made.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "Enter") open();
      else if (event.key.startsWith("Arrow")) neighbour(made, event.key)?.focus();
      else if (!decideByKey(event, item.photo)) return;
      event.preventDefault();
    };
    return made;
  }));
}

function neighbour(card, key) {
  if (key === "ArrowLeft") return card.previousElementSibling;
  if (key === "ArrowRight") return card.nextElementSibling;
  const inColumn = [...card.parentNode.children].filter((other) =>
    other.offsetLeft <= card.offsetLeft && card.offsetLeft < other.offsetLeft + other.offsetWidth);
  return inColumn[inColumn.indexOf(card) + (key === "ArrowDown" ? 1 : -1)];
}

function drawStrip(strip) {
  const [query, { form }] = [JSON.parse(strip.dataset.strip), strip.dataset];
  const [items, box] = [select(query), element("div", { className: form })];
  fill(box, items, 0, form === "tiles" ? catalogue.sizes.tiles : catalogue.sizes.strip, form);
  const more = element("a", { href: "#photos" }, items.length > 1 ? `Go through all ${items.length.toLocaleString("en")}` : "Show it in the gallery");
  more.dataset.shows = strip.dataset.strip;
  strip.replaceChildren(box, element("p", { className: "more" }, items.length ? more : "None."));
}

const filters = byId("filters");
let found = [];
let start = 0;

function turnTo(place) {
  start = place - (place % PAGE);
  fill(byId("gallery"), found, start, PAGE, "cards", (last) => {
    if (last < start || last >= start + PAGE) turnTo(last);
    byId("gallery").children[last - start].focus();
  });
  const [first, last, total] = [start + 1, Math.min(start + PAGE, found.length), found.length].map((n) => n.toLocaleString("en"));
  byId("found").textContent = found.length ? `${first} to ${last} of ${total}` : "No photo matches";
  for (const button of document.querySelectorAll("[data-turn]")) {
    button.disabled = !found[start + PAGE * button.dataset.turn];
  }
}

function show(query) {
  const [listed, reversed] = views.get(query.view).orders ?? [];
  const orders = listed ? [[listed, "listed"], [reversed, "reversed"]] : [];
  filters.elements.order.replaceChildren(...[...orders, ["Random", "random"]].map((pair) => new Option(...pair)));
  for (const control of filters.elements) {
    const value = query[control.name] ?? (control.name === "order" ? control.value : "");
    if (control.value !== String(value)) control.value = value;
  }
  found = select(query);
  turnTo(0);
}

function offerChoices() {
  const groups = new Map();
  for (const { group, title, name } of views.values()) {
    if (!groups.has(group)) groups.set(group, element("optgroup", { label: group }));
    groups.get(group).append(new Option(title, name));
  }
  filters.elements.view.append(...groups.values());
  const distinct = (names) => [...new Set(names)].filter(Boolean).sort().map((name) => new Option(name, name));
  filters.elements.class.append(new Option("Any", ""), ...distinct(catalogue.taxa.map((taxon) => taxon.class)));
  filters.elements.manifest.append(new Option("Any", ""), ...distinct(photos.manifest));
  filters.elements.environment.append(new Option("Any", ""), ...catalogue.environments.map((name, number) => new Option(name, number)));
}

filters.onsubmit = (event) => event.preventDefault();
filters.oninput = ({ target }) => {
  const query = Object.fromEntries(new FormData(filters));
  if (target.name === "view") delete query.order;
  show(query);
};
document.addEventListener("click", ({ target }) => {
  const { shows, turn } = target.dataset;
  if (shows) show(JSON.parse(shows));
  if (turn) {
    turnTo(start + PAGE * turn);
    byId("photos").scrollIntoView();
  }
});

// A decision that is undone in its own section stays in sight, so that a slip can be put right.
const decided = document.querySelector("#decisions .strip");
let drawn = "";
addEventListener("decisions", () => {
  const now = JSON.stringify(views.get("decided").photos);
  if (now !== drawn && !decided.matches(":hover, :focus-within")) {
    drawn = now;
    drawStrip(decided);
  }
});

offerChoices();
document.querySelectorAll(".strip").forEach(drawStrip);
show({ view: "kept" });

// Pictures wait until the page is open. The samples' then load without being scrolled to, as printing needs.
addEventListener("load", () => setTimeout(() => {
  for (const image of document.querySelectorAll(".strip img")) image.loading = "eager";
}, 500));
