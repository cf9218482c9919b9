// Builds elements, and brings those on the page up to date. Text only ever enters as text nodes.

const SVG = "http://www.w3.org/2000/svg";

export const $ = (id) => document.getElementById(id);

// Lists are flattened, and `condition && child` may stand for a child.
const present = (children) =>
  children.flat(Infinity).filter((child) => child instanceof Node || typeof child === "string");

function fill(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const child of present(children)) element.append(child);
  return element;
}

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

// Changes only what differs, so that focus, a selection or an open menu outlives a refresh.
// An element with a `data-key` stays the same element when its place among its siblings changes.
export function show(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(
    parent,
    present(children).map((each) => (each instanceof Node ? each : new Text(each))),
  );
  if (focused.isConnected && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, kind);
  const nodes = wanted.map((next) => patch(spare.get(kind(next))?.shift(), next));
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function patch(old, next) {
  if (!old) return next;
  const chosen = next.nodeName === "SELECT" ? next.value : undefined;
  if (!old.isEqualNode(next)) {
    if (old instanceof Text) old.data = next.data;
    else {
      patchAttributes(old, next);
      patchChildren(old, [...next.childNodes]);
    }
  }
  if (chosen !== undefined && old.value !== chosen) old.value = chosen;
  return old;
}

function patchAttributes(old, next) {
  for (const name of old.getAttributeNames())
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (name === "style")
      old.style.cssText = value; // The page's policy refuses the attribute.
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}
