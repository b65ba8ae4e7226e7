// Numbers and times as people read them.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const SPANS = [[86_400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

export const number = (value) => whole.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const shortId = (id) => (/^[0-9a-f]{8}-/.test(id) ? id.slice(0, 8) : id);
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
export const share = (part, total) => (total > 0 ? part / total : 0);
export const percent = (fraction) => `${Math.round(fraction * 100)}%`;

export function megahertz(value) {
  return value < 1000 ? `${Math.round(value)} MHz` : `${rough.format(value / 1000)} GHz`;
}

export function mebibytes(value) {
  if (value >= 2 ** 20) return `${rough.format(value / 2 ** 20)} TiB`;
  return value < 1024 ? `${Math.round(value)} MiB` : `${rough.format(value / 1024)} GiB`;
}

/** The API gives a time as nanoseconds or as RFC 3339 text. */
export const toDate = (time) => new Date(typeof time === "number" ? time / 1e6 : time);

export function relative(date) {
  const seconds = (Date.now() - date) / 1000;
  if (Math.abs(seconds) < 15) return "just now";
  const [size, unit] = SPANS.find(([least]) => Math.abs(seconds) >= least);
  const span = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
  return seconds > 0 ? `${span} ago` : `in ${span}`;
}
