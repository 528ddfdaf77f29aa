// Calls the service. The key lasts as long as the browser's tab.

import { askForKey } from "./parts/dialogs.js";

const STORED_KEY = "barlens-key";
let asking = null;

export const hasKey = () => Boolean(sessionStorage.getItem(STORED_KEY));
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);

/** Requests that are refused together share one question. */
export function enterKey(wasRefused) {
  asking ??= askForKey(wasRefused).then((key) => {
    asking = null;
    if (key) sessionStorage.setItem(STORED_KEY, key);
    return Boolean(key);
  });
  return asking;
}

// A header is bytes, and the service compares them with the key's UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function request(method, path, body) {
  const key = sessionStorage.getItem(STORED_KEY);
  const headers = key ? { "X-API-Key": asBytes(key) } : {};
  const response = await fetch(`.${path}`, { method, headers, body, cache: "no-store" }).catch(
    () => {
      throw new Error("The service did not answer. Check that it is running, then try again.");
    },
  );
  if (response.ok) return response;
  if (response.status === 401) {
    const hasChanged = key !== sessionStorage.getItem(STORED_KEY);
    if (hasChanged || (await enterKey(Boolean(key)))) return request(method, path, body);
  }
  const problem = await response.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `The service answered ${response.status}.`);
  throw Object.assign(error, { code: problem.code, status: response.status });
}

/** `body` is a File, sent as it is, or anything else, sent as JSON. */
export async function send(method, path, body) {
  const response = await request(method, path, body instanceof File ? body : JSON.stringify(body));
  return response.status === 204 ? null : response.json();
}

export const get = (path) => send("GET", path);

/** A plain link could not carry the key. */
export async function download(path, fileName) {
  const href = URL.createObjectURL(await (await request("GET", path)).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
