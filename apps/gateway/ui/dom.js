// Builds elements. Text from the bus goes in only as text.

export const byId = (id) => document.getElementById(id);

export function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const counts = new Intl.NumberFormat("en");
export const count = (number) => counts.format(number);

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const number = Number((bytes / 1024 ** power).toFixed(1));
  return `${number} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Rebuilds a table only if it has changed, so that a selection in it survives.
export function showRows(body, rows) {
  const key = JSON.stringify(rows);
  if (body.shown === key) return;
  body.shown = key;
  const cell = ([text, className]) => Object.assign(element("td", className, text), { title: text });
  body.replaceChildren(...rows.map((cells) => element("tr", "", ...cells.map(cell))));
}
