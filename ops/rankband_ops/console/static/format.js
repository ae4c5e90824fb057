// Numbers and times for people.

// Works on the digits, so a score that came as text never becomes a float.
export const grouped = (number) =>
  String(number).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

export const counted = (count, one, many = `${one}s`) =>
  `${grouped(count)} ${count === 1 ? one : many}`;

// The server writes every time in UTC or with its offset.
export const time = (text) => `${new Date(text).toISOString().slice(0, 19).replace("T", " ")}Z`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return `${(count / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// A rare call must not look like none.
export const rate = (value) => (value >= 10 ? grouped(Math.round(value)) : String(Number(value.toPrecision(2))));
