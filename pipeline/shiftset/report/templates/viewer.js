// One photo at a time, as large as the window allows.
const viewer = byId("viewer");
let viewing;

function enlarge(items, place, reveal) {
  viewing = { items, place, reveal };
  byId("enlarged").replaceChildren(card(items[place], "enlarged"));
  byId("place").textContent = `${(place + 1).toLocaleString("en")} of ${items.length.toLocaleString("en")}`;
  for (const button of viewer.querySelectorAll("[data-step]")) button.disabled = !items[place + Number(button.dataset.step)];
  viewer.classList.remove("zoomed");
  if (!viewer.open) viewer.showModal();
  viewer.focus();
}

function step(by) {
  const { items, place, reveal } = viewing;
  if (items[place + by]) enlarge(items, place + by, reveal);
}

function zoom() {
  viewer.classList.toggle("zoomed");
  for (const shot of viewer.querySelectorAll(".shot")) {
    shot.scrollTo((shot.scrollWidth - shot.clientWidth) / 2, (shot.scrollHeight - shot.clientHeight) / 2);
  }
}

viewer.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (key === "arrowleft") step(-1);
  else if (key === "arrowright") step(1);
  else if (key === "z") zoom();
  else if (decideByKey(event, viewing.items[viewing.place].photo)) key === "u" || step(1);
  else return;
  event.preventDefault();
};
viewer.onclick = ({ target }) => {
  if (target.dataset.step) step(Number(target.dataset.step));
  else if (target.id === "close") viewer.close();
  else if (target.closest(".shot")) zoom();
};
viewer.onclose = () => viewing.reveal?.(viewing.place);
