// Signs in, and keeps the page fed.

import { byId } from "./dom.js";
import * as events from "./events.js";
import * as jobs from "./jobs.js";
import * as usage from "./usage.js";

const POLL_MS = 2000;
const TYPING_MS = 250;
// It shows that a request is from this page, even behind a proxy that rewrites `Host`.
const POST = { method: "POST", headers: { "X-Requested-With": "tagbus" } };

let feed = null;
// Null until the gateway has said.
let isSignedIn = null;
let pollTimer;
let typingTimer;

function setState(text, className) {
  Object.assign(byId("state"), { textContent: text, className: `pill ${className}`, hidden: false });
}

function openFeed() {
  closeFeed();
  // A browser has only six connections to one host, so a tab in the background gives its up.
  if (!isSignedIn || document.hidden) return;
  const pattern = byId("pattern").value.trim();
  byId("no-events").textContent = pattern ? "No recent tag matches. A pattern covers the whole tag; * matches any text." : "No events yet.";
  feed = new EventSource(`ui/feed?${new URLSearchParams(pattern ? { tag: pattern } : {})}`);
  feed.onopen = events.restart;
  feed.onmessage = ({ data }) => {
    const update = JSON.parse(data);
    events.add(update);
    if (update.jobs) jobs.show(update.jobs);
  };
  // The next poll opens it again.
  feed.onerror = closeFeed;
}

function closeFeed() {
  feed?.close();
  feed = null;
}

function setSignedIn(signedIn) {
  if (isSignedIn === signedIn) return;
  isSignedIn = signedIn;
  byId("sign-in").hidden = signedIn;
  for (const part of [document.querySelector("main"), byId("sign-out"), byId("summary"), byId("state")]) part.hidden = !signedIn;
  if (signedIn) return;
  closeFeed();
  events.clear();
  jobs.show([]);
  fetch("healthz").then((reply) => reply.json()).then(({ master }) => (byId("by-password").hidden = master === "none"), () => {});
}

async function poll() {
  clearTimeout(pollTimer);
  try {
    const reply = await fetch("stats", { signal: AbortSignal.timeout(10_000) });
    if (reply.status === 401) return setSignedIn(false);
    const stats = await reply.json();
    if (!reply.ok) throw new RangeError(stats.return);
    setSignedIn(true);
    usage.show(stats);
    if (!stats.gateway.bus_up) setState("bus down", "bad");
    else if (stats.gateway.master_up === false) setState("master down", "bad");
    else setState("live", "good");
    if (!feed && stats.gateway.bus_up) openFeed();
  } catch (error) {
    setState(error instanceof RangeError ? error.message : "gateway unreachable", "bad");
  }
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, POLL_MS);
}

async function signIn(event) {
  event.preventDefault();
  const form = event.target;
  let problem = "";
  try {
    const reply = await fetch("login", { ...POST, body: new URLSearchParams(new FormData(form)) });
    if (!reply.ok) problem = (await reply.json()).return;
  } catch {
    problem = "the gateway cannot be reached";
  }
  byId("sign-in-problem").textContent = problem;
  if (problem) return;
  form.querySelector("[type=password]").value = "";
  poll();
}

byId("by-password").addEventListener("submit", signIn);
byId("by-token").addEventListener("submit", signIn);
byId("sign-out").addEventListener("click", () => fetch("logout", POST).finally(poll));
byId("pattern").addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => {
    events.setPaused(false);
    openFeed();
  }, TYPING_MS);
});
document.addEventListener("visibilitychange", openFeed);
poll();
