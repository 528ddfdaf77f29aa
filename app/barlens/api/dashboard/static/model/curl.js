// curl lines for a POSIX shell. They name the key's variable, never the key.

import { hasKey } from "../api.js";
import { el, fill } from "../parts/dom.js";
import { action, muted, row } from "../parts/widgets.js";

/** Nothing is special inside single quotes but a single quote. */
const quoted = (text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

function curl(path, ...rest) {
  const key = hasKey() ? ['-H "X-API-Key: $BARLENS_API_KEY"'] : [];
  // Without -g, curl takes the brackets of an IPv6 address for a pattern.
  return ["curl -sSg", quoted(new URL(`.${path}`, location.href).href), ...key, ...rest].join(" ");
}

const posting = (route, body) =>
  curl(`/${route}`, "-H 'Content-Type: application/json' -d", quoted(JSON.stringify(body)));

/** `dataset` may be undefined. */
export function curlLines(model, ref, route, dataset) {
  const zeros = Object.fromEntries(model.features.map((name) => [name, 0]));
  return [
    route === "weights" && snippet("The ranked weights.", curl(`/weights?model=${ref}`)),
    dataset &&
      snippet(
        `The newest row of ${dataset}.`,
        posting(route, { model: ref, dataset, latest: true }),
      ),
    model.recipe &&
      snippet(
        `Your own file of at least ${model.bars_needed} closed bars, here bars.csv.`,
        curl(`/${route}?model=${ref}`, "--data-binary @bars.csv"),
      ),
    !(model.recipe && dataset) &&
      snippet(
        "Your own features, unscaled, in place of the zeros.",
        posting(route, { model: ref, features: zeros }),
      ),
  ];
}

function snippet(about, line) {
  const code = el("pre", { tabindex: 0 }, line);
  const status = el("span", { role: "status", class: "muted" });
  async function copy() {
    getSelection().selectAllChildren(code);
    // The clipboard is closed to a page that came over plain HTTP from another machine.
    const isCopied = await navigator.clipboard?.writeText(line).then(
      () => true,
      () => false,
    );
    fill(
      status,
      isCopied || document.execCommand("copy") ? "Copied" : "Selected: copy it with the keyboard",
    );
  }
  return el("div", { class: "snippet" }, muted(about), code, row(action("Copy", copy), status));
}
