// Builds elements and words figures. Text only ever enters the page as text nodes.

const SVG = "http://www.w3.org/2000/svg";

export const $ = (id) => document.getElementById(id);

function fill(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

// Replaces only what has changed, so that focus, a selection or an open menu outlives a refresh.
export function show(parent, ...children) {
  children.forEach((child, index) => {
    const next = typeof child === "string" ? new Text(child) : child;
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.cloneNode().isEqualNode(next.cloneNode())) show(old, ...next.childNodes);
    else old.replaceWith(next);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({});
const compact = formatter({ notation: "compact", maximumSignificantDigits: 4 });

export const count = (value) => (value < 1e7 ? whole(value) : compact(value));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function chance(value) {
  if (value > 0.999 && value < 1) return ">99.9%";
  if (value < 0.001 && value > 0) return "<0.1%";
  return `${(100 * value).toFixed(1)}%`;
}

// A reward, as a percentage if it is a rate, with enough decimals to show a difference of `step`.
export function reward(value, step, isRate) {
  const factor = isRate ? 100 : 1;
  const decimals = Math.min(8, Math.max(0, Math.ceil(-Math.log10(step * factor) - 1e-9)));
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const shown = Math.abs(value) >= 1e7 ? compact(value) : (value * factor).toLocaleString("en", digits);
  return shown + (isRate ? "%" : "");
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}
