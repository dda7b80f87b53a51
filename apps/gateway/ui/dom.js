// Builds elements. Text from the bus goes in only as text.

export const byId = (id) => document.getElementById(id);

export function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// `place` is a view's fields, as they stand in the URL.
export const link = (place, text, className) => Object.assign(element("a", className, text), { href: `#${new URLSearchParams(place)}` });

// A part is text, or {text, tone, to}.
const part = (it) => (typeof it === "string" ? it : it.to ? link(it.to, it.text, it.tone) : element("span", it.tone, it.text));

// Leaves the element alone unless its parts have changed, so that focus and a selection survive.
export function fill(target, ...parts) {
  const key = JSON.stringify(parts);
  if (target.shown !== key) target.replaceChildren(...parts.map(part));
  target.shown = key;
}

// Whether it is under the pointer, has the focus or a selection, or has been scrolled into.
export function isBeingRead(target) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && target.contains(selection.anchorNode);
  const isHovered = matchMedia("(hover: hover)").matches && target.matches(":hover");
  return isHovered || isSelected || target.matches(":focus-within") || target.getBoundingClientRect().top < 0;
}

// A row is [key, ...cells], and a cell is a part or a list of them. While the table is being read,
// its rows stay in their places, and only their cells change.
export function showRows(table, rows) {
  const body = table.tBodies[0] ?? table.createTBody();
  const known = new Map([...body.rows].map((row) => [row.key, row]));
  const headings = [...table.tHead.rows[0].cells];
  const isSame = rows.length === known.size && rows.every(([key], place) => body.rows[place].key === key);
  const isHeld = !isSame && known.size > 0 && isBeingRead(body);
  const made = rows.filter(([key]) => !isHeld || known.has(key)).map(([key, ...cells]) => {
    const row = known.get(key) ?? Object.assign(element("tr", "", ...headings.map(cellUnder)), { key });
    cells.forEach((cell, column) => fill(row.cells[column], ...[cell].flat()));
    return row;
  });
  if (!isSame && !isHeld) body.replaceChildren(...made);
  table.tHead.hidden = body.rows.length === 0;
  table.createCaption().textContent = isHeld ? "Held still while you read. It catches up when you move away." : "";
}

// On a phone, each cell shows its own heading.
export function cellUnder(heading) {
  const cell = element("td", heading.className);
  cell.dataset.heading = heading.textContent;
  return cell;
}

export function clearRows(table) {
  table.tBodies[0]?.replaceChildren();
}
