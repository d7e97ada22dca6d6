// Polls the daemon, and shows its answers.

import { drawLegend, drawTimeline } from "./timeline.js";
import { byId, duration, element, fill, size, update, word } from "./view.js";

const POLL_MS = 1000, ANSWER_MS = 5000;
const LISTED_FAILURES = 5, PAGE_LENGTH = 25;

let cursors = []; // the `before` of each page of jobs after the first, up to the one that is shown
let nextCursor = null, lastAnswer = null, latestRefresh = 0;

class Locked extends Error {}

async function get(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(ANSWER_MS),
  });
  if (response.status === 401) throw new Locked();
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

const count = (number) => number.toLocaleString("en");
const gauge = (value, max) => (max ? [`${size(value)} of ${size(max)}`, element("meter", [], { max, value })] : "");
const idOf = (job) => element("code", job.id);

// The Python client makes up a random idempotency key where its caller gives none.
const nameOf = (job) => (job.request_id ?? job.idempotency_key)?.replace(/^[0-9a-f]{32}$/, "");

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

  const menu = byId("key"), names = new Set([...keys.map((key) => key.name), menu.value].filter(Boolean));
  const option = (value, text) => element("option", text, { value });
  const options = [...names].map((name) => option(name, name));
  options.forEach((made) => (made.dataset.key = made.value));
  update(menu, [option("", "any key"), ...options]);
}

function showFailures({ jobs }, { queue, time }) {
  const rows = jobs.map((job) => ({
    key: job.id,
    cells: [idOf(job), nameOf(job), job.key, job.cause, `${duration(time - job.timings.finished)} ago`],
    remark: job.error,
  }));
  fill("failed", ["job", "name", "key", "cause", "failed"], rows, "");
  byId("failures").hidden = !jobs.length;
  byId("all-failed").parentElement.hidden = queue.counts.failed <= jobs.length;
  update(byId("failed-count"), `The latest ${jobs.length} of ${count(queue.counts.failed)}.`);
}

function showJobs({ jobs, next }, { time }) {
  const rows = jobs.map(({ timings: { accepted, started, finished }, ...job }) => ({
    key: job.id,
    cells: [
      idOf(job), nameOf(job), job.key, word(job.priority), word(job.state),
      [`${job.proved}/${job.partitions}`, finished ? "" : element("progress", [], { max: job.partitions, value: job.proved })],
      duration((started ?? finished ?? time) - accepted), started && duration((finished ?? time) - started),
    ],
    remark: job.error,
  }));
  const isFiltered = byId("state").value || byId("key").value || cursors.length;
  const headings = ["job", "name", "key", "priority", "state", "proved", "waited", "ran"];
  fill("jobs", headings, rows, isFiltered ? "no such job" : "no job yet");
  nextCursor = next;
  byId("newer").disabled = !cursors.length;
  byId("older").disabled = next === null;
  byId("older").parentElement.hidden = next === null && !cursors.length;
  update(byId("jobs-count"), `Page ${cursors.length + 1}, newest first.${next === null ? "" : " There are more."}`);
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
  const filters = { state: byId("state").value, key: byId("key").value, before: cursors.at(-1) };
  try {
    const [status, failed, jobs] = await Promise.all([
      get("v1/status"),
      get("v1/jobs", { state: "failed", limit: LISTED_FAILURES }),
      get("v1/jobs", { ...filters, limit: PAGE_LENGTH }),
    ]);
    if (own !== latestRefresh) return; // the reader has chosen another page since
    lastAnswer = new Date();
    const isImpaired = status.problems.length || status.keys.some((key) => key.obstacle);
    const health = status.draining ? "draining" : isImpaired ? "impaired" : "serving";
    showHealth(health, `up for ${duration(status.time - status.started)}`);
    update(byId("problems"), status.problems.map((problem) => element("li", problem)));
    [showTiles, showDevices, showKeys].forEach((show) => show(status));
    showFailures(failed, status);
    showJobs(jobs, status);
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
  cursors = pages;
  refresh();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  // A header holds only ASCII, as every token does, so anything else is simply a wrong one.
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^ -~]/g, "?"));
  refresh();
};
byId("all-failed").onclick = () => {
  [byId("state").value, byId("key").value] = ["failed", ""];
  byId("jobs-heading").scrollIntoView();
  turnTo([]);
};
byId("state").onchange = byId("key").onchange = () => turnTo([]);
byId("older").onclick = () => turnTo([...new Set([...cursors, nextCursor])]);
byId("newer").onclick = () => turnTo(cursors.slice(0, -1));
byId("seconds").onchange = refresh;
drawLegend();
keepRefreshing();
