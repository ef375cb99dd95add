// Data reaches the pages only as text nodes and properties, never as HTML.
export const getElement = (id) => document.getElementById(id);

/** Return a `tag` with `properties`. Strings in `children` become text, and empty ones are dropped. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const createNote = (text) => createElement("p", { className: "note" }, text);

/** Return a table that scrolls sideways, with `headings` above `rows` of cells. */
export function createTable(headings, rows, className = "") {
  const createRow = (tag, cells) => createElement("tr", {}, cells.map((cell) => createElement(tag, {}, cell)));
  const head = createElement("thead", {}, createRow("th", headings));
  const body = createElement("tbody", {}, rows.map((cells) => createRow("td", cells)));
  return createElement("div", { className: "table", tabIndex: 0 }, createElement("table", { className }, head, body));
}

/** Call `handler` when the form `id` is submitted. */
export function onSubmit(id, handler) {
  getElement(id).onsubmit = (event) => {
    event.preventDefault();
    handler(event.target.elements);
  };
}

/** Fill `select` with `names`, and select `value` if it is one of them. */
export function setOptions(select, names, value = select.value) {
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === value)));
}

export const formatCount = (count) => count.toLocaleString("en");
export const formatMoney = (value) => value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const formatTime = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
