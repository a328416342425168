// The address says which list is shown and where, as in #photos?at=36&view=removed, with `open` while the viewer is.
// So a reload, a new tab and Back all lead where they should. Opening the viewer is a step in the browser's history.
let retry;

function remember(query) {
  clearTimeout(retry);
  try {
    history.replaceState({ ...history.state, visited: true }, "", addressOf(query));
  } catch { // a browser allows only so many changes a second, and a key that is held down makes more
    retry = setTimeout(remember, 500, query);
  }
}

const rememberGallery = () => remember({ ...gallery.query, at: start || "" });
const viewerQuery = () => ({ ...viewing.list.query, at: viewing.place, open: 1 });
const rememberViewer = () => remember(viewerQuery());

function openViewer(list, place) {
  if (list === gallery) {
    rememberGallery();
    history.scrollRestoration = "manual"; // Back leads to the photo that the viewer ends on, wherever that is
  }
  enlarge(list, place);
  history.pushState({ ...history.state, visited: true, opened: true }, "", addressOf(viewerQuery()));
  history.scrollRestoration = "auto";
}

function asked() {
  if (!location.hash.startsWith("#photos?")) return null;
  const { at, open, ...query } = Object.fromEntries(new URLSearchParams(location.hash.slice("#photos?".length)));
  return { query, open, place: Math.max(0, parseInt(at) || 0) };
}

function revealAfterBack(place) {
  reveal(place);
  setTimeout(() => (history.scrollRestoration = "auto"), 500); // for a reload
}

// Makes the page agree with the address. A list that is shown already is not drawn anew, so decided photos stay in it.
function follow() {
  clearTimeout(retry);
  const wanted = asked();
  const left = viewing;
  viewing = undefined;
  viewer.close();
  if (!wanted) return location.hash === "#photos" && setTimeout(rememberGallery);
  const isShown = spelled(wanted.query) === spelled(gallery.query);
  if (!isShown) show(wanted.query, wanted.place);
  if (wanted.open && gallery.items.length) enlarge(gallery, Math.min(wanted.place, gallery.items.length - 1));
  else if (left?.list === gallery) return revealAfterBack(left.place);
  else if (isShown) turnTo(wanted.place);
  if (!history.state?.visited) { // otherwise the browser restores how far it was scrolled
    byId("photos").scrollIntoView();
    viewer.open ? rememberViewer() : rememberGallery();
  }
}

viewer.onclose = () => {
  if (!viewing || viewer.open) return; // the address closed it
  if (history.state?.opened) return history.back();
  const { place } = viewing;
  viewing = undefined;
  reveal(place);
};

// A link to the list that the address already names would otherwise do nothing.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#photos?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState({ entries: history.state?.entries }, "", link.hash);
  show(asked().query);
  follow();
});

addEventListener("popstate", follow);
show(asked()?.query ?? gallery.query);
follow();
