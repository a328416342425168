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
      return [...new Set(latestFirst.filter(({ value, path }) => value && numbers.has(path)).map(({ path }) => numbers.get(path)))];
    },
  },
  ...catalogue.views,
].map((view) => [view.name, view]));

const spelled = (query) => new URLSearchParams(Object.entries(query).filter(([, value]) => value !== "").sort()).toString();
const addressOf = (query) => `#photos?${spelled(query)}`;

function select(query) {
  const view = views.get(query.view);
  const words = (query.text ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const allows = (name, value) => (query[name] ?? "") === "" || String(query[name]) === String(value);
  const isDecided = (photo) => (query.decision === "corrected" ? isCorrected(photo)
    : allows("decision", decisions.of(paths[photo]) || (isCorrected(photo) ? "corrected" : "none")));
  const mentions = (photo, word) => `${taxonOf(photo).name} ${taxonOf(photo).lineage} ${paths[photo]}`.toLowerCase().includes(word);
  const items = view.photos.map((photo, place) => ({ photo, note: view.notes?.[view.noted[place]] })).filter(({ photo }) =>
    allows("environment", photos.environment[photo]) && allows("manifest", photos.manifest[photo])
    && allows("class", taxonOf(photo).class) && allows("typical", photos.environment[photo] < 0 ? "" : photos.typical[photo])
    && (!query.decision || isDecided(photo)) && words.every((word) => mentions(photo, word)));
  if (query.order === "random") items.sort((a, b) => a.photo - b.photo); // photos are numbered by their hashes
  return query.order === "reversed" ? items.reverse() : items;
}

// A list is a query with its items. This shows `count` of them, and enlarging one leads through them all.
function fill(box, list, start, count, form) {
  box.replaceChildren(...list.items.slice(start, start + count).map((item, offset) => {
    const made = card(item, form);
    const open = () => openViewer(list, start + offset);
    made.onclick = (event) => event.target.closest(".shot") && open();
    made.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const said = !event.repeat && saidByKey(event.key.toLowerCase(), item);
      if (event.key === "Enter") open();
      else if (event.key.startsWith("Arrow")) moveFrom(made, event.key);
      else if (said) decisions.decide(paths[item.photo], said);
      else return;
      event.preventDefault();
    };
    return made;
  }));
}

// At the edge of the gallery's page, an arrow goes on to the next one.
function moveFrom(card, key) {
  const next = neighbour(card, key);
  const beyond = key === "ArrowRight" || key === "ArrowDown" ? start + PAGE : start - 1;
  if (next) next.focus();
  else if (card.parentNode.id === "gallery" && gallery.items[beyond]) reveal(beyond);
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
  fill(box, { query, items }, 0, form === "tiles" ? catalogue.sizes.tiles : catalogue.sizes.strip, form);
  const more = element("a", { href: addressOf(query) }, items.length > 1 ? `Go through all ${items.length.toLocaleString("en")}` : "Show it in the gallery");
  strip.replaceChildren(box, element("p", { className: "more" }, items.length ? more : "None."));
}

const filters = byId("filters");
let gallery = { query: { view: "kept" }, items: [] };
let start = 0;

function turnTo(place) {
  const { items } = gallery;
  const within = Math.max(0, Math.min(place, items.length - 1));
  start = within - (within % PAGE);
  fill(byId("gallery"), gallery, start, PAGE, "cards");
  const [first, last, total] = [start + 1, Math.min(start + PAGE, items.length), items.length].map((n) => n.toLocaleString("en"));
  byId("found").textContent = items.length ? `${first} to ${last} of ${total}` : "No photo matches";
  for (const button of document.querySelectorAll("[data-turn]")) {
    button.disabled = !items[start + PAGE * button.dataset.turn];
  }
}

function reveal(place) {
  if (place < start || place >= start + PAGE) turnTo(place);
  byId("gallery").children[place - start].focus();
  rememberGallery();
}

// For each filter, the values that some photo of the view has, as [text, value].
function choicesIn(view) {
  const listed = view.photos;
  const distinct = (valueOf) => [...new Set(listed.map(valueOf))];
  const named = (valueOf) => distinct(valueOf).filter(Boolean).sort().map((name) => [name, name]);
  const environments = distinct((photo) => photos.environment[photo]).filter((number) => number >= 0).sort((a, b) => a - b);
  return {
    class: named((photo) => taxonOf(photo).class),
    manifest: named((photo) => photos.manifest[photo]),
    environment: environments.map((number) => [catalogue.environments[number], String(number)]),
  };
}

// A filter that the view cannot meet is dropped.
function show(asked, place = 0) {
  const query = { ...asked, view: views.has(asked.view) ? asked.view : "kept" };
  const view = views.get(query.view);
  for (const [name, choices] of Object.entries(choicesIn(view))) {
    filters.elements[name].replaceChildren(new Option("Any", ""), ...choices.map((pair) => new Option(...pair)));
    if (!choices.some(([, value]) => value === String(query[name]))) delete query[name];
  }
  const [listed, reversed] = view.orders ?? [];
  const orders = listed ? [[listed, "listed"], [reversed, "reversed"]] : [];
  filters.elements.order.replaceChildren(...[...orders, ["Random", "random"]].map((pair) => new Option(...pair)));
  for (const control of filters.elements) {
    const value = query[control.name] ?? (control.name === "order" ? control.value : "");
    if (control.value !== String(value)) control.value = value;
  }
  gallery = { query, items: select(query) };
  turnTo(place);
}

function offerViews() {
  const groups = new Map();
  for (const { group, title, name } of views.values()) {
    if (!groups.has(group)) groups.set(group, element("optgroup", { label: group }));
    groups.get(group).append(new Option(title, name));
  }
  filters.elements.view.append(...groups.values());
}

filters.onsubmit = (event) => event.preventDefault();
filters.oninput = ({ target }) => {
  const query = Object.fromEntries(new FormData(filters));
  if (target.name === "view") delete query.order;
  show(query);
  rememberGallery();
};
for (const button of document.querySelectorAll("[data-turn]")) {
  button.onclick = () => {
    turnTo(start + PAGE * button.dataset.turn);
    rememberGallery();
    byId("photos").scrollIntoView();
  };
}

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

offerViews();
document.querySelectorAll(".strip").forEach(drawStrip);

// Pictures wait until the page is open. The samples' then load without being scrolled to, as printing needs.
addEventListener("load", () => setTimeout(() => {
  for (const image of document.querySelectorAll(".strip img")) image.loading = "eager";
}, 500));
