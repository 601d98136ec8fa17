// Lists that the API gives a page at a time.

import { call } from "./api.js";
import { el } from "./dom.js";
import { link } from "./url.js";

/**
 * A filtered page may be empty, and still not be the last.
 * @param {"contracts" | "transactions"} list @param {import("./api.js").Query} query
 * @returns {Promise<any>}
 */
export async function firstPage(list, query) {
  const page = await call(`v1/${list}`, { query });
  return page[list].length === 0 && page.next
    ? firstPage(list, { ...query, cursor: page.next })
    : page;
}

/** @param {string | undefined} present The cursor of the page that is shown. @param {string | null} [next] */
export function pageLinks(present, next) {
  const pageLink = (/** @type {string} */ text, cursor = "") =>
    el("a", { href: link({ filters: { cursor } }), "data-key": text }, text);
  return [present && pageLink("First page"), next && pageLink("Next page", next)];
}
