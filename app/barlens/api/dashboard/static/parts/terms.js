// The page's names for the service's fields and values, and the service's messages in those names.

import { KINDS } from "./stored.js";
import { barTime, capitalised } from "./words.js";

const FIELDS = new Map(
  Object.entries({
    add: "Formulas",
    base: "Ready-made features",
    buy: "Buy column",
    columns: "Feature columns",
    cost_bps: "Cost in basis points",
    daily_cost_bps: "Daily cost in basis points",
    datasets: "More symbols",
    exclude: "Leave out",
    label: "Labels",
    limit: "Most rules",
    max_iter: "Most iterations",
    overwrite: "Overwrite history",
    pairs: "More symbols",
    point: "Price of a point",
    recipe: "Features",
    returns: "Returns column",
    scale: "Scaling",
    select: "Feature selection",
    sell: "Sell column",
    side: "Side column",
    spread: "Charge the spread",
    target: "Target column",
    tol: "Tolerance",
    trades: "List of trades",
    trades_shift_hours: "Shift its clock by hours",
    train: "The settings",
    type: "Labels",
    vary: "What to vary",
  }),
);

const VALUES = new Map([
  [true, "Yes"],
  [false, "No"],
  [null, "None"],
  ...Object.entries(KINDS).map(([kind, { name }]) => [kind, name]),
  ["article", "As published"],
  ["barrier", "Barrier: the first touched"],
  ["dmy", "Day first"],
  ["fractal", "Fractals"],
  ["if_proven", "If it is proven"],
  ["if_skill", "If it beats the naive forecast"],
  ["mdy", "Month first"],
  ["return", "Return: the close's move"],
  ["unless_worse", "Unless it is worse"],
  ["ymd", "Year first"],
]);

// These hold the user's own words: a column called "return" is not the label of that name.
const NAMING = /^(name|symbol|dataset|trades|buy|sell|side|returns|target|recipe\.add\..*)$/;

// Advice that names a route or a part of a request, or uses a field as a verb.
const PHRASES = [
  [/^(?:In `train`|The request is not valid): (.)/, (whole, first) => first.toUpperCase()],
  [/(?<=^In trial [^:]*)\b[a-z][\w.]*(?= = )/g, "`$&`"],
  [/They fit columns=(\S+)\. Pass that/, "If they are $1, enter that as “Columns”"],
  [/ ?GET \/\S+ lists [^.]+\./, ""],
  [/ Upload one with PUT \S+\./, ""],
  [/Send the bytes of GET .*/, "Choose a file that Export saved."],
  [/POST \/features shows/, "Preview, in the training form, shows"],
  [/again with PUT/, "again, and choose “Replace its rows”"],
  [/replace the dataset with PUT/, "choose “Replace its rows”"],
  [/DELETE \/datasets\/[\w.-]*\w/, "delete the dataset"],
  [/(?<=\. )DELETE \/watches\/([\w.-]*\w)/, "Delete the watch $1"],
  [/DELETE \/watches\/([\w.-]*\w)/, "delete the watch $1"],
  [/with POST \/models\/\S+\/activate/, "under Versions"],
  [/with POST \/models/, "under Train"],
  [/Take format=onnx/, "Download the ONNX file"],
  [/answers \/probability( or \/softmax)?/, "forecasts"],
  [
    /"(activate|trades_shift_hours)": "?([\w.-]*\w)"?/,
    (whole, name, value) => `\`${name}\` set to ${valueName(value)}`,
  ],
  [/does not answer \/probability/, "gives no forecast"],
  [/`(return|barrier|spread(?=` column))`/g, "$1"],
  // Words that are typed as they are, and are no fields.
  [/`(none|cp\d+|and|or|not|on|volume|market)`|`(window)`(?= base|\.$)/g, "“$1$2”"],
  [/a `cost_bps` of/, "a cost of"],
  [/Pick one, as in symbol=.*/, "Enter one of them as `symbol`."],
  [/use \?symbol=/, "enter it as `symbol`"],
  [/pass encoding= with another/, "set `encoding` to another"],
  [/Turn prune on/, "Set `prune` to Yes"],
  [/"select": \{"top": \d+\}/, "`select`"],
  [/Take it out of `datasets`/, "Leave that dataset out"],
  [/^False leaves/, "“No” leaves"],
  [/`exclude` it/, "leave it out"],
  [/\bpass overwrite=true/, "set “Overwrite history” to Yes"],
];

// Quoted text is the user's own, and a call is a formula's. Both stay as they are.
const VERBATIM = /(?<![\w'])'[^']*'|"[^"]*'[^"]*"|\w\([^()]*\)/g;

const TERMS = new RegExp(
  [
    /(?<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)/,
    /`(?<path>[\w.[\]]+)`/,
    /\b(?<verb>[Pp]ass )?(?<option>[a-z_]+)=(?<value>[\w-]*)/,
    /\b(?<bare>max_(?:rules|length)|min_(?:support|confidence)|bootstrap_size|target_bins|daily_cost_bps)\b/,
    /(?<=\b(?:[Aa]|This) )(?<kind>\w+)(?= model\b)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** A name as it is spelt, without a meaning of its own: `date_order` is "Date order". */
export const spelt = (name) =>
  capitalised(name.replaceAll("_", " ").replace(/\b(rsi|cci|atr|macd)\b/, (s) => s.toUpperCase()));

/** For a path into a request, such as `params.clusters`. */
export function fieldName(path) {
  const [, formula] = path.match(/recipe\.add\.(.+)/) ?? [];
  const name = path.split(".").at(-1) || path;
  return formula ? `Formula ${formula}` : (FIELDS.get(name) ?? spelt(name));
}

export function valueName(value) {
  if (Array.isArray(value)) return value.join(", ");
  if (!(value instanceof Object)) return VALUES.get(value) ?? String(value);
  return Object.entries(value)
    .map(([name, each]) => `${name} = ${valueName(each)}`)
    .join("; ");
}

/** The value of the setting at this path. */
export function settingWords(path, value) {
  if (value === null) return path.startsWith("recipe.add.") ? "None" : "Default";
  if (path === "from" || path === "to") return barTime(String(value));
  return NAMING.test(path) && typeof value === "string" ? value : valueName(value);
}

export function inPageWords(message) {
  const kept = [];
  let text = message.replace(VERBATIM, (part) => `\0${kept.push(part) - 1}\0`);
  for (const [phrase, words] of PHRASES) text = text.replace(phrase, words);
  return text
    .replace(TERMS, (whole, ...found) => reworded(found.at(-1)) ?? whole)
    .replace(/\0(\d+)\0/g, (whole, place) => kept[place]);
}

/** For one match of TERMS. */
function reworded({ time, bare, path = bare, verb, option, value, kind }) {
  if (time) return barTime(time);
  if (path) return `“${VALUES.get(path) ?? fieldName(path)}”`;
  if (kind) return KINDS[kind]?.name;
  const given = { true: "Yes", false: "No", NAME: "" }[value] ?? valueName(value);
  const choice = `“${spelt(option)}”${given && ` to ${given}`}`;
  return verb ? `${verb[0] === "P" ? "Set" : "set"} ${choice}` : choice;
}
