// Addresses are #/page/name/tab?query.

export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, name, tab] = path.split("/");
  return { page, name, tab, query: new URLSearchParams(query) };
}

/** `news` is shown once, under the page's heading. */
export const showAgain = (news) => dispatchEvent(new CustomEvent("hashchange", { detail: news }));

/** Leaves at once, so that the old page can take no second click. */
export function go(address, news) {
  if (location.hash !== address) history.pushState(null, "", address);
  showAgain(news);
}

/** Keeps a choice in the address, without building the page again. */
export function remember(name, value) {
  const { query } = currentRoute();
  query.set(name, value);
  history.replaceState(history.state, "", `${location.hash.split("?")[0]}?${query}`);
}
