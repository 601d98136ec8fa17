// Calls the gateway, and asks for its token when it wants one.

import { byId } from "./dom.js";

/** @typedef {Record<string, string | number | undefined>} Query */

const TOKEN = "gaswise-token";
const TIMEOUT_MS = 8_000;

const login = byId("login", HTMLDialogElement);
const field = byId("token", HTMLInputElement);
login.addEventListener("submit", () => {
  sessionStorage.setItem(TOKEN, field.value.trim());
  setTimeout(() => (field.value = ""));
});

export class ApiError extends Error {
  /** @param {number} status 0 when there was no answer. @param {string} message */
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }
}

/** @param {boolean} refused @returns {Promise<unknown>} */
function askForToken(refused) {
  byId("login-note", HTMLElement).textContent = refused
    ? "That token was refused."
    : "It is the value of --token, and is kept until you close this tab.";
  if (!login.open) login.showModal();
  return new Promise((resolve) => login.addEventListener("close", resolve, { once: true }));
}

/**
 * Paths are relative, so the page works under any prefix that a proxy gives it.
 * @param {string} path
 * @param {{query?: Query, body?: string, timeoutMs?: number}} [options] A body makes it a POST.
 * @returns {Promise<any>}
 */
export async function call(path, { query = {}, body, timeoutMs = TIMEOUT_MS } = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") url.searchParams.set(name, String(value));
  }
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const response = await fetch(url, {
      method: body === undefined ? "GET" : "POST",
      headers: token ? { authorization: `Bearer ${token}` } : {},
      body,
      signal: AbortSignal.timeout(timeoutMs),
    }).catch(() => {
      throw new ApiError(0, "the server does not answer");
    });
    if (response.status === 401) {
      if (token === sessionStorage.getItem(TOKEN)) await askForToken(token !== null);
      continue;
    }
    const answer = await response.json().catch(() => undefined);
    if (response.ok && answer !== undefined) return answer;
    throw new ApiError(
      response.status,
      answer?.error ?? `the server answered HTTP ${response.status}`,
    );
  }
}
