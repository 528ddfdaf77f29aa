// Addresses are #/page/name/tab?query.

export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, name, tab] = path.split("/");
  return { page, name, tab, query: new URLSearchParams(query) };
}

export const refOf = (model) => `${model.name}@${model.version}`;

export const showAgain = () => dispatchEvent(new Event("hashchange"));

export function go(address) {
  if (location.hash === address) showAgain();
  else location.hash = address;
}

/** Keeps a choice in the address, without building the page again. */
export function remember(name, value) {
  const { query } = currentRoute();
  query.set(name, value);
  history.replaceState(null, "", `${location.hash.split("?")[0]}?${query}`);
}
