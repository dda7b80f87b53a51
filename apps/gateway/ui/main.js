// Signs in, shows the view that the URL names, and keeps it fresh.

import { get, post } from "./api.js";
import { byId, element, fill, isBeingRead } from "./dom.js";
import * as events from "./events.js";
import { count, size, time } from "./format.js";
import * as jobs from "./jobs.js";
import * as memory from "./memory.js";
import * as sites from "./sites.js";

const POLL_MS = 2000;
const SIGNED_OUT = "You have been signed out: the token has expired, or the gateway has restarted.";

// A view has a `section` and `enter`, and may have `leave`, `refresh` to fetch, and `show` for /stats.
const VIEWS = new Map(Object.entries({ jobs: jobs.list, job: jobs.job, return: jobs.output, events: events.list, event: events.one, memory: memory.view, sites: sites.view }));

// Null until the gateway has said.
let isSignedIn = null;
let visit = null;
let stats = null;
let statsAt = 0;

// Runs `work` now and then, and never twice at once. The result runs it sooner.
function repeat(work) {
  let [timer, isRunning, isWantedAgain] = [0, false, false];
  return async function run() {
    if (isRunning) return void (isWantedAgain = true);
    clearTimeout(timer);
    [isRunning, isWantedAgain] = [true, false];
    await work().finally(() => (isRunning = false));
    timer = setTimeout(run, isWantedAgain ? 0 : POLL_MS);
  };
}

function navigate() {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [last, view] = [visit?.view, VIEWS.get(place.view) ?? jobs.list];
  last?.leave?.();
  visit = isSignedIn ? { place, view } : null;
  if (!visit) return;
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== `${view.section}-view`;
  byId("view-problem").textContent = "";
  view.enter(place);
  const tab = `#view=${{ job: "jobs", return: "jobs", event: "events" }[place.view] ?? place.view ?? "jobs"}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === tab ? "page" : null;
  for (const link of document.querySelectorAll(".tabs a")) link.ariaCurrent = link.hash === (location.hash || tab) ? "page" : null;
  if (last && last !== view) document.querySelector(`#${view.section}-view h2`).focus();
  if (stats) view.show?.(stats);
  refreshView();
}

const refreshView = repeat(async () => {
  const own = visit;
  const problem = await own?.view.refresh?.(own.place, () => visit === own).catch((error) => error);
  if (own && visit === own) byId("view-problem").textContent = problem ? `This view is not up to date: ${problem.message}` : "";
});

function setSignedIn(signedIn, notice = "") {
  if (isSignedIn === signedIn) return;
  isSignedIn = signedIn;
  byId("notice").textContent = notice;
  byId("sign-in").hidden = signedIn;
  for (const part of document.querySelectorAll("main, nav, #sign-out, #state")) part.hidden = !signedIn;
  navigate();
  if (signedIn) return;
  // Nothing is left for whoever signs in next.
  stats = null;
  VIEWS.forEach((view) => view.enter({}));
  fetch("healthz").then((reply) => reply.json()).then(({ master }) => (byId("by-password").hidden = master === "none"), () => {});
}

function setState(text, tone) {
  Object.assign(byId("state"), { textContent: text, className: `pill ${tone}`, hidden: false });
}

function showSummary(last) {
  const { gateway, publisher, reactor } = stats;
  const seconds = last && gateway.uptime_s - last.gateway.uptime_s;
  const lost = gateway.lost_events + (stats.lost_events ?? 0);
  const facts = [
    publisher && (publisher === "tagbus" ? "tagbus daemon" : "Salt's own publisher"),
    seconds > 0 && `${count(Math.round((gateway.events - last.gateway.events) / seconds))} events/s`,
    gateway.resident_bytes && `gateway ${size(gateway.resident_bytes)}`,
    stats.pid !== gateway.pid && stats.resident_bytes && `daemon ${size(stats.resident_bytes)}`,
  ];
  fill(byId("summary"), `${facts.filter(Boolean).join(" · ")} · `, { text: `${count(lost)} events lost by readers`, tone: lost ? "bad" : "" });
  const refused = reactor?.reload_error ? [{ text: `The daemon has refused its config: ${reactor.reload_error}`, tone: "bad" }] : [];
  const [alerts, list] = [[...memory.alerts(stats), ...sites.alerts(stats), ...refused], byId("alerts")];
  // Another line would move the view under whoever is reading it.
  if (alerts.length !== list.children.length && [...document.querySelectorAll("main > section:not([hidden]) tbody")].some(isBeingRead)) return;
  if (alerts.length !== list.children.length) list.replaceChildren(...alerts.map(() => element("li")));
  alerts.forEach((alert, place) => fill(list.children[place], alert));
}

const refreshStats = repeat(async () => {
  // Green is only for what has just been confirmed.
  const doubt = setTimeout(() => isSignedIn && setState("no answer yet", "warn"), POLL_MS);
  try {
    const last = stats;
    [stats, statsAt] = [await get("stats"), Date.now() / 1000];
    memory.remember(stats);
    setSignedIn(true);
    showSummary(last);
    visit.view.show?.(stats);
    if (!stats.gateway.bus_up) setState("bus down", "bad");
    else if (stats.gateway.master_up === false) setState("master down", "bad");
    else setState("live", "good");
  } catch (error) {
    if (error.status === 401) setSignedIn(false, isSignedIn ? SIGNED_OUT : "");
    else setState(`${error.message}${stats ? `; as of ${time(statsAt)}` : ""}`, "bad");
  }
  clearTimeout(doubt);
});

async function signIn(event) {
  event.preventDefault();
  const form = event.target;
  try {
    await post("login", new URLSearchParams(new FormData(form)));
    form.querySelector("[type=password]").value = "";
    refreshStats();
  } catch (error) {
    byId("notice").textContent = `You are not signed in: ${error.message}`;
  }
}

async function signOut() {
  const problem = await post("logout").then(() => null, (error) => error);
  if (problem && problem.status !== 401) return void (byId("notice").textContent = `You are still signed in: ${problem.message}`);
  history.replaceState(null, "", location.pathname);
  setSignedIn(false);
}

byId("by-password").addEventListener("submit", signIn);
byId("by-token").addEventListener("submit", signIn);
byId("sign-out").addEventListener("click", signOut);
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refreshView);
refreshStats();
