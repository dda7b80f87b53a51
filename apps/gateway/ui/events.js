// The newest events, in a table of bounded length.

import { byId, count, element, size } from "./dom.js";

const ROWS_MAX = 200;
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

let isPaused = false;
let isFresh = false;
// What has come during a pause.
let held = [];
let heldCount = 0;

// The next update starts the table anew, from the gateway's history.
export function restart() {
  [isFresh, held, heldCount] = [true, [], 0];
}

export function add({ events, skipped }) {
  held = held.concat(skipped && !isFresh ? [{ skipped }] : [], events).slice(-ROWS_MAX);
  heldCount += skipped + events.length;
  if (isPaused) byId("pause").textContent = `Resume (${count(heldCount)} new)`;
  else show();
}

export function setPaused(paused) {
  isPaused = paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
  byId("pause").setAttribute("aria-pressed", paused);
  if (!paused && held.length) show();
}

export function clear() {
  restart();
  show();
}

function show() {
  const body = byId("events");
  if (isFresh) body.replaceChildren();
  body.prepend(...held.reverse().map(row));
  while (body.childElementCount > ROWS_MAX) body.lastChild.remove();
  byId("no-events").hidden = body.childElementCount > 0;
  [isFresh, held, heldCount] = [false, [], 0];
}

function row({ at, tag, preview, bytes, gap, skipped }) {
  if (gap || skipped) {
    const text = gap ? "Events may be missing here: the bus was down, or lost some." : `${count(skipped)} more, too fast to show`;
    return element("tr", "", Object.assign(element("td", gap ? "warn" : "quiet", text), { colSpan: 4 }));
  }
  const cells = [
    element("td", "code quiet", clock.format(at * 1000)),
    element("td", "code", tag),
    element("td", "code quiet", preview),
    element("td", "number", size(bytes)),
  ];
  return Object.assign(element("tr", "", ...cells), { tabIndex: 0 });
}

// An event that is opened would scroll away, so opening it pauses.
function toggle(target) {
  const opened = target.closest("tr[tabindex]");
  if (opened && !String(getSelection()) && opened.classList.toggle("open") && !isPaused) setPaused(true);
}

byId("pause").addEventListener("click", () => setPaused(!isPaused));
byId("events").addEventListener("click", (event) => toggle(event.target));
byId("events").addEventListener("keydown", (event) => event.key === "Enter" && toggle(event.target));
