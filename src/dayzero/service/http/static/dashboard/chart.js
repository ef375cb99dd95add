// A bar for each day, stacked by scenario.
import { createElement } from "../dom.js";

// The palette of Okabe and Ito, which colour-blind readers can tell apart.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"];

export const getColour = (index) => COLOURS[index] ?? `hsl(${(index * 137) % 360} 30% 55%)`;
export const formatDay = (day) => new Date(day).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

function createShape(tag, attributes, ...children) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.append(...children);
  return shape;
}

/** Return the chart of `metric` in the `report` of totals, over `days`, with `scenarios` in the order of their colours. */
export function createChart({ key, label, format }, report, days, scenarios) {
  // Refunds can make a day negative, so each day has a stack on either side of zero.
  const stacks = new Map(days.map((day, index) => [day, { index, above: 0, below: 0 }]));
  const rows = report.days.filter((row) => row[key] && stacks.has(row.day));
  const bars = rows.toSorted((a, b) => scenarios.indexOf(a.scenario) - scenarios.indexOf(b.scenario)).map((row) => {
    const stack = stacks.get(row.day);
    const height = Math.abs(row[key]);
    const y = row[key] > 0 ? -(stack.above += height) : (stack.below += height) - height;
    const title = createShape("title", {}, `${formatDay(row.day)}, ${row.scenario}: ${format(row[key])}`);
    const fill = getColour(scenarios.indexOf(row.scenario));
    return createShape("rect", { x: stack.index + 0.1, y, width: 0.8, height, fill }, title);
  });
  const [above, below] = ["above", "below"].map((side) => Math.max(...[...stacks.values()].map((stack) => stack[side])));
  const viewBox = `0 ${-above} ${days.length} ${above + below || 1}`;
  return createElement(
    "figure",
    { className: "card", id: `chart-${key}` },
    createElement("figcaption", {}, label, createElement("strong", {}, format(report.totals[key]))),
    createElement("small", {}, `Up to ${format(above)} a day`),
    createShape("svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": `${label} by day` }, ...bars),
    createElement("small", { className: "dates" }, [days[0], days.at(-1)].map((day) => createElement("span", {}, formatDay(day)))),
  );
}
