// An item's row, with whichever price, stock and picture its catalogue has.
import { callApi } from "./api.js";
import { createElement } from "./dom.js";

// For each role, the patterns of a column's name in lower-case letters, best first.
const COLUMN_PATTERNS = {
  price: [/^(variant|regular|unit)?(price|preis|prix|precio)$/, /^(sale|list|retail)?(price|preis|prix|precio)/],
  stock: [/^(stock|bestand|lagerbestand|quantity|copies)$/, /inventory(qty|quantity)|stock(qty|quantity|level)|^availability$|^instock$/],
  picture: [/^(small|product|main)?(image|img|picture|photo|thumbnail|cover|poster|bild)s?(src|source|url|urls|link)?$/, /(image|thumbnail|picture|photo)(src|url|link)/],
};
let columnsRequest;

/** Return the catalogue's column `names`, with the name of each role's column, if it has one. */
export function loadColumns() {
  columnsRequest ??= callApi("GET", "info").then(({ columns }) => {
    const findColumn = (pattern) => columns.find((name) => pattern.test(name.toLowerCase().replace(/[^a-z]/g, "")));
    const roles = Object.entries(COLUMN_PATTERNS).map(([role, patterns]) => [role, patterns.map(findColumn).find(Boolean)]);
    return { ...Object.fromEntries(roles), names: columns };
  });
  columnsRequest.catch(() => (columnsRequest = undefined));
  return columnsRequest;
}

/** Return the items of the preview of `listType` for `body`. It logs no impression. */
export async function loadPreview(listType, body) {
  const columns = await loadColumns();
  const show = [columns.price, columns.stock, columns.picture].filter(Boolean);
  const { items } = await callApi("POST", `preview/${listType}`, { ...body, show });
  return items.map((item) => describeItem(item, columns));
}

/** Return what a row shows of the cells `item`, whose roles are in `columns`. */
export function describeItem(item, columns) {
  const price = item[columns.price];
  const facts = [
    price != null && `Price ${typeof price === "number" ? price.toFixed(2) : price}`,
    item[columns.stock] != null && `Stock ${item[columns.stock]}`,
    `Id ${item.item_id}`,
    item.recommendable === false && "Not recommended",
  ];
  return {
    id: item.item_id,
    title: item.title,
    label: item.year ? `${item.title} (${item.year})` : item.title,
    facts: facts.filter(Boolean).join(" · "),
    because: item.because,
    // A cell may list several pictures.
    pictureUrl: String(item[columns.picture] ?? "").match(/^https?:\/\/.+?(?=[\s,|]+https?:|$)/i)?.[0],
  };
}

/** Return the row of the described `item`, followed by `controls`. */
export function createItemRow(item, ...controls) {
  const picture = item.pictureUrl && createElement("img", { alt: "", loading: "lazy", src: item.pictureUrl });
  const text = createElement(
    "div",
    {},
    createElement("span", { className: "title" }, item.label),
    createElement("small", { className: "facts" }, item.facts),
    item.because && createElement("small", { className: "because" }, `Because of ${item.because}`),
  );
  return createElement("li", {}, picture, text, ...controls);
}

/** Return a condition that is valid for a catalogue with `columns`. */
export function suggestCondition(columns) {
  if (columns.price) return `${columns.price}<20`;
  return `${columns.names.find((name) => !["item_id", "title", "year"].includes(name)) ?? "title"}!=…`;
}
