// One photo on the page. An item is {photo, note}: its number in the catalogue, and what its view says of it.
const { photos } = catalogue;
const byId = (id) => document.getElementById(id);
const paths = photos.file.map((file, photo) => catalogue.folders[photos.folder[photo]] + file);
const numbers = new Map(paths.map((path, photo) => [path, photo]));
const taxonOf = (photo) => catalogue.taxa[photos.taxon[photo]];
const canDecide = (photo) => photos.reason[photo] !== "unreadable";
const noteOf = ({ photo, note }) => note ?? catalogue.notes[photo];
const NOTHING_SAID = { decision: "", labels: "", environment: "" };

// Children that are strings become text, so no name is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// Tries the original and the page's own copies in turn. A small picture starts with the preview, which is quicker.
function picture(photo, enlarged) {
  const address = paths[photo].split("/").map(encodeURIComponent).join("/");
  const originals = canDecide(photo) ? catalogue.roots.map((root) => `${root}/${address}`) : [];
  const [preview, thumbnail] = [catalogue.previews[photo], catalogue.thumbnails[photo]];
  const sources = (enlarged ? [...originals, preview, thumbnail] : [preview, ...originals, thumbnail]).filter(Boolean);
  const image = element("img", { alt: taxonOf(photo).name, loading: enlarged ? "eager" : "lazy", draggable: false });
  const frame = element("span", { className: "frame" }, image);
  const next = () => {
    const source = sources.shift();
    if (!source) return frame.replaceWith(element("span", { className: "absent" }, canDecide(photo) ? "The original is not at hand" : "No image"));
    frame.dataset.source = source === thumbnail ? "thumbnail" : source === preview ? "preview" : "original";
    image.src = source;
  };
  image.onerror = next;
  image.onload = () => frame.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  if (catalogue.boxes[photo]) {
    const [left, top, width, height] = catalogue.boxes[photo].split(" ").map((share) => `${100 * share}%`);
    Object.assign(frame.appendChild(element("i", { className: "box" })).style, { left, top, width, height });
  }
  const shot = element("div", { className: "shot" }, frame);
  next();
  return shot;
}

// What became of the photo in the run that this page shows.
function standing(photo) {
  const place = photos.manifest[photo] ? `in ${photos.manifest[photo]}.csv` : "in no manifest";
  if (!photos.kept[photo]) return photos.reason[photo] ? "Removed" : "Dropped by review";
  return photos.reason[photo] ? `Restored, ${place}` : place.replace("in", "In");
}

function describe(photo, enlarged, role) {
  const { name, lineage } = taxonOf(photo);
  const environment = catalogue.environments[photos.environment[photo]];
  const where = environment === undefined ? "" : ` · ${environment}${photos.typical[photo] ? "" : " (not typical)"}`;
  return element("figure", {},
    picture(photo, enlarged),
    element("figcaption", {},
      role && element("em", {}, role),
      element("b", {}, name),
      lineage && element("span", {}, lineage),
      element("span", { className: "standing" }, standing(photo) + where),
      (enlarged || !canDecide(photo)) && element("code", {}, paths[photo])));
}

function tick(path, decision) {
  const box = element("input", { type: "checkbox", className: "decision", value: decision, autocomplete: "off" });
  box.onchange = () => decisions.decide(path, { decision: box.checked ? decision : "" });
  return element("label", {}, box, decision);
}

// `form` is cards, tiles or enlarged.
function card(item, form) {
  const { photo } = item;
  const note = noteOf(item);
  const made = element("div", { className: "card", tabIndex: form === "enlarged" ? -1 : 0 });
  made.dataset.path = paths[photo];
  if (form === "tiles") {
    made.append(picture(photo));
    made.title = taxonOf(photo).name;
    made.classList.toggle("atypical", photos.environment[photo] >= 0 && !photos.typical[photo]);
    return paint(made);
  }
  const [enlarged, pair] = [form === "enlarged", note?.other !== undefined];
  made.classList.toggle("pair", pair);
  made.append(element("div", { className: "figures" },
    describe(photo, enlarged, pair && "This photo"), pair && describe(note.other, enlarged, "The other photo")));
  if (note) made.append(element("p", {}, note.text));
  if (canDecide(photo)) {
    const ticks = ["keep", "drop"].map((decision) => tick(paths[photo], decision));
    made.append(
      element("p", { className: "correction" }),
      element("div", { className: "ticks" }, ...ticks, note?.suggests && suggestion(photo, note.suggests),
        enlarged && element("span", { className: "choosers" }), element("small", {})));
  }
  return paint(made);
}

function paint(card) {
  const photo = numbers.get(card.dataset.path);
  const decision = (card.dataset.decision = decisions.of(card.dataset.path));
  for (const box of card.querySelectorAll(".decision")) box.checked = box.value === decision;
  paintCorrections(card, photo);
  const putRight = photos.reason[photo] === "label" && decisions.of(card.dataset.path, "labels") !== "";
  const willStay = decision ? decision === "keep" : !photos.reason[photo] || putRight;
  const pending = willStay === Boolean(photos.kept[photo]) ? "" : `${willStay ? "in" : "out"} after the next run`;
  card.querySelector(".ticks small")?.replaceChildren(pending);
  return card;
}

// What the key K, D, A or U says of the item's photo, if anything.
function saidByKey(key, item) {
  const suggests = noteOf(item)?.suggests;
  const said = { k: { decision: "keep" }, d: { decision: "drop" }, a: suggests && acceptance(item.photo, suggests), u: NOTHING_SAID };
  return canDecide(item.photo) ? said[key] : undefined;
}
