// The editor of a scenario's rules.
import { callApi, runJob } from "../api.js";
import { createElement, getElement, onSubmit, setOptions } from "../dom.js";
import { createItemRow, loadColumns, loadPreview, suggestCondition } from "../items.js";

const DEFAULT_SCENARIO = "default";
const CONDITION_INPUT = { label: "Condition", list: "conditions" };
const toArray = (value = []) => [value].flat();
// For each kind of rule: the inputs of a row, and the conversions between its stored form and rows of cells.
const RULE_KINDS = {
  where: {
    inputs: [CONDITION_INPUT],
    toRows: (conditions) => toArray(conditions).map((condition) => [condition]),
    fromRows: (rows) => rows.flat(),
  },
  boost: {
    inputs: [CONDITION_INPUT, { label: "Factor", type: "number", min: 0, step: "any" }],
    toRows: (boosts) => toArray(boosts).map(({ where, factor }) => [toArray(where).join(" && "), factor]),
    fromRows: (rows) => rows.map(([where, factor]) => ({ where: where.split(" && "), factor })),
  },
  pin: {
    inputs: [{ label: "Item id" }, { label: "Rank", type: "number", min: 1 }],
    toRows: (pins) => toArray(pins).map(({ item_id, rank }) => [item_id, rank]),
    fromRows: (rows) => rows.map(([item_id, rank]) => ({ item_id, rank })),
  },
  max_per: {
    inputs: [{ label: "Column", list: "columns" }, { label: "At most", type: "number", min: 1 }],
    toRows: (caps = {}) => Object.entries(caps),
    fromRows: Object.fromEntries,
  },
};
const FORM_FIELDS = ["base", "k", "description", "rotate", ...Object.keys(RULE_KINDS)];
const fields = getElement("scenario-form").elements;
let entries = [];
let selected = { name: "for_you" };
let conditionHint = "";

const getPath = (name) => `scenarios/${encodeURIComponent(name)}`;
const loadEntries = async () => (await callApi("GET", "scenarios")).scenarios;

/** Return the names of the scenarios that a request can name. */
export async function loadScenarioNames() {
  return (await loadEntries()).map(({ name }) => name).filter((name) => name !== DEFAULT_SCENARIO);
}

export function showScenarios(name = selected.name) {
  runJob("scenarios", {
    load: () => Promise.all([loadEntries(), loadColumns()]),
    render: ([stored, columns]) => {
      entries = stored;
      if (!entries.some((entry) => entry.name === DEFAULT_SCENARIO)) entries.push({ name: DEFAULT_SCENARIO, definition: {} });
      entries.push({ name: "", definition: {} });
      conditionHint = suggestCondition(columns);
      getElement("conditions").replaceChildren(...columns.names.map((column) => new Option("", `${column}=`)));
      getElement("columns").replaceChildren(...columns.names.map((column) => new Option("", column)));
      getElement("scenario-names").replaceChildren(...entries.map(createEntryButton));
      selectEntry(entries.find((entry) => entry.name === name) ?? entries[0]);
    },
  });
}

function createEntryButton(entry) {
  const onclick = () => {
    getElement("save-status").replaceChildren();
    selectEntry(entry);
  };
  const text = entry.error ? `${entry.name} (broken)` : entry.name || "New scenario";
  return createElement("button", { value: entry.name, className: entry.error ? "error" : "", onclick }, text);
}

