// The latest jobs, as the gateway has judged them.

import { byId, count, showRows } from "./dom.js";

function some({ names, count: all }) {
  return names.join(", ") + (all > names.length ? ` and ${count(all - names.length)} more` : "");
}

function silence(job) {
  if (job.missing.count) return [`missing: ${some(job.missing)}`, "names bad"];
  if (!job.unknown.count) return [""];
  return job.is_open ? [`waiting: ${some(job.unknown)}`, "names quiet"] : [`unknown: ${some(job.unknown)}`, "names warn"];
}

export function show(jobs) {
  const rows = jobs.map((job) => [
    [job.jid, "code"],
    [job.fun ?? ""],
    [`${count(job.returned)} / ${job.expected === null ? "?" : count(job.expected)}`, job.is_success ? "number good" : "number"],
    [some(job.failed), "names bad"],
    silence(job),
  ]);
  showRows(byId("jobs"), rows);
  byId("no-jobs").hidden = jobs.length > 0;
}
