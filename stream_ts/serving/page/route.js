// The address's fragment says all that is in view, so Back works and a link shows the same to all.

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const link = (route) =>
  `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

export function go(route) {
  location.hash = link(route);
}

// As `go`, but Back skips the view that is left.
export function replace(route) {
  history.replaceState(null, "", link(route));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
