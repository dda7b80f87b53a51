// Who holds memory: Salt's processes, readers, rules and requests, and the pools.

import { chart } from "./chart.js";
import { byId, clearRows, isBeingRead, showRows } from "./dom.js";
import { count, since, size, span } from "./format.js";

const SPAN_MS = 600_000;
const HOLDERS_SHOWN = 50;
const GATEWAY_POOLS = ["connections", "waits", "subscriptions", "event_bytes", "queue_entries", "buffer_bytes", "tokens"];
const DAEMON_POOLS = ["event_bytes", "events", "queue_entries", "subscriptions", "scopes"];
const ACTIVITIES = { pillar: "pillar compiles", sign_in: "minions' sign-ins", large_return: "returns of over 4 MiB" };

// What this page has seen of each pool and process, as [time, amount].
let pasts = new Map();

const memoryOf = (process) => process.resident_bytes + process.swapped_bytes;
const isOver = (process) => process.max_memory_bytes && memoryOf(process) > process.max_memory_bytes;
const pastOf = (key) => (pasts.get(key) ?? []).map(([at, amount]) => [(Date.now() - at) / 1000, amount]);

function pools({ gateway, publisher, pools, reactor }) {
  const pool = (owner, all) => (name) => ({ title: `${owner} ${name.replaceAll("_", " ")}`, show: name.endsWith("_bytes") ? size : count, ...all[name] });
  const worker = (it) => ({ title: `worker ${it.name} memory`, show: size, used: it.memory_bytes, peak: it.peak_memory_bytes, capacity: it.max_memory_bytes });
  return [
    ...(publisher === "tagbus" ? DAEMON_POOLS.map(pool("daemon", pools)) : []),
    ...(reactor?.workers ?? []).map(worker),
    ...GATEWAY_POOLS.map(pool("gateway", gateway.pools)),
  ];
}

// Called with each /stats, whichever view is shown.
export function remember(stats) {
  const now = Date.now();
  const amounts = [...pools(stats).map((it) => [it.title, it.used]), ...stats.processes.map((it) => [it.pid, memoryOf(it)])];
  pasts = new Map(amounts.map(([key, amount]) => [key, [...(pasts.get(key) ?? []).filter(([at]) => now - at < SPAN_MS), [now, amount]]]));
}

function evidence(suspects) {
  const describe = ({ kind, name, schedules, bytes_each }) =>
    `${ACTIVITIES[kind] ?? `the ${kind} ${name}`} (${size(bytes_each)} each${schedules.length ? `, run by ${schedules.join(", ")}` : ""})`;
  return suspects.length ? `it grew with ${suspects.map(describe).join("; ")}` : "nothing on the bus is known to go with it";
}

function finding(process) {
  return [
    isOver(process) && `past its limit of ${size(process.max_memory_bytes)}`,
    process.growing_s !== null && `growing since ${since(process.growing_s)}; ${evidence(process.grew_with)}`,
  ].filter(Boolean).join("; ");
}

export function alerts({ processes }) {
  const byRole = new Map(processes.filter(finding).map((it) => [it.name, it]));
  return [...byRole.values()].map((it) => ({ text: `Salt's ${it.name} is ${finding(it)}`, tone: "bad", to: { view: "memory" } }));
}

function roleChart([name, members]) {
  const line = (it) => it.watched_s > 0
    ? [...it.history.map((amount, place) => [it.watched_s - place * it.history_step_s, amount]), [0, memoryOf(it)]]
    : pastOf(it.pid);
  const limit = members[0].max_memory_bytes;
  const figures = `${members.length > 1 ? `${members.length} processes, up to ` : ""}${size(Math.max(...members.map(memoryOf)))}${limit ? `; limit ${size(limit)}` : ""}`;
  return chart({ title: name, figures, tone: members.some(finding) ? "bad" : "quiet", lines: members.map(line), limit, show: size });
}

function showProcesses(processes) {
  const ranked = processes.toSorted((a, b) => Boolean(finding(b)) - Boolean(finding(a)));
  showCharts(byId("roles"), [...Map.groupBy(ranked, (it) => it.name)].map(roleChart));
  showRows(byId("processes"), ranked.map((it) => [
    it.pid,
    it.name,
    String(it.pid),
    size(memoryOf(it)),
    it.watched_s > 0 ? `${it.growth_bytes < 0 ? "" : "+"}${size(it.growth_bytes)} in ${span(it.watched_s)}` : "not known",
    { text: finding(it), tone: "bad" },
  ]));
  const unwatched = "No daemon watches them, so their growth is not judged, and the plots begin with this page. `tagbus daemon --attach` watches them.";
  const unseen = "None can be seen: Salt is not running on this bus, or your token may not read everything.";
  byId("processes-note").textContent = !processes.length ? unseen : processes.some((it) => it.watched_s > 0) ? "" : unwatched;
}

function showHolders({ gateway, clients = [], reactor }) {
  // What a status page skips in a flood is no loss to anyone.
  const requests = gateway.holders.map((it) => [it.label, `${count(it.requests)} open`, it.backlog_bytes, it.oldest_wait_s, it.label.endsWith(": status page") ? 0 : it.lost]);
  const readers = clients.map((it) => [`${it.command} (pid ${it.pid ?? "unknown"})`, it.role, it.backlog_bytes, it.behind_s, it.lost]);
  const rules = (reactor?.rules ?? []).map((it) => [`${it.kind} ${it.name}`, `${count(it.running)} running, ${count(it.queued)} queued`, it.held_bytes, it.held_s, it.dropped + it.skipped]);
  const all = [...requests, ...readers, ...rules].sort((a, b) => b[2] - a[2] || b[4] - a[4] || a[0].localeCompare(b[0]));
  const namesakes = new Map();
  showRows(byId("holders"), all.slice(0, HOLDERS_SHOWN).map(([name, kind, bytes, age, lost]) => [
    `${name} ${namesakes.set(name, (namesakes.get(name) ?? 0) + 1).get(name)}`,
    name,
    kind,
    size(bytes),
    age ? since(age) : "",
    { text: count(lost), tone: lost ? "bad" : "" },
  ]));
  byId("holders-note").textContent = all.length > HOLDERS_SHOWN ? `${count(all.length - HOLDERS_SHOWN)} more hold less.` : all.length ? "" : "Nothing is held.";
}

// Their number sets the place of what follows them.
function showCharts(target, charts) {
  if (charts.length === target.children.length || !target.children.length || !isBeingRead(target)) target.replaceChildren(...charts);
}

export const view = {
  section: "memory",
  enter() {
    ["processes", "holders"].map(byId).forEach(clearRows);
    ["roles", "pools"].forEach((id) => byId(id).replaceChildren());
  },
  show(stats) {
    showProcesses(stats.processes);
    showHolders(stats);
    showCharts(byId("pools"), pools(stats).map(({ title, show, used, peak, capacity }) =>
      chart({ title, show, lines: [pastOf(title)], figures: `${show(used)} of ${show(capacity)}, peak ${show(peak)}`, tone: used > 0.8 * capacity ? "bad" : "quiet" })));
  },
};
