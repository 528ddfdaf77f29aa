// Calls the service. The key lasts as long as the browser's tab.

import { askForKey } from "./parts/dialogs.js";

const STORED_KEY = "barlens-key";
let asking = null;

export const hasKey = () => Boolean(sessionStorage.getItem(STORED_KEY));
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);

/** Requests that are refused together share one question. */
export const enterKey = (wasRefused) =>
  (asking ??= askUntilAccepted(wasRefused).finally(() => (asking = null)));

/** A mistyped key never takes the place of one that works. */
async function askUntilAccepted(wasRefused) {
  const key = await askForKey(wasRefused);
  if (!key) return false;
  const trial = await exchange("GET", "/jobs?limit=1", key).catch(() => null);
  if (trial?.status === 401) return askUntilAccepted(true);
  sessionStorage.setItem(STORED_KEY, key);
  return true;
}

// A header is bytes, and the service compares them with the key's UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/** Not fetch, which cannot tell how much of a file has gone. */
function exchange(method, path, key, body, onProgress) {
  return new Promise((resolve, reject) => {
    const call = Object.assign(new XMLHttpRequest(), { responseType: "blob" });
    call.open(method, `.${path}`);
    call.setRequestHeader("Cache-Control", "no-cache");
    if (key) call.setRequestHeader("X-API-Key", asBytes(key));
    if (onProgress) call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    call.onload = () => resolve(call);
    call.onerror = call.onabort = () =>
      reject(new Error("The service did not answer. Check that it is running, then try again."));
    call.send(body);
  });
}

const jsonIn = async (blob) => JSON.parse(await blob.text());

async function request(method, path, ...sent) {
  const key = sessionStorage.getItem(STORED_KEY);
  const { status, response } = await exchange(method, path, key, ...sent);
  if (status < 300) return response;
  if (status === 401) {
    const hasChanged = key !== sessionStorage.getItem(STORED_KEY);
    if (hasChanged || (await enterKey(Boolean(key)))) return request(method, path, ...sent);
  }
  const problem = await jsonIn(response).catch(() => ({}));
  const error = new Error(problem.detail ?? `The service answered ${status}.`);
  throw Object.assign(error, { code: problem.code, status });
}

export async function send(method, path, body) {
  const reply = await request(method, path, JSON.stringify(body));
  return reply?.size ? jsonIn(reply) : null;
}

export const sendFile = async (method, path, file, onProgress) =>
  jsonIn(await request(method, path, file, onProgress));

export const get = (path) => send("GET", path);
export const getText = async (path) => (await request("GET", path)).text();

/** A plain link could not carry the key. */
export const download = async (path, fileName) => save(await request("GET", path), fileName);

export function save(blob, fileName) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
