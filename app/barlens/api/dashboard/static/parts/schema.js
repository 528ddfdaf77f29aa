// Fields built from the service's OpenAPI schema, so that bounds and hints are written once.

import { get } from "../api.js";
import { el } from "./dom.js";
import { field, select } from "./forms.js";
import { capitalised } from "./words.js";

// The service replaces some of these on bars, so the schema's would mislead.
const DEFAULTS_VARY = ["RuleParams"];

let description;

export async function loadSchema() {
  return (description ??= await get("/openapi.json"));
}

/** A field for each property of a component, named `group.property`. */
export function componentFields(component, group, values) {
  const { properties, required = [] } = description.components.schemas[component];
  return Object.entries(properties)
    .filter(([, property]) => !("const" in property) && !property.readOnly)
    .sort(([first], [second]) => required.includes(second) - required.includes(first))
    .map(([name, property]) => {
      const shown = DEFAULTS_VARY.includes(component)
        ? { ...property, default: undefined }
        : property;
      return schemaField(`${group}.${name}`, shown, values?.[name], required.includes(name));
    });
}

export function schemaField(path, property, value, required) {
  const name = path.split(".").at(-1).replaceAll("_", " ");
  const label = capitalised(name.replace(/\b(rsi|cci|atr|macd)\b/, (short) => short.toUpperCase()));
  return field(
    label,
    control(path, property.anyOf?.[0] ?? property, value, required),
    property.description,
  );
}

function written(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return [value].flat().join(", ");
}

function control(
  name,
  { type, enum: words, default: usual, minimum, maximum, minItems, items, examples },
  value,
  required,
) {
  const unset = usual === undefined ? "Default" : `Default: ${written(usual)}`;
  const choices = type === "boolean" ? [true, false] : words;
  if (choices)
    return select(
      name,
      [[undefined, unset], ...choices.map((choice) => [choice, written(choice)])],
      value,
    );
  const common = { name, required, placeholder: required ? null : unset };
  if (type === "string") return el("input", { ...common, value });
  if (type === "object" || items?.type === "string") {
    const placeholder = JSON.stringify(examples?.[0]);
    return el("input", { name, placeholder, value: JSON.stringify(value), "data-json": true });
  }
  if (type === "array") {
    const pattern = String.raw`\s*\d+([,\s]+\d+){${minItems - 1}}\s*`;
    return el("input", {
      ...common,
      value: value?.join(", "),
      pattern,
      title: `${minItems} whole numbers, with commas between`,
      "data-numbers": true,
    });
  }
  return el("input", {
    ...common,
    value,
    type: "number",
    min: minimum,
    max: maximum,
    step: type === "integer" ? 1 : "any",
  });
}
