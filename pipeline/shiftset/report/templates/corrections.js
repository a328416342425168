// Giving a photo another class, kind or environment.
const [classRank, kindRank] = catalogue.ranks;
const byLabels = new Map(catalogue.choices.flatMap((group) =>
  [[group.labels, { group }], ...group.kinds.map((kind) => [kind.labels, { group, kind }])]));
const filedTaxon = (photo) => catalogue.taxa[catalogue.filed[photo]?.taxon ?? photos.taxon[photo]];
const filedEnvironment = (photo) => catalogue.filed[photo]?.environment ?? photos.environment[photo];
const isCorrected = (photo) => Boolean(decisions.of(paths[photo], "labels") || decisions.of(paths[photo], "environment"));

// A taxon among the choices. A kind that its class lacks is left out.
function choiceOf(className, kindName) {
  const groups = catalogue.choices.filter(({ name }) => name === className);
  const kindIn = (group) => group?.kinds.find(({ name }) => name === kindName);
  const group = groups.find(kindIn) ?? groups[0];
  return { group, kind: kindIn(group) };
}

// The photo's class and kind after the next run, as far as the page can tell.
function labelsOf(photo) {
  const labels = decisions.of(paths[photo], "labels");
  const filed = filedTaxon(photo);
  if (labels === decisions.asRun(paths[photo], "labels")) return choiceOf(taxonOf(photo).class, taxonOf(photo).kind);
  if (!labels) return choiceOf(filed.class, filed.kind);
  const { group, kind } = byLabels.get(labels) ?? {};
  return { group, kind: kind ?? group?.kinds.find(({ name }) => name === filed.kind) };
}

function environmentOf(photo) {
  const name = decisions.of(paths[photo], "environment");
  if (name === decisions.asRun(paths[photo], "environment")) return photos.environment[photo];
  return name ? catalogue.environments.indexOf(name) : filedEnvironment(photo);
}

// The level that a relabelled photo still needs before a manifest can take it, or "".
function lackingLevel(photo) {
  if (!decisions.of(paths[photo], "labels")) return "";
  const { group, kind } = labelsOf(photo);
  if (!group) return classRank;
  return group.unfinished && !kind ? kindRank : "";
}

function correctionWords(photo) {
  const { labels, environment } = decisions.saidOf(paths[photo]);
  const { group, kind } = labels ? labelsOf(photo) : {};
  const names = group ? [group.name, kind?.name] : Object.values(JSON.parse(labels || "{}"));
  const lacking = lackingLevel(photo);
  return [
    labels && `Corrected to ${names.filter(Boolean).join(" › ")}.`,
    environment && `Moved to ${catalogue.environments[environmentOf(photo)] ?? environment}.`,
    lacking && `Choose its ${lacking} too, or no manifest can take it.`,
  ].filter(Boolean).join(" ");
}

// Accepting replaces a drop, and restores a photo that the label rule removed, as any correction of its labels does.
function acceptance(photo, { labels }) {
  return decisions.of(paths[photo]) === "drop" ? { labels, decision: "" } : { labels };
}

function suggestion(photo, suggests) {
  const box = element("input", { type: "checkbox", className: "accept", value: suggests.labels, autocomplete: "off" });
  box.onchange = () => decisions.decide(paths[photo], box.checked ? acceptance(photo, suggests) : { labels: "" });
  return element("label", {}, box, `it is ${suggests.name}`);
}

function chooser(title, options, chosen, choose) {
  const menu = element("select", {}, ...options.map(([text, value]) => new Option(text, value)));
  menu.value = chosen;
  menu.ariaLabel = title;
  menu.onchange = () => choose(menu.value);
  return element("label", {}, title, menu);
}

// Choosing what the photo is filed under undoes the correction.
function choosers(photo) {
  const { group, kind } = labelsOf(photo);
  const filed = choiceOf(filedTaxon(photo).class, filedTaxon(photo).kind);
  const relabel = (labels) => {
    const asFiled = [filed.group?.labels, filed.kind?.labels].includes(labels);
    decisions.decide(paths[photo], { labels: asFiled ? "" : labels });
  };
  const move = (number) => {
    const asFiled = Number(number) === filedEnvironment(photo);
    decisions.decide(paths[photo], { environment: asFiled ? "" : catalogue.environments[number] });
  };
  const classes = [...(group ? [] : [["unknown", ""]]), ...catalogue.choices.map(({ title, labels }) => [title, labels])];
  const kinds = group ? [...(kind ? [] : [["unknown", group.labels]]), ...group.kinds.map(({ name, labels }) => [name, labels])] : [];
  const places = [...(filedEnvironment(photo) < 0 ? [["none", -1]] : []), ...catalogue.environments.map((name, number) => [name, number])];
  return [
    chooser(classRank, classes, group?.labels ?? "", relabel),
    group?.kinds.length > 0 && chooser(kindRank, kinds, (kind ?? group).labels, relabel),
    catalogue.movable && chooser("environment", places, environmentOf(photo), move),
  ].filter(Boolean);
}

function paintCorrections(card, photo) {
  const labels = decisions.of(paths[photo], "labels");
  card.classList.toggle("corrected", isCorrected(photo));
  card.querySelector(".correction")?.replaceChildren(correctionWords(photo));
  for (const box of card.querySelectorAll(".accept")) {
    box.checked = labels === box.value || (Boolean(labels) && byLabels.get(labels)?.group.labels === box.value);
  }
  const menus = card.querySelector(".choosers");
  const shown = JSON.stringify([labels, decisions.of(paths[photo], "environment")]);
  if (menus && menus.dataset.shown !== shown) {
    const focused = menus.querySelector("select:focus")?.ariaLabel;
    menus.dataset.shown = shown;
    menus.replaceChildren(...choosers(photo));
    [...menus.querySelectorAll("select")].find((menu) => menu.ariaLabel === focused)?.focus();
  }
}
