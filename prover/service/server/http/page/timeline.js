// Draws a Chrome trace of the last seconds, with a lane for each stream.

import { byId, element } from "./view.js";

const COLOURS = {
  synthesis: "#c9508f", read: "#d9a521", upload: "#e2703a", kernel: "#3b7dd8", download: "#9063cd", host: "#2e9e62",
};

export function drawLegend() {
  for (const [kind, colour] of Object.entries(COLOURS)) {
    const swatch = element("i");
    swatch.style.background = colour;
    byId("legend").append(element("span", [swatch, kind]));
  }
}

export function drawTimeline({ traceEvents, otherData: { end: seconds } }) {
  const spans = traceEvents.filter((event) => event.ph === "X" && event.cat in COLOURS);
  const used = new Set(spans.map((span) => span.args.lane));
  const named = traceEvents.filter((event) => event.name === "thread_name").map((event) => event.args.name);
  const lanes = [...new Set(named)].filter((lane) => used.has(lane));
  const canvas = byId("timeline"), pen = canvas.getContext("2d"), scale = devicePixelRatio;
  const width = canvas.clientWidth, step = 18, bottom = step * Math.max(lanes.length, 1);
  Object.assign(canvas, { width: width * scale, height: (bottom + step + 4) * scale });
  canvas.setAttribute("aria-label", `${spans.length} spans in ${lanes.length} lanes`);
  pen.scale(scale, scale);
  pen.font = "12px system-ui, sans-serif";
  pen.fillStyle = "#777f88";
  const left = Math.min(width * 0.4, 12 + Math.max(90, ...lanes.map((lane) => pen.measureText(lane).width)));
  const x = (time) => left + ((width - left - 1) * time) / seconds;
  (lanes.length ? lanes : ["no recent work"]).forEach((lane, row) => pen.fillText(lane, 0, step * row + 13, left - 6));
  pen.textAlign = "right";
  for (let tick = 1; tick <= 5; tick++) {
    pen.fillRect(x((seconds * tick) / 5), 0, 0.5, bottom);
    pen.fillText(tick < 5 ? `\u2212${+(seconds * (1 - tick / 5)).toFixed(1)} s` : "now", x((seconds * tick) / 5), bottom + 14);
  }
  for (const { cat, args } of spans) {
    pen.fillStyle = COLOURS[cat];
    pen.fillRect(x(args.start), step * lanes.indexOf(args.lane) + 2, Math.max(1, x(args.end) - x(args.start)), step - 4);
  }
}
