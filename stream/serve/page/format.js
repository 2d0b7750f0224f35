// Numbers and times as people read them. Times are in UTC, as in the alerts and the terminal.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const whole = (number) => Math.round(number).toLocaleString("en");

export const compact = (number) => COMPACT.format(number);

export const some = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capital = (text) => text[0].toUpperCase() + text.slice(1);

export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function duration(seconds) {
  for (const [unit, length] of [["days", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length) return `${whole(seconds / length)} ${unit}`;
  }
  return seconds >= 1 || seconds <= 0 ? `${whole(Math.max(seconds, 0))} s` : `${whole(seconds * 1000)} ms`;
}

export function stamp(seconds) {
  const date = new Date(seconds * 1000);
  return Number.isNaN(date.getTime()) ? `${seconds} s` : date.toISOString().slice(0, 19).replace("T", " ");
}

export const utc = (seconds) => `${stamp(seconds)} UTC`;

/** A time on an axis that spans so many seconds. */
export const clock = (seconds, span) => stamp(seconds).slice(...(span > 172800 ? [0, 10] : span > 600 ? [11, 16] : [11, 19]));

export function ago(seconds, now) {
  const age = now - seconds;
  if (age < -60 || age > 30 * 86400) return stamp(seconds).slice(0, 10);
  return age < 60 ? "just now" : age < 120 ? "1 min ago" : `${duration(age)} ago`;
}

/** The least round number that is no smaller. */
export function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(number, 1e-9)));
  return power * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((each) => each * power >= number);
}
