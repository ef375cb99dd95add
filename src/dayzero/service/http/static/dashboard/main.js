// Shows the view that the address names.
import { onNewKey } from "../api.js";
import { showExperiments } from "./experiments.js";
import { showLookup } from "./lookup.js";
import { showOverview } from "./overview.js";
import { showScenarios } from "./scenarios.js";

const VIEWS = { overview: showOverview, lookup: showLookup, scenarios: showScenarios, experiments: showExperiments };

function showView() {
  const name = Object.keys(VIEWS).find((key) => location.hash === `#${key}`) ?? "overview";
  for (const view of document.querySelectorAll("[data-view]")) view.hidden = view.dataset.view !== name;
  for (const tab of document.querySelectorAll("#tabs a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  VIEWS[name]();
}

onNewKey(showView);
addEventListener("hashchange", showView);
showView();
