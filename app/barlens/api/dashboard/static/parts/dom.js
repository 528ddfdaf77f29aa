// The only way that elements are made. Strings become text nodes, never markup.

import { isPresent } from "./values.js";

/** Lists of children are flattened, and a child or attribute that is null or false is left out. */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const content = new DocumentFragment();
  for (const child of children.flat(Infinity).filter(isShown)) content.append(child);
  element.replaceChildren(content);
  return element;
}

const isShown = (value) => isPresent(value) && value !== false;