function selectEntry(entry) {
  const { name, definition } = (selected = entry);
  for (const button of getElement("scenario-names").children) button.ariaPressed = button.value === name;
  const bases = entries.filter(({ is_builtin }) => is_builtin).map((builtin) => builtin.name);
  setOptions(fields.base, bases, definition.base ?? (entry.is_builtin ? name : "for_you"));
  const values = { scenario: name, k: definition.k, description: definition.description, after: definition.rotate && (definition.rotate.after ?? 3), days: definition.rotate?.days };
  for (const [field, value] of Object.entries(values)) fields[field].value = value ?? "";
  fields.scenario.readOnly = Boolean(name);
  for (const [kind, { toRows }] of Object.entries(RULE_KINDS)) {
    fields[kind].querySelector("div").replaceChildren(...toRows(definition[kind]).map((cells) => createRuleRow(kind, cells)));
  }
  const otherNames = Object.keys(definition).filter((field) => !FORM_FIELDS.includes(field));
  getElement("scenario-note").textContent = [
    name === DEFAULT_SCENARIO && "These rules apply to every list.",
    otherNames.length && `It also sets ${otherNames.join(", ")}, which saving keeps.`,
    entry.error,
  ].filter(Boolean).join(" ");
  getElement("delete-scenario").hidden = !entry.is_stored;
  showSavedPreview(name);
}

function showSavedPreview(name) {
  const list = getElement("saved-preview");
  runJob("saved-preview", {
    load: async () => {
      if (!name) return [];
      // A product page or a cart has no list without an item.
      const needsItem = ["similar", "cart"].includes(fields.base.value) || /[=<>]\s*item\./.test(JSON.stringify(selected.definition));
      const { items: examples } = needsItem ? await callApi("GET", "items?limit=1") : { items: [] };
      return [await loadPreview("recommend", { scenario: name, items: examples.map(({ item_id }) => item_id) }), examples[0]];
    },
    render: ([items, example]) => {
      list.replaceChildren(...(items ?? []).map((item) => createItemRow(item)));
      if (!items?.length) return items ? "The list is empty." : "Save the scenario to see its list.";
      return example && `With ${example.title} in view.`;
    },
    clear: () => list.replaceChildren(),
  });
}

function createRuleRow(kind, cells = []) {
  const inputs = RULE_KINDS[kind].inputs.map(({ label, list, ...properties }, index) => {
    const placeholder = list === "conditions" ? conditionHint : label;
    const input = createElement("input", { ...properties, ariaLabel: label, placeholder, required: true, value: cells[index] ?? "" });
    if (list) input.setAttribute("list", list);
    return input;
  });
  const removeRow = () => {
    row.remove();
    fields[kind].lastElementChild.focus();
  };
  const row = createElement("div", { className: "row" }, inputs, createElement("button", { type: "button", ariaLabel: "Remove", onclick: removeRow }, "×"));
  return row;
}

function readDefinition() {
  const readValue = (input) => (!input.value ? undefined : input.type === "number" ? input.valueAsNumber : input.value.trim());
  const definition = { ...selected.definition, base: fields.base.value, k: readValue(fields.k), description: readValue(fields.description) };
  definition.rotate = fields.after.value ? { after: readValue(fields.after), days: readValue(fields.days) } : undefined;
  for (const [kind, { fromRows }] of Object.entries(RULE_KINDS)) {
    const rows = [...fields[kind].querySelectorAll(".row")].map((row) => [...row.querySelectorAll("input")].map(readValue));
    definition[kind] = rows.length ? fromRows(rows) : undefined;
  }
  return definition;
}

function writeScenario(method, name, definition, message) {
  const render = () => {
    showScenarios(name);
    return message;
  };
  runJob("save", { load: () => callApi(method, getPath(name), definition), render, busyText: "Saving…" });
}

for (const kind of Object.keys(RULE_KINDS)) {
  fields[kind].lastElementChild.onclick = () => fields[kind].querySelector("div").appendChild(createRuleRow(kind)).firstChild.focus();
}
onSubmit("scenario-form", () => {
  const name = fields.scenario.value.trim();
  const isTaken = name !== selected.name && entries.some((entry) => entry.name === name && entry.is_stored);
  if (!isTaken || confirm(`Replace the scenario ${name}?`)) writeScenario("PUT", name, readDefinition(), `${name} is saved, and in use.`);
});
getElement("delete-scenario").onclick = () => {
  const { name } = selected;
  if (confirm(`Delete the rules of ${name}?`)) writeScenario("DELETE", name, undefined, `The rules of ${name} are deleted.`);
};
