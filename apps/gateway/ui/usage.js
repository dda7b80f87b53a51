// What /stats says: the pools over time, and who holds what.

import { byId, count, element, showRows, size } from "./dom.js";

const SPAN_MS = 600_000;
const POINTS_MAX = 300;
const HOLDERS_SHOWN = 30;
const SVG = "http://www.w3.org/2000/svg";

const GATEWAY_POOLS = ["connections", "waits", "subscriptions", "event_bytes", "queue_entries", "buffer_bytes", "tokens"];
const DAEMON_POOLS = ["event_bytes", "events", "queue_entries", "subscriptions", "scopes"];

// By name: its elements, and its points as [time, used].
const charts = new Map();
let last = null;

export function show(stats) {
  const { gateway } = stats;
  const isDaemon = stats.publisher === "tagbus";
  for (const name of GATEWAY_POOLS) plot(`gateway ${name}`, gateway.pools[name]);
  for (const name of isDaemon ? DAEMON_POOLS : []) plot(`daemon ${name}`, stats.pools[name]);
  const workers = stats.reactor?.workers ?? [];
  for (const pool of workers) {
    const memory = { used: pool.memory_bytes, peak: pool.peak_memory_bytes, capacity: pool.max_memory_bytes };
    plot(`worker ${pool.name}`, memory, `worker ${pool.name} memory`, size);
  }
  for (const [name, chart] of charts) {
    if (!name.startsWith("worker ") || workers.some((pool) => name === `worker ${pool.name}`)) continue;
    chart.box.remove();
    charts.delete(name);
  }
  showHolders(gateway.holders, stats.clients ?? [], stats.reactor?.rules ?? []);

  const seconds = last && gateway.uptime_s - last.uptime_s;
  const rate = seconds > 0 ? (gateway.events - last.events) / seconds : 0;
  last = gateway;
  byId("summary").textContent = [
    stats.publisher && (isDaemon ? "tagbus daemon" : "Salt's own publisher"),
    `${count(Math.round(rate))} events/s`,
    gateway.resident_bytes && `gateway ${size(gateway.resident_bytes)}`,
    isDaemon && stats.pid !== gateway.pid && stats.resident_bytes && `daemon ${size(stats.resident_bytes)}`,
  ].filter(Boolean).join(" · ");
}

function showHolders(holders, clients, rules) {
  // What a status page skips in a flood is no loss to anyone.
  const lossOf = (it) => (it.label.endsWith(": status page") ? { ...it, lost: 0 } : it);
  const requests = holders.map((it) => [it.label, `${count(it.requests)} open`, lossOf(it)]);
  const processes = clients.map((it) => [`${it.command} (pid ${it.pid ?? "unknown"})`, it.role, it]);
  const holding = (rule) => ({ backlog_bytes: rule.held_bytes, lost: rule.dropped + rule.skipped });
  const reactions = rules.map((it) => [`${it.kind} ${it.name}`, `${count(it.running)} running, ${count(it.queued)} queued`, holding(it)]);
  const all = requests.concat(processes, reactions).sort((a, b) => b[2].backlog_bytes - a[2].backlog_bytes);
  showRows(byId("holders"), all.slice(0, HOLDERS_SHOWN).map(([name, kind, { backlog_bytes, lost }]) => [
    [name, "names"],
    [kind, "quiet"],
    [size(backlog_bytes), "number"],
    [count(lost), lost ? "number bad" : "number"],
  ]));
}

function plot(name, { used, peak, capacity }, title = name.replaceAll("_", " "), amount = name.endsWith("_bytes") ? size : count) {
  if (!charts.has(name)) charts.set(name, makeChart(title));
  const chart = charts.get(name);
  const now = Date.now();
  chart.points = [...chart.points.filter(([time]) => now - time < SPAN_MS), [now, used]].slice(-POINTS_MAX);
  const span = Math.max(now - chart.points[0][0], 1);
  const top = Math.max(1, ...chart.points.map(([, amount]) => amount));
  const place = ([time, amount]) => `${(100 - ((now - time) / span) * 100).toFixed(1)},${(98 - (amount / top) * 94).toFixed(1)}`;
  chart.line.setAttribute("points", chart.points.map(place).join(" "));
  chart.figures.textContent = `${amount(used)} of ${amount(capacity)}, peak ${amount(peak)}`;
  chart.figures.className = used > 0.8 * capacity ? "bad" : "quiet";
}

function makeChart(title) {
  const [svg, line] = ["svg", "polyline"].map((kind) => document.createElementNS(SVG, kind));
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  svg.append(line);
  const figures = element("div");
  const box = element("div", "", element("div", "", title), figures, svg);
  byId("pools").append(box);
  return { box, line, figures, points: [] };
}
