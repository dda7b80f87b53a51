// The jobs as the gateway has judged them, one job's minions, and one minion's return.

import { get, request } from "./api.js";
import { byId, clearRows, fill, showRows } from "./dom.js";
import { count, span, time } from "./format.js";

const ROWS_MAX = 400;
const MINIONS_SHOWN = 2000;

const VERDICTS = {
  failed: ["failed", "bad"],
  missing: ["no answer", "bad"],
  unknown: ["not known", "warn"],
  waiting: ["no answer yet", "warn"],
  working: ["still working", "quiet"],
  running: ["running", "warn"],
  succeeded: ["succeeded", "good"],
};
const TONES = { good: "good", changed: "accent", pending: "warn", failed: "bad" };

const verdict = (name) => ({ text: VERDICTS[name][0], tone: VERDICTS[name][1] });
const hasReturned = (standing) => standing === "failed" || standing === "succeeded";
const isInTrouble = (job) => !["succeeded", "running"].includes(job.verdict);

function progress({ minions, roster_known }) {
  const sum = (groups) => groups.reduce((all, [, size]) => all + size, 0);
  return `${count(sum(minions.filter(([standing]) => hasReturned(standing))))} / ${roster_known ? count(sum(minions)) : "?"}`;
}

function minionLink(jid, standing, name, tone) {
  return { text: name, tone, to: hasReturned(standing) ? { view: "return", jid, minion: name } : undefined };
}

// The first few minions of each kind of trouble.
function troubles({ jid, minions }) {
  return minions.filter(([standing]) => standing !== "succeeded").flatMap(([standing, size, names], place) => {
    const { text, tone } = verdict(standing);
    const more = size > names.length ? [" ", { text: `and ${count(size - names.length)} more`, to: { view: "job", jid } }] : [];
    const named = names.flatMap((name, place) => [place ? ", " : "", minionLink(jid, standing, name, tone)]);
    return [{ text: `${place ? "; " : ""}${text}: `, tone }, ...named, ...more];
  });
}

export const list = {
  section: "jobs",
  enter: () => clearRows(byId("jobs")),
  async refresh({ show }, isCurrent) {
    const { jobs, forgotten, timeout_s } = await get("ui/jobs");
    if (!isCurrent()) return;
    const isWanted = { trouble: isInTrouble, scheduled: (job) => job.is_scheduled }[show] ?? ((job) => !job.is_scheduled);
    const wanted = jobs.filter(isWanted);
    showRows(byId("jobs"), wanted.slice(0, ROWS_MAX).map((job) => [
      `${job.jid} ${job.started}`,
      verdict(job.verdict),
      job.fun ?? "not known",
      troubles(job),
      progress(job),
      time(job.started),
      { text: job.jid, to: { view: "job", jid: job.jid } },
    ]));
    byId("jobs-note").textContent = [
      !wanted.length && "No such jobs.",
      wanted.length > ROWS_MAX && `${count(wanted.length - ROWS_MAX)} older ones are not shown.`,
      forgotten && `${count(forgotten)} older jobs are no longer kept.`,
      `A minion has ${span(timeout_s)} to answer, and longer while it says that it is working.`,
    ].filter(Boolean).join(" ");
  },
};

let shownJob = null;

function showMinions() {
  const { jid, minions } = shownJob;
  const wanted = byId("minion-filter").value.trim().toLowerCase();
  const all = minions.flatMap(([standing, , names]) => names.filter((name) => name.toLowerCase().includes(wanted)).map((name) => [standing, name]));
  showRows(byId("minions"), all.slice(0, MINIONS_SHOWN).map(([standing, name]) => [name, verdict(standing), minionLink(jid, standing, name)]));
  byId("minions-note").textContent = all.length > MINIONS_SHOWN ? `${count(all.length - MINIONS_SHOWN)} more are not shown. Find one by its name.` : "";
}

export const job = {
  section: "job",
  enter({ jid }) {
    [shownJob, byId("minion-filter").value] = [null, ""];
    clearRows(byId("minions"));
    fill(byId("job-title"), `Job ${jid ?? ""}`);
    fill(byId("job-facts"));
  },
  async refresh({ jid }, isCurrent) {
    const job = await get("ui/job", { jid });
    if (!isCurrent()) return;
    const doubt = job.roster_known ? "" : " · who was to answer is not known";
    fill(byId("job-facts"), verdict(job.verdict), ` · ${job.fun ?? "function not known"} · ${progress(job)} returned · started ${time(job.started)}${doubt}`);
    shownJob = job;
    showMinions();
  },
};

export const output = {
  section: "output",
  enter({ jid, minion }) {
    const here = { view: "return", jid, minion };
    fill(byId("output-title"), `The return of ${minion}`);
    fill(byId("output-links"), { text: `Job ${jid}`, to: { view: "job", jid } }, { text: "Its output", to: here }, { text: "All its data", to: { ...here, whole: 1 } });
    fill(byId("output"));
  },
  // A return does not change, so it is read once.
  async refresh({ jid, minion, whole }, isCurrent) {
    if (byId("output").hasChildNodes()) return;
    const lines = whole ? [["plain", await (await request("ui/return", { jid, minion, whole })).text()]] : await get("ui/return", { jid, minion });
    const runs = [];
    for (const [tone, line] of lines) {
      if (runs.at(-1)?.tone !== (TONES[tone] ?? "")) runs.push({ tone: TONES[tone] ?? "", text: "" });
      runs.at(-1).text += `${line}\n`;
    }
    if (!isCurrent()) return;
    fill(byId("output"), ...runs);
    byId("output").querySelector(".bad")?.scrollIntoView({ block: "nearest" });
  },
};

byId("minion-filter").addEventListener("input", () => shownJob && showMinions());
