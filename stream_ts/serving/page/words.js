// Figures and times as the console writes them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const compact = formatter({ notation: "compact", maximumSignificantDigits: 4 });
const whole = formatter({ maximumFractionDigits: 0 });

export const amount = formatter({
  maximumSignificantDigits: 4,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
});
export const relative = formatter({
  style: "percent",
  signDisplay: "always",
  maximumFractionDigits: 1,
});
export const count = (value) => (value < 1e9 ? whole(value) : compact(value));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function chance(value) {
  if (value > 0.999 && value < 1) return ">99.9%";
  if (value < 0.001 && value > 0) return "<0.1%";
  return `${(100 * value).toFixed(1)}%`;
}

// A reward, as a percentage if it is a rate, with enough decimals to show a difference of `step`.
export function reward(value, step, isRate) {
  const factor = isRate ? 100 : 1;
  const decimals = Math.min(8, Math.max(0, Math.ceil(-Math.log10((step || 0.01) * factor) - 1e-9)));
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const shown =
    Math.abs(value) >= 1e9 ? compact(value) : (value * factor).toLocaleString("en", digits);
  return shown + (isRate ? "%" : "");
}

// A setting such as the window, which may be in seconds or as text.
export const span = (value) => (typeof value === "number" ? `${value}s` : value);

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

// In the browser's time zone.
export const moment = (seconds, options = { dateStyle: "medium", timeStyle: "medium" }) =>
  new Date(1000 * seconds).toLocaleString("en-GB", options);
