// Polls the daemon, and shows its answers.

import { drawLegend, drawTimeline } from "./timeline.js";
import { byId, duration, element, fill, moment, size, update, word } from "./view.js";

const POLL_MS = 1000, ANSWER_MS = 5000;
const PAGE_LENGTH = 25, LISTED_SECTORS = 4;
const FILTERS = ["state", "key", "search"];
const KINDS = { porep: "PoRep", window: "WindowPoSt", winning: "WinningPoSt", snap: "SnapDeals" };

// The address holds the filters, and the `before` of each page of jobs after the first, so that a reload keeps them.
const chosen = () => new URLSearchParams(location.search);
const cursors = () => chosen().getAll("before");
let nextCursor = null, lastAnswer = null, latestRefresh = 0;

class Locked extends Error {}

async function get(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(ANSWER_MS),
  });
  if (response.status === 401) throw new Locked();
  const answer = await response.json().catch(() => null); // a proxy in between may answer in HTML
  if (response.ok && answer) return answer;
  throw new Error(`The answer was ${response.status}: ${answer?.detail ?? "not one of the daemon's"}`);
}

const count = (number) => number.toLocaleString("en");
const gauge = (value, max) => (max ? [`${size(value)} of ${size(max)}`, element("meter", [], { max, value })] : "");
const idOf = (job) => element("code", job.id);

// The Python client makes up a random idempotency key where its caller gives none.
const nameOf = (job) => (job.request_id ?? job.idempotency_key)?.replace(/^unnamed-[0-9a-f]{32}$/, "");

function workOf({ key, kind, miner, sectors }) {
  if (!(kind in KINDS)) return key;
  const more = sectors.length > LISTED_SECTORS ? ` and ${count(sectors.length - LISTED_SECTORS)} more` : "";
  const listed = sectors.length && `sector${sectors.length > 1 ? "s" : ""} ${sectors.slice(0, LISTED_SECTORS).join(", ")}`;
  const lines = [`${KINDS[kind]} ${key.split("-")[1]}${miner === null ? "" : `, f0${miner}`}`, listed && listed + more];
  return lines.filter(Boolean).map((line) => element("div", line));
}

// A job's name goes under its id.
const titleOf = (job) => [idOf(job), element("div", nameOf(job) ?? "")];

function showTiles({ queue, pace }) {
  const uploading = queue.uploading ? `, and ${count(queue.uploading)} uploading` : "";
  const tiles = [
    ...Object.entries(queue.counts).map(([state, jobs]) => [count(jobs), `${jobs === 1 ? "job" : "jobs"} ${state}`]),
    [count(queue.partitions), `of ${count(queue.limit)} partitions${uploading}`],
    [count(pace.proofs_last_minute), "proofs in the last minute"],
    [duration(pace.queued_seconds) || "\u2013", "waiting time"],
    [duration(pace.running_seconds) || "\u2013", "running time"],
  ];
  update(byId("tiles"), tiles.map(([value, name]) => element("div", [element("b", value), name])));
}

function showDevices({ devices }) {
  const rows = devices.map(({ memory, bytes_per_second: { upload }, ...device }) => ({
    key: device.worker,
    cells: [
      device.worker, device.device, word(device.state), `${Math.round(100 * device.busy)}%`,
      upload ? `${size(upload)}/s` : "", gauge(memory.device_used, memory.device_limit),
      gauge(memory.host_used, memory.host_limit), device.restarts,
    ],
  }));
  const headings = ["worker", "device", "state", "busy", "upload", "device memory", "host memory", "restarts"];
  fill("devices", headings, rows, "no worker answers");
}

function showKeys({ keys, devices }) {
  const held = devices.flatMap((device) => device.keys);
  const total = (key, field) => held.reduce((sum, state) => sum + (state.name === key.name ? state[field] : 0), 0);
  const sizes = (key) => ["device_bytes", "streamed_bytes", "parked_bytes"].map((field) => total(key, field));
  const rows = keys.map((key) => ({
    key: key.name,
    cells: [key.name, word(key.place), ...sizes(key).map((bytes) => (bytes ? size(bytes) : "")), key.jobs],
    remark: key.obstacle ? `Its jobs wait, because ${key.obstacle}` : key.flaw,
  }));
  fill("keys", ["name", "place", "on the device", "streamed", "pinned copy", "jobs"], rows, "the folder holds no key");

  const menu = byId("key"), names = new Set([...keys.map((key) => key.name), chosen().get("key")].filter(Boolean));
  const option = (value, text) => element("option", text, { value });
  const options = [...names].map((name) => option(name, name));
  options.forEach((made) => (made.dataset.key = made.value));
  update(menu, [option("", "any key"), ...options]);
  menu.value = chosen().get("key") ?? "";
}

