// The latest jobs: who has returned, who has failed, and who has not answered.

import { byId, count, showRows } from "./dom.js";

const JOBS_MAX = 50;
// Over all jobs. Past it, the oldest are forgotten.
const NAMES_MAX = 200_000;
const NAMES_SHOWN = 6;
// As long as `salt` waits for a minion that is down.
const PATIENCE_MS = 15_000;

// By id, the oldest first.
const jobs = new Map();
let names = 0;

export function add(facts) {
  for (const fact of facts) {
    if (fact.gap) jobs.forEach((job) => (job.hasGap = true));
    // Salt's way of asking who is still working is not a job of anyone's.
    else if (fact.fun !== "saltutil.find_job") learn(fact);
  }
}

export function clear() {
  jobs.clear();
  names = 0;
  show();
}

function learn({ jid, fun, expected, age_s, minion, failed }) {
  if (!jobs.has(jid)) jobs.set(jid, { silent: new Set(), returned: new Set(), failed: new Set() });
  const job = jobs.get(jid);
  const before = weight(job);
  job.fun ??= fun;
  if (expected) {
    job.startedAt = Date.now() - age_s * 1000;
    for (const name of expected) if (!job.returned.has(name) && weight(job) < NAMES_MAX) job.silent.add(name);
  } else if (!job.returned.has(minion) && (job.silent.delete(minion) || before < NAMES_MAX)) {
    job.returned.add(minion);
    if (failed) job.failed.add(minion);
  }
  names += weight(job) - before;
  while (jobs.size > JOBS_MAX || (names > NAMES_MAX && jobs.size > 1)) {
    const [oldestJid, oldest] = jobs.entries().next().value;
    names -= weight(oldest);
    jobs.delete(oldestJid);
  }
}

const weight = (job) => job.silent.size + job.returned.size;

function some(set) {
  const first = [];
  for (const name of set) if (first.push(name) === NAMES_SHOWN) break;
  return first.join(", ") + (set.size > first.length ? ` and ${count(set.size - first.length)} more` : "");
}

function silence(job) {
  if (!job.silent.size) return [""];
  if (job.hasGap) return [`unknown: ${some(job.silent)}`, "names warn"];
  if (Date.now() - job.startedAt < PATIENCE_MS) return [`waiting: ${some(job.silent)}`, "names quiet"];
  return [`missing: ${some(job.silent)}`, "names bad"];
}

export function show() {
  const rows = [...jobs].reverse().map(([jid, job]) => [
    [jid, "code"],
    [job.fun ?? ""],
    [`${count(job.returned.size)} / ${job.startedAt ? count(weight(job)) : "?"}`, job.silent.size || job.failed.size ? "number" : "number good"],
    [some(job.failed), "names bad"],
    silence(job),
  ]);
  showRows(byId("jobs"), rows);
  byId("no-jobs").hidden = jobs.size > 0;
}
