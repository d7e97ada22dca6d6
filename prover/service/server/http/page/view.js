// Building elements, and updating the page without disturbing what the reader has selected.

export const byId = (id) => document.getElementById(id);

// Strings go in as text nodes only, so a name from a client is never parsed as markup.
export function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

export const word = (text) => element("span", text, { className: text });

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toPrecision(3)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  if (seconds === null) return "";
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))}\u00a0ms`;
  if (seconds < 120) return `${seconds.toFixed(1)}\u00a0s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}\u00a0min` : `${(seconds / 3600).toFixed(1)}\u00a0h`;
}

// In the reader's time zone, and with its day unless that is today.
export function moment(unixTime) {
  if (unixTime === null) return "";
  const date = new Date(1000 * unixTime), [day, time] = date.toLocaleString("sv").split(" "); // which is ISO 8601
  const isToday = date.toDateString() === new Date().toDateString();
  return element("time", isToday ? time : [element("span", day), " ", time], { dateTime: date.toISOString() });
}

// Gives `parent` these children, but keeps each node that is unchanged, and so any selection in it.
// An element with a data-key is matched by that key, and any other node by its position.
export function update(parent, children) {
  const old = [...parent.childNodes], fresh = [...element("div", children).childNodes];
  const keyed = new Map(old.filter((node) => node.dataset?.key).map((node) => [node.dataset.key, node]));
  const nodes = fresh.map((node, at) => {
    const match = node.dataset?.key ? keyed.get(node.dataset.key) : old[at];
    if (!match?.cloneNode().isEqualNode(node.cloneNode())) return node;
    if (match.nodeType === Node.ELEMENT_NODE) update(match, [...node.childNodes]);
    return match;
  });
  old.filter((node) => !nodes.includes(node)).forEach((node) => node.remove());
  nodes.forEach((node, at) => node === parent.childNodes[at] || parent.insertBefore(node, parent.childNodes[at]));
}

// Each row is { key, cells, remark }. A remark, such as an error, gets a line of its own under the cells.
export function fill(id, headings, rows, whenEmpty) {
  const line = (text, className) => element("tr", element("td", text, { className, colSpan: headings.length }));
  const bodies = rows.map(({ key, cells, remark }) => {
    const body = element("tbody", element("tr", cells.map((cell) => element("td", cell ?? ""))));
    [...body.rows[0].cells].forEach((cell, at) => (cell.dataset.heading = headings[at]));
    body.dataset.key = key;
    if (remark) body.append(line(remark, "remark"));
    return body;
  });
  const head = element("thead", element("tr", headings.map((heading) => element("th", heading))));
  update(byId(id), [head, ...(rows.length ? bodies : [element("tbody", line(whenEmpty, "empty"))])]);
}
