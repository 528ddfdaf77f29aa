// curl lines for each shell. They name the key's variable, never the key.
// JSON goes in a file, since no way of quoting it works in every shell.

import { hasKey, save } from "../api.js";
import { el, fill } from "../parts/dom.js";
import { askedAs, trainedOn } from "../parts/stored.js";
import { action, muted, row } from "../parts/widgets.js";

const IS_WINDOWS = navigator.userAgent.includes("Windows");

export const SHELLS = {
  sh: { name: "sh, bash or zsh", program: "curl", key: "$BARLENS_API_KEY" },
  // In Windows PowerShell, a bare curl is another command.
  powershell: {
    name: "PowerShell",
    program: IS_WINDOWS ? "curl.exe" : "curl",
    key: "$env:BARLENS_API_KEY",
  },
  cmd: { name: "cmd", program: "curl", key: "%BARLENS_API_KEY%" },
};
export const USUAL_SHELL = IS_WINDOWS ? "powershell" : "sh";

/** `dataset` may be undefined. No shell reads anything into the letters that names can have. */
export function commands(model, route, dataset, shell) {
  const { program, key } = SHELLS[shell];
  function curl(query, file) {
    const address = new URL(`./${route}?model=${askedAs(model)}${query}`, location.href);
    // Without -g, curl takes the brackets of an IPv6 address for a pattern.
    const words = [program, "-sSg", `"${address}"`, hasKey() && `-H "X-API-Key: ${key}"`];
    return [...words, file && `--data-binary "@${file}"`].filter(Boolean).join(" ");
  }
  const features = Object.fromEntries(model.features.map((name) => [name, 0]));
  const template = action("Download request.json", () =>
    save(new Blob([JSON.stringify({ features }, null, 2)]), "request.json"),
  );
  return [
    route === "weights" && snippet("The ranked weights.", curl("")),
    dataset && snippet(`The newest row of ${dataset}.`, curl(`&dataset=${dataset}&latest=true`)),
    trainedOn(model).length > 1 &&
      route !== "weights" &&
      snippet(
        "The newest row of each of its datasets.",
        curl(`&datasets=${trainedOn(model)}&latest=true`),
      ),
    model.recipe &&
      snippet(
        `Your own file of at least ${model.bars_needed} closed bars, here bars.csv.`,
        curl("", "bars.csv"),
      ),
    !(model.recipe && dataset) &&
      snippet(
        "Your own features, unscaled, in place of the zeros in request.json.",
        curl("", "request.json"),
        template,
      ),
  ];
}

function snippet(about, line, ...actions) {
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
  const buttons = row(action("Copy", copy), actions, status);
  return el("div", { class: "snippet" }, muted(about), code, buttons);
}
