// One photo at a time, as large as the window allows.
const viewer = byId("viewer");
const PAN = 0.25; // of the window, for each press of an arrow
const DRAG = 4; // pixels that a click may slip
let viewing; // {list, place}
let taken = []; // the latest run of K, D and A: for each, the place and what had been said there before

function enlarge(list, place) {
  const { items } = list;
  viewing = { list, place };
  byId("enlarged").replaceChildren(card(items[place], "enlarged"));
  byId("place").textContent = `${(place + 1).toLocaleString("en")} of ${items.length.toLocaleString("en")}`;
  for (const button of viewer.querySelectorAll("[data-step]")) button.disabled = !items[place + Number(button.dataset.step)];
  viewer.classList.remove("zoomed");
  if (!viewer.open) {
    taken = [];
    viewer.showModal();
  }
  viewer.focus();
}

function goTo(place) {
  if (!viewing.list.items[place]) return;
  enlarge(viewing.list, place);
  rememberViewer();
}

function step(by) {
  taken = [];
  goTo(viewing.place + by);
}

// A photo that still needs its kind stays up, so that it can be chosen.
function decideAndGoOn(key, said) {
  const { list, place } = viewing;
  const { photo } = list.items[place];
  taken.push({ place, before: decisions.saidOf(paths[photo]) });
  decisions.decide(paths[photo], said);
  if (!(key === "a" && lackingLevel(photo))) goTo(place + 1);
}

// Straight after K, D or A this takes that back. Otherwise it clears the photo in sight.
function undo() {
  const { place, before } = taken.pop() ?? { place: viewing.place, before: NOTHING_SAID };
  decisions.decide(paths[viewing.list.items[place].photo], before);
  goTo(place);
}

// Both photos of a pair show the same part.
function pan(left, top) {
  for (const shot of viewer.querySelectorAll(".shot")) shot.scrollBy(left, top);
}

// `across` and `down` are the shares of the photo that come to the middle.
function zoom(across = 0.5, down = 0.5) {
  viewer.classList.toggle("zoomed");
  for (const shot of viewer.querySelectorAll(".shot")) {
    shot.scrollTo(across * shot.scrollWidth - shot.clientWidth / 2, down * shot.scrollHeight - shot.clientHeight / 2);
  }
}

viewer.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const key = event.key.toLowerCase();
  const arrow = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] }[key];
  const said = !event.repeat && saidByKey(key, viewing.list.items[viewing.place]);
  if (arrow && viewer.classList.contains("zoomed")) pan(PAN * innerWidth * arrow[0], PAN * innerHeight * arrow[1]);
  else if (arrow?.[0]) step(arrow[0]);
  else if (key === "z") zoom();
  else if (key === "u" && !event.repeat) undo();
  else if (said) decideAndGoOn(key, said);
  else return;
  event.preventDefault();
};

// After a choice with the mouse, K and D decide again, rather than pick names from the menu.
let byPointer = false;
viewer.addEventListener("keydown", () => (byPointer = false));
viewer.addEventListener("change", () => {
  taken = [];
  if (byPointer) viewer.focus();
}, true);

let dragged = null; // the pointer's last place and the way that it has come, while its button is down
viewer.onpointerdown = ({ clientX, clientY, target }) => {
  byPointer = true;
  dragged = target.closest(".frame") && { x: clientX, y: clientY, way: 0 };
};
viewer.onpointermove = ({ clientX, clientY, buttons, pointerType }) => {
  if (!dragged || !buttons || pointerType !== "mouse") return; // a finger scrolls by itself
  pan(dragged.x - clientX, dragged.y - clientY);
  dragged = { x: clientX, y: clientY, way: dragged.way + Math.hypot(dragged.x - clientX, dragged.y - clientY) };
};
viewer.onclick = ({ target, clientX, clientY }) => {
  const frame = target.closest(".frame")?.getBoundingClientRect();
  if (target.dataset.step) step(Number(target.dataset.step));
  else if (target.id === "close") viewer.close();
  else if (frame && !(dragged?.way > DRAG)) zoom((clientX - frame.left) / frame.width, (clientY - frame.top) / frame.height);
};
