// Numbers and times, for people.

const counts = new Intl.NumberFormat("en");
export const count = (number) => counts.format(number);

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Math.abs(bytes))) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Swedish has the order of ISO 8601, which reads the same to everyone.
const clock = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });
const zones = new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" });

export function time(seconds) {
  const zone = zones.formatToParts(seconds * 1000).find((part) => part.type === "timeZoneName");
  return `${clock.format(seconds * 1000)} ${zone.value}`;
}

// To the minute, so that it does not flicker from one poll to the next.
export const since = (secondsAgo) => time(Date.now() / 1000 - secondsAgo).replace(/:\d\d /, " ");

export function span(seconds) {
  const [length, unit] = [[86_400, "d"], [3600, "h"], [60, "min"]].find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.round(seconds / length)} ${unit}`;
}
