import { createElement, getElement, onSubmit } from "./dom.js";

const KEY_NAME = "dayzero-key"; // in sessionStorage, which ends with the tab
const SLOW_MILLISECONDS = 300;
const TIMEOUT_MILLISECONDS = 120_000;
const controllers = new Map(); // the name of a status line -> the AbortController of its job

class MissingKeyError extends Error {}

/** Return the JSON response to `method` at `path` with `body`, or throw an error in plain words. */
export async function callApi(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const key = sessionStorage.getItem(KEY_NAME);
  // A header holds bytes, and the service compares the key's UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The service cannot be reached. Check your connection.");
  });
  if (response.status === 401) {
    getElement("key-message").textContent = key ? "The service refused this key." : "This service needs its key.";
    getElement("key-form").hidden = false;
    throw new MissingKeyError();
  }
  if (response.status === 204) return null;
  const content = await response.json().catch(() => null);
  if (response.ok && content) return content;
  const message = content?.detail ?? `The service is not responding properly (HTTP ${response.status}).`;
  throw Object.assign(new Error(message), { isRefusal: response.status < 500 && Boolean(content) });
}

/** Call `reload` whenever a key is entered. */
export function onNewKey(reload) {
  onSubmit("key-form", ({ key }) => {
    sessionStorage.setItem(KEY_NAME, key.value.trim());
    key.value = "";
    getElement("key-form").hidden = true;
    reload();
  });
}

/**
 * Await `load`, pass its result to `render`, and report on the status line `name`.
 * A later job on the same line supersedes this one. If `load` fails, `clear` removes what is now stale.
 */
export async function runJob(name, { load, render, clear = () => {}, busyText = "Loading…" }) {
  controllers.get(name)?.abort();
  const controller = new AbortController();
  controllers.set(name, controller);
  const status = getElement(`${name}-status`);
  const setStatus = (className, ...content) => {
    if (controller.signal.aborted) return;
    status.className = className;
    status.replaceChildren(...content.filter(Boolean));
  };
  const timer = setTimeout(() => setStatus("note", busyText), SLOW_MILLISECONDS);
  try {
    const result = await load();
    if (!controller.signal.aborted) setStatus("note", render(result));
  } catch (error) {
    if (controller.signal.aborted) return;
    clear();
    if (error instanceof MissingKeyError) return setStatus("");
    const retry = () => runJob(name, { load, render, clear, busyText });
    setStatus("error", error.message, !error.isRefusal && createElement("button", { type: "button", onclick: retry }, "Try again"));
  } finally {
    clearTimeout(timer);
  }
}
