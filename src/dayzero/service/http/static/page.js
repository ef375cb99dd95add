// The page on which to try the recommender. `history.state` is its only state, so Back restores it whole.
import { onNewKey, runJob } from "./api.js";
import { createElement, getElement, onSubmit } from "./dom.js";
import { createItemRow, loadColumns, loadPreview, suggestCondition } from "./items.js";

const TEXT_FIELDS = ["search", "filter", "user"];
let state;

const getConditions = () => state.filter.split(";").map((part) => part.trim()).filter(Boolean);
const getItemIds = (side) => state.opinions.filter((opinion) => opinion.side === side).map(({ id }) => id).reverse(); // oldest first
const readFields = (...names) => Object.fromEntries(names.map((name) => [name, getElement(name).value.trim()]));

function restoreState() {
  state = history.state ?? { search: "", filter: "", user: "", opinions: [] };
  for (const name of TEXT_FIELDS) getElement(name).value = state[name];
  updateOpinions();
  updatePicks();
  updateList();
  loadColumns().then(showFilterHints, () => {}); // The lists report a failure.
}

function changeState(changes) {
  const previous = state;
  state = { ...state, ...changes };
  if (JSON.stringify(state) !== JSON.stringify(previous)) history.pushState(state, "");
  updateOpinions();
  if ("search" in changes || state.filter !== previous.filter) updatePicks();
  if (!("search" in changes)) updateList();
}

function showFilterHints(columns) {
  getElement("filter").placeholder = `Filter: ${suggestCondition(columns)}`;
  getElement("columns").replaceChildren(...columns.names.map((name) => new Option("", `${name}=`)));
}

/** Replace the rows of the list `id`. If it had the focus, the same control of the row at that index takes it. */
function replaceRows(id, rows, scrollToTop = false) {
  const list = getElement(id);
  const focused = document.activeElement;
  const index = [...list.children].findIndex((row) => row.contains(focused));
  list.replaceChildren(...rows);
  if (scrollToTop) list.scrollTop = 0;
  if (index < 0) return;
  const row = rows[Math.min(index, rows.length - 1)];
  (row?.querySelector(`.${focused.className}`) ?? row?.querySelector("button") ?? getElement("search")).focus({ preventScroll: true });
}

function createOpinionButton({ id, title }, side, text, ariaLabel) {
  const button = createElement("button", { className: side, ariaLabel }, text);
  button.onclick = (event) => {
    if (event.detail > 1) return; // By a double click's second half, another item may be here.
    const opinions = state.opinions.filter((opinion) => opinion.id !== id);
    if (!getItemIds(side).includes(id)) opinions.unshift({ id, title, side });
    changeState({ opinions });
  };
  return button;
}

function createRow(item) {
  const buttons = [["like", "Like"], ["dislike", "Dislike"]].map(([side, text]) => {
    const button = createOpinionButton(item, side, text, `${text} ${item.title}`);
    return Object.assign(button, { value: item.id, ariaPressed: getItemIds(side).includes(item.id) });
  });
  return createItemRow(item, ...buttons);
}

function updateOpinions() {
  const chips = state.opinions.map(({ id, title, side }) => {
    const text = `${side === "like" ? "+" : "−"} ${title}`;
    return createElement("li", {}, createOpinionButton({ id, title }, side, text, `Forget that you ${side} ${title}`));
  });
  replaceRows("opinions", chips);
  for (const button of document.querySelectorAll(".items button")) {
    button.ariaPressed = getItemIds(button.className).includes(button.value);
  }
}

function updatePicks() {
  const { search, filter } = state;
  const where = getConditions();
  getElement("picks-heading").textContent = search ? "Found" : "Pick a few";
  runJob("picks", {
    load: () => (search ? loadPreview("search", { text: search, where }) : loadPreview("starters", { where })),
    render: (items) => {
      replaceRows("picks", items.map(createRow), true);
      return [!items.length && "Nothing was found.", filter && `Only items with ${filter}.`].filter(Boolean).join(" ");
    },
    clear: () => replaceRows("picks", []),
    busyText: search ? "Searching… The first search can take some seconds." : "Loading…",
  });
}

function updateList() {
  const body = { items: getItemIds("like"), dislikes: getItemIds("dislike"), where: getConditions(), explain: true };
  getElement("list-heading").textContent = `For ${state.user || "you"}`;
  runJob("list", {
    load: () => loadPreview("recommend", { ...body, user_id: state.user || null }),
    render: (items) => {
      replaceRows("list", items.map(createRow));
      return items.length ? "" : "No item is left.";
    },
    clear: () => replaceRows("list", []),
  });
}

onSubmit("search-form", () => changeState(readFields("search")));
onSubmit("filter-form", () => changeState(readFields("filter", "user")));
for (const name of TEXT_FIELDS) {
  getElement(name).oninput = ({ target }) => !target.value && state[name] && changeState({ [name]: "" });
}
onNewKey(restoreState);
addEventListener("popstate", restoreState);
addEventListener("pageshow", restoreState);