function showFailures({ queue, time }) {
  const jobs = queue.failures;
  const rows = jobs.map((job) => ({
    key: job.id,
    cells: [titleOf(job), workOf(job), job.cause, `${duration(time - job.timings.finished)} ago`],
    remark: job.error,
  }));
  fill("failed", ["job", "work", "cause", "failed"], rows, "");
  byId("failures").hidden = !jobs.length;
  byId("all-failed").parentElement.hidden = queue.counts.failed <= jobs.length;
  update(byId("failed-count"), `The latest ${jobs.length} of ${count(queue.counts.failed)}.`);
}

function showJobs({ jobs, next }) {
  const rows = jobs.map(({ timings: { accepted, finished, queued_seconds, running_seconds }, ...job }) => ({
    key: job.id,
    cells: [
      titleOf(job), workOf(job), word(job.priority), word(job.state),
      [`${job.proved}/${job.partitions}`, finished ? "" : element("progress", [], { max: job.partitions, value: job.proved })],
      duration(queued_seconds), duration(running_seconds), moment(accepted), moment(finished),
    ],
    remark: job.error,
  }));
  const earlierPages = cursors().length;
  const headings = ["job", "work", "priority", "state", "proved", "waited", "ran", "came", "ended"];
  fill("jobs", headings, rows, location.search ? "no such job" : "no job yet");
  nextCursor = next;
  byId("newer").disabled = !earlierPages;
  byId("older").disabled = next === null;
  byId("older").parentElement.hidden = next === null && !earlierPages;
  update(byId("jobs-count"), `Page ${earlierPages + 1}, newest first.${next === null ? "" : " There are more."}`);
}

function showHealth(health, note) {
  update(byId("health"), word(health));
  update(byId("age"), note);
  byId("login").hidden = health !== "locked";
  const main = document.querySelector("main");
  main.hidden = health === "locked" || !lastAnswer;
  main.classList.toggle("stale", health === "unreachable");
}

function showError(error) {
  if (error instanceof Locked) {
    update(byId("refusal"), sessionStorage.getItem("token") ? "That token is wrong." : "");
    return showHealth("locked", "");
  }
  const reason = { TimeoutError: `No answer in ${ANSWER_MS / 1000} s`, TypeError: "No connection" }[error.name];
  const since = lastAnswer ? ` The figures below are from ${lastAnswer.toLocaleTimeString()}.` : "";
  showHealth("unreachable", `${reason ?? error.message}.${since}`);
}

async function refresh() {
  const own = ++latestRefresh;
  const filters = Object.fromEntries(chosen()); // of several cursors, the last
  try {
    const [status, jobs] = await Promise.all([get("v1/status"), get("v1/jobs", { ...filters, limit: PAGE_LENGTH })]);
    if (own !== latestRefresh) return; // the reader has chosen another page since
    lastAnswer = new Date();
    const health = status.draining ? "draining" : status.problems.length ? "impaired" : "serving";
    showHealth(health, `up for ${duration(status.time - status.started)}`);
    for (const list of ["problems", "warnings"]) update(byId(list), status[list].map((text) => element("li", text)));
    [showTiles, showFailures, showDevices, showKeys].forEach((show) => show(status));
    showJobs(jobs);
    drawTimeline(await get("v1/timeline", { seconds: byId("seconds").value }));
  } catch (error) {
    if (own === latestRefresh) showError(error);
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, POLL_MS);
}

function turnTo(pages) {
  const filters = FILTERS.map((name) => [name, byId(name).value.trim()]).filter(([, value]) => value);
  const query = new URLSearchParams([...filters, ...pages.map((cursor) => ["before", cursor])]);
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refresh();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  // A header holds only ASCII, as every token does, so anything else is simply a wrong one.
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^ -~]/g, "?"));
  refresh();
};
byId("all-failed").onclick = () => {
  FILTERS.forEach((name) => (byId(name).value = name === "state" ? "failed" : ""));
  byId("jobs-heading").scrollIntoView();
  turnTo([]);
};
for (const name of FILTERS) Object.assign(byId(name), { value: chosen().get(name) ?? "", oninput: () => turnTo([]) });
byId("older").onclick = () => turnTo([...new Set([...cursors(), String(nextCursor)])]);
byId("newer").onclick = () => turnTo(cursors().slice(0, -1));
byId("seconds").onchange = refresh;
drawLegend();
keepRefreshing();
