// A customer or an item, and their list under any scenario.
import { callApi, runJob } from "../api.js";
import { createElement, createNote, createTable, formatCount, formatMoney, formatTime, getElement, onSubmit, setOptions } from "../dom.js";
import { createItemRow, describeItem, loadColumns, loadPreview } from "../items.js";
import { loadScenarioNames } from "./scenarios.js";

const MAX_EVENT_COUNT = 15;
const MAX_MATCH_COUNT = 20;
const scenarioSelect = getElement("preview-scenario");
let customerId = "";
let item = null; // the described item in view

const loadItem = (id) => callApi("GET", `items/${encodeURIComponent(id)}`);

export function showLookup() {
  showPreview(async () => setOptions(scenarioSelect, await loadScenarioNames()));
}

/** Show the list of the customer and the item, once `prepare` has finished. */
function showPreview(prepare = () => {}) {
  const list = getElement("preview");
  getElement("preview-heading").textContent = `For ${customerId || "a new visitor"}${item ? `, viewing ${item.title}` : ""}`;
  runJob("preview", {
    load: async () => {
      await prepare();
      const body = { scenario: scenarioSelect.value || null, user_id: customerId || null, items: item ? [item.id] : [], explain: true };
      return loadPreview("recommend", body);
    },
    render: (items) => {
      list.replaceChildren(...items.map((listed) => createItemRow(listed, createViewButton(listed))));
      return items.length ? "" : "The list is empty.";
    },
    clear: () => list.replaceChildren(),
  });
}

function showSubject(load, describe) {
  const panel = getElement("subject");
  runJob("subject", { load, render: (result) => panel.replaceChildren(...describe(result)), clear: () => panel.replaceChildren() });
}

function setItem(described) {
  item = described;
  const unsuitable = item ? "for_you" : "similar";
  if (scenarioSelect.value === unsuitable && !(item && customerId)) scenarioSelect.value = item ? "similar" : "for_you";
  showPreview();
}

function createViewButton(described) {
  const onclick = ({ detail }) => detail < 2 && showItem(described);
  return createElement("button", { onclick, ariaLabel: `View ${described.title}` }, "View");
}

function showItem(described) {
  getElement("item-query").value = described.id;
  setItem(described);
  showSubject(() => loadItem(described.id), (cells) => {
    const rows = Object.entries(cells).map(([name, value]) => [name, typeof value === "object" ? JSON.stringify(value) : String(value)]);
    return [createElement("ul", { className: "items" }, createItemRow(described)), createTable(["Column", "Value"], rows, "cells")];
  });
}

function findItems(text) {
  const query = new URLSearchParams({ q: text, limit: MAX_MATCH_COUNT });
  showSubject(() => Promise.all([callApi("GET", `items?${query}`), loadColumns()]), ([{ items, total }, columns]) => {
    const rows = items.map((cells) => describeItem(cells, columns)).map((match) => createItemRow(match, createViewButton(match)));
    const note = total ? `${formatCount(total)} found${total > rows.length ? `, of which these are the first ${rows.length}` : ""}.` : "No item has these words in its id or title.";
    return [createNote(note), createElement("ul", { className: "items", id: "matches" }, rows)];
  });
}

async function loadCustomer(id) {
  const path = `users/${encodeURIComponent(id)}`;
  // Events come oldest first, so their number gives the offset of the latest.
  const customer = await callApi("GET", `${path}?limit=1`);
  const { events } = await callApi("GET", `${path}?limit=${MAX_EVENT_COUNT}&offset=${Math.max(0, customer.event_count - MAX_EVENT_COUNT)}`);
  const titles = await Promise.all(events.map(({ item_id }) => loadItem(item_id).then(({ title }) => title, () => item_id)));
  return { ...customer, events: events.map((event, index) => ({ ...event, title: titles[index] })).reverse() };
}

function describeCustomer({ user_id, events, event_count, impression_count, experiments, merged_into }) {
  const facts = [
    merged_into && `merged into ${merged_into}`,
    `${formatCount(event_count)} events`,
    `${formatCount(impression_count)} lists shown`,
    ...experiments.map(({ name, variant }) => `${variant} in ${name}`),
  ];
  const rows = events.map(({ title, event, rating, value, timestamp }) => [
    title,
    [event, rating != null && `rated ${rating}`, value != null && formatMoney(value)].filter(Boolean).join(", "),
    timestamp == null ? "" : formatTime(1000 * timestamp),
  ]);
  return [
    createElement("h2", {}, user_id),
    createNote(facts.filter(Boolean).join(" · ")),
    rows.length ? createTable(["Latest items", "Event", "Time"], rows) : createNote("The store has no events under this id."),
  ];
}

function showCustomer(id) {
  customerId = id;
  getElement("item-query").value = "";
  setItem(null);
  showSubject(() => id && loadCustomer(id), (customer) => (customer ? describeCustomer(customer) : []));
}

onSubmit("customer-form", ({ customer }) => showCustomer(customer.value.trim()));
onSubmit("item-form", () => findItems(getElement("item-query").value.trim()));
getElement("customer").oninput = ({ target }) => !target.value && customerId && showCustomer("");
getElement("item-query").oninput = ({ target }) => !target.value && item && showCustomer(customerId);
scenarioSelect.onchange = () => showPreview();
