// Fields built from the service's OpenAPI schema, so that bounds and hints are written once.

import { get } from "../api.js";
import { el } from "./dom.js";
import { field, select } from "./forms.js";
import { fieldName, valueName } from "./terms.js";

// The service replaces some of these on bars, so the schema's would mislead.
const DEFAULTS_VARY = ["RuleParams"];

let description;

export async function loadSchema() {
  return (description ??= await get("/openapi.json"));
}

function componentOf(name) {
  const { schemas } = description.components;
  return schemas[name] ?? schemas[`${name}-Input`];
}

/** The fields at these paths, whose last parts are properties of the component. */
export function schemaFields(component, paths, settings, overrides) {
  const { properties, required = [] } = componentOf(component);
  return paths.map((path) => {
    const name = path.split(".").at(-1);
    const hidden = DEFAULTS_VARY.includes(component) && { default: undefined };
    const property = { ...properties[name], ...hidden, ...overrides };
    return schemaField(path, property, settings.get(path), required.includes(name));
  });
}

/** A field for each of a route's query parameters that `isWanted` picks by name. */
export function queryFields(method, route, isWanted, labelOf = fieldName) {
  return description.paths[route][method].parameters
    .filter(({ name }) => isWanted(name))
    .map(({ name, schema }) => schemaField(name, schema, undefined, false, labelOf(name)));
}

/** A field for each property of a component, named `group.property`. */
export function componentFields(component, group, settings) {
  const { properties, required = [] } = componentOf(component);
  const paths = Object.keys(properties)
    .filter((name) => !("const" in properties[name]) && !properties[name].readOnly)
    .sort((first, second) => required.includes(second) - required.includes(first))
    .map((name) => `${group}.${name}`);
  return schemaFields(component, paths, settings);
}

function schemaField(path, property, value, required, label = fieldName(path)) {
  // A choice, such as the decimal `point`, can be spelt like a field.
  const hint = property.description?.replace(/`(\w+)`/g, (whole, word) =>
    choicesOf(property).includes(word) ? `“${valueName(word)}”` : whole,
  );
  return field(label, control(path, property, value ?? undefined, required), hint);
}

const formsOf = (property) => property.anyOf ?? [property];
const choicesOf = (property) =>
  formsOf(property).flatMap((form) =>
    form.type === "boolean" ? [true, false] : (form.enum ?? form.const ?? []),
  );

function control(name, property, value, required) {
  const [[form], choices] = [formsOf(property), choicesOf(property)];
  const usual = valueName(property.default ?? "");
  const unset = usual ? `Default: ${usual}` : choices.length ? "Default" : "Optional";
  if (choices.length) {
    const named = choices.map((choice) => [choice, valueName(choice)]);
    return select(name, [[undefined, unset], ...named], value);
  }
  const { type, minimum: min, maximum: max } = form;
  const common = { name, required, placeholder: property.placeholder ?? (required ? null : unset) };
  if (type === "array") return listInput(common, form, value);
  if (type === "string") return el("input", { ...common, value, spellcheck: "false" });
  const step = type === "integer" ? 1 : "any";
  return el("input", { ...common, value, type: "number", min, max, step });
}

/** Names or whole numbers, with commas between. */
function listInput(common, { items, minItems }, given) {
  const ofNames = items?.type === "string";
  const numbers = !ofNames && {
    pattern: String.raw`\s*\d+([,\s]+\d+){${minItems - 1}}\s*`,
    title: `${minItems} whole numbers, with commas between`,
  };
  const input = el("input", { ...common, ...numbers, value: given?.join(", ") });
  input.read = () => {
    // A name that was given may itself hold a comma.
    if (input.value === given?.join(", ")) return given;
    const parts = input.value.match(ofNames ? /[^,\s]([^,]*[^,\s])?/g : /\d+/g) ?? undefined;
    return ofNames ? parts : parts?.map(Number);
  };
  return input;
}
