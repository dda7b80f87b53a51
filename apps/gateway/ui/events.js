// The newest events, in a table of bounded length, and one event whole.

import { request, stream } from "./api.js";
import { byId, cellUnder, clearRows, element, fill, isBeingRead } from "./dom.js";
import { count, size, time } from "./format.js";

const ROWS_MAX = 200;
const TYPING_MS = 250;
const table = byId("events");

let feed = null;
let isPaused = false;
// What has come while the table holds still, and how many events that stands for.
let held = [];
let heldCount = 0;
let droppedCount = 0;
let typingTimer;

function setPaused(paused) {
  isPaused = paused;
  byId("pause").setAttribute("aria-pressed", paused);
  show();
}

function add({ events, skipped }, isFirst) {
  held = held.concat(skipped && !isFirst ? [{ skipped }] : [], events);
  droppedCount += held.splice(0, held.length - ROWS_MAX).length;
  heldCount += skipped + events.length;
  show();
}

function show() {
  const body = table.tBodies[0];
  const isStill = isPaused || (body.rows.length > 0 && isBeingRead(body));
  if (!isStill) {
    body.prepend(...held.reverse().map(row));
    for (; body.rows.length > ROWS_MAX; droppedCount++) body.lastChild.remove();
    [held, heldCount] = [[], 0];
  }
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
  const nothing = byId("pattern").value ? "No recent tag matches. A pattern covers the whole tag; * matches any text." : "No events yet.";
  const kept = droppedCount ? `The newest ${ROWS_MAX} rows; ${count(droppedCount)} older ones have been dropped.` : "Newest first.";
  byId("events-note").textContent = heldCount ? `Held still, with ${count(heldCount)} new.` : body.rows.length ? kept : nothing;
}

function row({ id, at, tag, preview, bytes, gap, skipped }) {
  if (gap || skipped) {
    const text = gap ? "Events may be missing here: the bus was down, or lost some." : `${count(skipped)} more, too fast to show`;
    return element("tr", "", Object.assign(element("td", gap ? "warn" : "quiet", text), { colSpan: 4 }));
  }
  const cells = [...table.tHead.rows[0].cells].map(cellUnder);
  [time(at), { text: tag, to: { view: "event", id, tag } }, preview, size(bytes)].forEach((part, column) => fill(cells[column], part));
  return element("tr", "", ...cells);
}

function stop() {
  feed?.abort();
  feed = null;
}

function clear() {
  [held, heldCount, droppedCount] = [[], 0, 0];
  clearRows(table);
}

async function follow(updates, own) {
  try {
    for await (const update of updates) add(update, false);
  } catch {
    // The next refresh opens it again, or says why it cannot.
  }
  if (feed === own) stop();
}

export const list = {
  section: "events",
  enter({ tag = "" }) {
    if (byId("pattern").value.trim() !== tag) byId("pattern").value = tag;
    clear();
    setPaused(false);
  },
  leave: stop,
  async refresh({ tag }) {
    // A browser has only six connections to one host, so a tab in the background gives its up.
    if (document.hidden) return stop();
    if (feed) return show();
    if (isPaused) return;
    const own = (feed = new AbortController());
    const updates = stream("ui/feed", tag ? { tag } : {}, own.signal);
    try {
      const first = await updates.next();
      clear();
      add(first.value, true);
      follow(updates, own);
    } catch (error) {
      if (feed !== own) return;
      stop();
      throw error;
    }
  },
};

export const one = {
  section: "output",
  enter({ tag = "An event" }) {
    fill(byId("output-title"), tag);
    fill(byId("output-links"));
    fill(byId("output"));
  },
  async refresh({ id }, isCurrent) {
    if (byId("output").hasChildNodes()) return;
    const text = await (await request("ui/event", { id })).text();
    if (isCurrent()) fill(byId("output"), text);
  },
};

byId("pause").addEventListener("click", () => setPaused(!isPaused));
byId("pattern").addEventListener("input", ({ target }) => {
  clearTimeout(typingTimer);
  const tag = target.value.trim();
  typingTimer = setTimeout(() => location.replace(`#${new URLSearchParams({ view: "events", ...(tag && { tag }) })}`), TYPING_MS);
});
