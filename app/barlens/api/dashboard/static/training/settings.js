// What a form starts from: a version's request, a job's, or only a choice of data.

import { get } from "../api.js";
import { flattened } from "../parts/draft.js";

export const TERMS = ["cost_bps", "daily_cost_bps", "threshold", "spread", "point"];
export const FILLED_IN = ["recipe.base_formulas", "recipe.spacing_seconds", "recipe.settled_bars"];

/** Takes `?model=`, `?job=` (with `best` for a search's best trial), `?dataset=` or `?trades=`. */
export async function startingPoint(query) {
  if (query.has("model")) {
    const model = await get(`/models/${query.get("model")}`);
    return { model, request: { ...(model.request ?? describedRequest(model)), name: model.name } };
  }
  if (!query.has("job")) return { request: null };
  const { request, result } = await get(`/jobs/${query.get("job")}`);
  const { train, ...rest } = query.has("best") ? result.best : (request ?? {});
  return { request: { ...train, ...rest } };
}

/** Release 0.1 kept no request. What it sized to that training's rows may not fit another. */
function describedRequest(model) {
  const { kind, label, recipe, scale, holdout, refit, seed, data, training } = model;
  const unsized = (settings) => settings && { ...settings, bootstraps: null, bootstrap_size: null };
  const params = unsized(model.params);
  if (params.clusters === Math.max(2, Math.min(500, Math.floor(training.rows / 20))))
    params.clusters = null;
  return {
    ...{ kind, label, recipe, params, scale, holdout, refit, seed, ...model.outcome_columns },
    dataset: data.dataset,
    from: model.trained_from,
    select: unsized(model.select),
    columns: recipe ? null : model.features,
    horizon: label || !model.has_labels ? null : model.horizon,
  };
}

/** A request as the form's settings, with the choices that shape the form. */
export function settingsFrom({ datasets, ...request }) {
  const { kind, label, buy, sell, side, target, trades, columns, select } = request;
  const settings = flattened(request);
  const [first, ...others] = datasets ?? [request.dataset];
  const [list, ...lists] = [trades].flat();
  settings.set("dataset", first).set("trades", list);
  if (lists.length)
    settings.set(
      "pairs",
      others.map((name, place) => [name, lists[place]]),
    );
  else settings.set("datasets", others);
  const isOwn = buy || sell || side || (target && kind === "frel");
  settings.set("_labels", trades ? "trades" : isOwn ? "own" : (label?.type ?? "unset"));
  settings.set("_features", columns ? "columns" : undefined);
  settings.set("_select", select === null ? "none" : select?.top ? "top" : undefined);
  for (const path of ["label.type", "select", ...FILLED_IN]) settings.delete(path);
  if (label?.type === "fractal") settings.delete("label.horizon");
  for (const end of ["from", "to"].filter((end) => typeof request[end] === "string")) {
    const wholeDay = end === "from" ? /T00:00:00$/ : /T23:59:59\.999999$/;
    settings.set(end, request[end].replace(wholeDay, ""));
  }
  return settings;
}

/** The form has one dataset and any more. A request has `dataset` or `datasets`. */
export function withData({ dataset, datasets, pairs, ...request }) {
  const others = pairs?.map(([bars]) => bars) ?? datasets;
  if (pairs) request.trades = [request.trades, ...pairs.map(([, list]) => list)];
  return { ...request, ...(others?.length ? { datasets: [dataset, ...others] } : { dataset }) };
}
