// Numbers and times, as people read them.

import { isPresent } from "./values.js";

export const NO_VALUE = "–";

export const SIDES = ["buy", "sell"];

// Making one takes far longer than using it, and a chart can write 100,000 numbers.
const formatters = new Map();

function written(value, options = {}) {
  if (!isPresent(value)) return NO_VALUE;
  const key = JSON.stringify(options);
  if (!formatters.has(key)) formatters.set(key, new Intl.NumberFormat("en-US", options));
  return formatters.get(key).format(value).replace("-", "−");
}

const places = (digits) => ({
  minimumFractionDigits: digits,
  maximumFractionDigits: digits,
  signDisplay: "negative",
});

export const count = (value) => written(value);
export const fixed = (value, digits = 3) => written(value, places(digits));
export const signed = (value, digits = 3) =>
  written(value, { ...places(digits), signDisplay: "exceptZero" });
export const percent = (share, digits = 1) =>
  written(share, { ...places(digits), style: "percent" });
export const bps = (value) => (isPresent(value) ? `${signed(value, 2)} bps` : NO_VALUE);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export function significant(value, digits = 4) {
  const isExtreme = value && Math.abs(Math.log10(Math.abs(value))) > 7;
  return written(value, {
    maximumSignificantDigits: digits,
    notation: isExtreme ? "scientific" : "standard",
  });
}

/** A bar's time has no zone, so it is shown as written and never passes through Date. */
export const barTime = (time) => time?.replace("T", " ").replace(/(:\d\d):00$/, "$1") ?? NO_VALUE;
export const localTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function spacing(seconds) {
  if (!seconds) return "uneven";
  const units = [
    [30 * 86_400, "month"],
    [7 * 86_400, "week"],
    [86_400, "day"],
    [3600, "hour"],
    [60, "minute"],
    [1, "second"],
  ];
  const [length, unit] = units.find(([length]) => seconds % length === 0);
  return counted(seconds / length, unit);
}
