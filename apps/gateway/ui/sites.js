// The daemon's bridge to other sites.

import { byId, clearRows, fill, showRows } from "./dom.js";
import { count, size, span } from "./format.js";

const problemsOf = (nats) => [...(nats.connected ? [] : ["not connected"]), ...Object.entries(nats.problems).map(([work, why]) => `cannot ${work}: ${why}`)];

export function alerts({ nats }) {
  return nats && problemsOf(nats).length ? [{ text: `The bridge to other sites: ${problemsOf(nats)[0]}`, tone: "bad", to: { view: "sites" } }] : [];
}

export const view = {
  section: "sites",
  enter: () => clearRows(byId("sites")),
  show({ nats, publisher }) {
    const loss = (amount) => ({ text: count(amount), tone: amount ? "bad" : "" });
    showRows(byId("sites"), Object.entries(nats?.sites ?? {}).map(([name, site]) => [
      name,
      name,
      site.silent_s === null ? { text: "never", tone: "warn" } : `${span(site.silent_s)} ago`,
      count(site.imported),
      count(site.behind),
      loss(site.lost),
      loss(site.gaps),
    ]));
    if (!nats) return fill(byId("bridge"), publisher ? "This bus has no bridge to other sites, or your token may not read everything." : "Not known while the bus is down.");
    const problems = problemsOf(nats);
    const state = problems.length ? { text: problems.join("; "), tone: "bad" } : { text: "connected", tone: "good" };
    const waiting = `${count(nats.backlog_events)} waiting (${size(nats.backlog_bytes)})`;
    fill(byId("bridge"), `This is ${nats.site}: `, state, ` · ${count(nats.exported)} exported · ${waiting} · `, loss(nats.dropped), " dropped · ", loss(nats.refused), " refused");
  },
};
