// Health, what the lists earn, the experiments' verdicts and the refits.
import { callApi, runJob } from "../api.js";
import { createElement, createNote, createTable, formatCount, formatMoney, formatTime, getElement } from "../dom.js";
import { createChart, getColour } from "./chart.js";
import { createVerdictCard, loadResults } from "./experiments.js";

const METRICS = [
  { key: "impressions", label: "Impressions", format: formatCount },
  { key: "clicks", label: "Clicks", format: formatCount },
  { key: "purchases", label: "Purchases", format: formatCount },
  { key: "revenue", label: "Revenue", format: formatMoney },
];
const DAY_MILLISECONDS = 86_400_000;
const VERDICT_COUNT = 5;

const formatMetrics = (totals) => METRICS.map(({ key, format }) => format(totals[key]));

export function showOverview() {
  showPanel("health", () => callApi("GET", "reports/health"), describeHealth);
  showTotals();
  showPanel("verdicts", () => loadResults(VERDICT_COUNT), (results) =>
    results.length ? results.map((result) => createVerdictCard(result)) : [createNote("No experiment has been started.")],
  );
  showPanel("refits", () => callApi("GET", "reports/refits?limit=10"), describeRefits);
}

function showPanel(id, load, describe) {
  const panel = getElement(id);
  runJob(id, { load, render: (result) => panel.replaceChildren(...describe(result)), clear: () => panel.replaceChildren() });
}

function describeHealth(health) {
  const isHealthy = health.status === "ok";
  const facts = [
    `${formatCount(health.items)} items`,
    `${health.scorer}, ${health.model}`,
    `${formatCount(health.events_at_fit)} events learned, ${formatCount(health.events_since_fit)} waiting`,
    health.events_quarantined && `${formatCount(health.events_quarantined)} quarantined`,
    health.is_refitting && "refitting now",
    `version ${health.version}`,
  ];
  const label = createElement("strong", { className: isHealthy ? "good" : "error" }, isHealthy ? "Healthy" : "Needs attention");
  return [
    createElement("p", {}, label, ` · ${facts.filter(Boolean).join(" · ")}`),
    ...health.problems.map((problem) => createElement("p", { className: "error" }, problem)),
  ];
}

function describeRefits({ refits }) {
  if (!refits.length) return [createNote("The model has not been refitted yet.")];
  const rows = refits.map(({ finished_at, seconds, outcome, detail }) => [
    formatTime(finished_at),
    outcome === "failed" ? createElement("span", { className: "error" }, "Failed") : "New model",
    seconds.toFixed(0),
    detail,
  ]);
  return [createTable(["Finished", "Outcome", "Seconds", "Detail"], rows)];
}

function showTotals() {
  const length = Number(getElement("period").value);
  const days = Array.from({ length }, (_, index) => new Date(Date.now() - (length - 1 - index) * DAY_MILLISECONDS).toISOString().slice(0, 10));
  runJob("totals", {
    load: () => callApi("GET", `reports/totals?since=${days[0]}&until=${days.at(-1)}`),
    render: (report) => {
      const scenarios = Object.keys(report.scenarios).sort((a, b) => report.scenarios[b].impressions - report.scenarios[a].impressions);
      getElement("charts").replaceChildren(...METRICS.map((metric) => createChart(metric, report, days, scenarios)));
      getElement("totals").replaceChildren(...(scenarios.length ? createTotalTables(report, scenarios) : []));
      return scenarios.length ? "" : "No list was served in this period.";
    },
    clear: () => ["charts", "totals"].forEach((id) => getElement(id).replaceChildren()),
  });
}

function createTotalTables(report, scenarios) {
  const labels = METRICS.map(({ label }) => label);
  const scenarioRows = scenarios.map((name, index) => {
    const swatch = createElement("span", { className: "swatch" });
    swatch.style.background = getColour(index);
    const { impressions, revenue } = report.scenarios[name];
    return [[swatch, name], ...formatMetrics(report.scenarios[name]), impressions ? formatMoney((100 * revenue) / impressions) : ""];
  });
  const dayRows = report.days.toReversed().map((row) => [`${row.day} ${row.scenario}`, ...formatMetrics(row)]);
  return [
    createTable(["Scenario", ...labels, "Revenue per 100 lists"], scenarioRows, "numbers"),
    createNote("An impression is one list. Clicks, purchases and revenue are those that followed a list, less refunds. Days are in UTC."),
    createElement("details", {}, createElement("summary", {}, "Each day's figures"), createTable(["Day and scenario", ...labels], dayRows, "numbers")),
  ];
}

getElement("period").onchange = showTotals;
