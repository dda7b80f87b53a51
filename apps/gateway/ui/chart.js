// Small plots of amounts over time, each from zero.

import { element } from "./dom.js";
import { span } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";

function shape(kind, attributes) {
  const made = document.createElementNS(SVG, kind);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// Each line is a list of [seconds ago, amount], oldest first.
export function chart({ title, figures, tone = "quiet", lines, limit, show }) {
  const points = lines.flat();
  const oldest = points.reduce((oldest, [ago]) => Math.max(oldest, ago), 1);
  const top = points.reduce((top, [, amount]) => Math.max(top, amount), limit ?? 1);
  const place = ([ago, amount]) => `${(100 - (ago / oldest) * 100).toFixed(1)},${(98 - (amount / top) * 94).toFixed(1)}`;
  const polyline = (line, className) => shape("polyline", { points: line.map(place).join(" "), class: className });
  const svg = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${figures}` });
  svg.append(...lines.map((line) => polyline(line, "")), ...(limit ? [polyline([[oldest, limit], [0, limit]], "limit")] : []));
  const axes = element("div", "axes quiet", element("span", "", `${span(oldest)} ago`), element("span", "", `0 to ${show(top)}`), element("span", "", "now"));
  return element("div", "", element("strong", "", title), element("div", tone, figures), svg, axes);
}
