// Starting, reading and stopping experiments.
import { callApi, runJob } from "../api.js";
import { createElement, createNote, createTable, formatCount, formatMoney, formatTime, getElement, onSubmit, setOptions } from "../dom.js";
import { loadScenarioNames } from "./scenarios.js";

const MAX_RUN_COUNT = 50;
const fields = getElement("experiment-form").elements;

const getPath = (name) => `experiments/${encodeURIComponent(name)}`;

/** Return the results of the running experiments, followed by the latest stopped ones up to `count` in all. */
export async function loadResults(count) {
  const { experiments } = await callApi("GET", "experiments");
  const { running = [], stopped = [] } = Object.groupBy(experiments, ({ status }) => status);
  const runs = [...running, ...stopped].slice(0, Math.max(count, running.length));
  return Promise.all(runs.map(({ name, run }) => callApi("GET", `${getPath(name)}?run=${run}`)));
}

/** Return a card with the verdict of `result`, followed by `details`. */
export function createVerdictCard(result, ...details) {
  const period = result.stopped_at ? `stopped ${formatTime(result.stopped_at)}` : `running since ${formatTime(result.started_at)}`;
  const variants = Object.entries(result.scenarios).map(([variant, scenario]) => `${variant}: ${scenario}`);
  const className = result.sample_ratio_mismatch ? "error" : result.winner ? "good" : "";
  return createElement(
    "article",
    { className: "card" },
    createElement("h3", {}, result.run > 1 ? `${result.name}, run ${result.run}` : result.name),
    createElement("small", {}, [`${result.mode === "ab" ? "A/B test" : "Interleaving"} on ${result.scenario}`, ...variants, period].join(" · ")),
    createElement("p", { className: `verdict ${className}` }, result.verdict),
    ...details,
  );
}

function createResultCard(result) {
  const rows = Object.entries(result.variants).map(([name, { users, requests, clicks, purchases, revenue }]) => [
    name,
    formatCount(users),
    formatMoney(revenue),
    users ? formatMoney(revenue / users) : "",
    ...[purchases, clicks, requests].map(formatCount),
  ]);
  const table = createTable(["Variant", "Users", "Revenue", "Per user", "Purchases", "Clicks", "Lists"], rows, "numbers");
  const stop = () =>
    confirm(`Stop ${result.name}? Its results are kept.`) &&
    runJob("results", { load: () => callApi("DELETE", getPath(result.name)), render: showExperiments });
  const button = createElement("button", { onclick: stop, ariaLabel: `Stop ${result.name}` }, "Stop");
  return createVerdictCard(result, table, !result.stopped_at && createElement("p", {}, button));
}

export function showExperiments() {
  runJob("results", {
    load: () => Promise.all([loadScenarioNames(), loadResults(MAX_RUN_COUNT)]),
    render: ([names, results]) => {
      for (const [name, initial] of Object.entries({ scenario: "for_you", control: "trending", treatment: "for_you" })) {
        setOptions(fields[name], names, fields[name].value || initial);
      }
      getElement("results").replaceChildren(...(results.length ? results.map(createResultCard) : [createNote("No experiment has been started.")]));
    },
    clear: () => getElement("results").replaceChildren(),
  });
}

fields.mode.onchange = () => (fields.share.disabled = fields.mode.value !== "ab");
onSubmit("experiment-form", ({ experiment, scenario, control, treatment, mode, share }) => {
  const name = experiment.value.trim();
  const body = { scenario: scenario.value, variants: { control: control.value, treatment: treatment.value }, mode: mode.value };
  if (mode.value === "ab") body.weights = [100 - share.valueAsNumber, share.valueAsNumber];
  runJob("start", {
    load: () => callApi("PUT", getPath(name), body),
    render: () => {
      experiment.value = "";
      showExperiments();
      return `${name} is running.`;
    },
    busyText: "Starting…",
  });
});
