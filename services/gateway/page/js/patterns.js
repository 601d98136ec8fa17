// The knowledge base.

import { call } from "./api.js";
import { badge, byId, code, diff, disclosure, el, failure, fill, notice } from "./dom.js";
import { whole, words } from "./format.js";

const PAGE = 60;
const HITS = 6;
/** The server may first have to fetch its embedding model. */
const TIMEOUT_MS = 300_000;

const entries = byId("entries", HTMLElement);
const query = byId("query", HTMLInputElement);
let requests = 0;

/** @param {Schemas["PatternHit"]} pattern */
function particulars({ signs = [], caution, examples, evidence }) {
  return [
    signs.length > 0 && el("ul", "", ...signs.map((sign) => el("li", "", sign))),
    ...examples.flatMap(({ before, after }) => [
      el("p", "hint", "Before"),
      code(before),
      el("p", "hint", "After"),
      code(after),
    ]),
    caution && notice("warn", "Take care", caution),
    evidence &&
      el(
        "p",
        "",
        `Learned from ${evidence.contract}, where it saved ${whole(evidence.saving_gas)} gas.`,
      ),
    evidence && diff(evidence.diff),
  ];
}

/** @param {Schemas["PatternHit"]} pattern @param {number} _ @param {unknown[]} all */
function card(pattern, _, all) {
  const { id, name, category, origin, similarity, scenario } = pattern;
  const details = disclosure(["Signs and examples"], () => particulars(pattern));
  details.open = all.length === 1;
  return el(
    "article",
    "card",
    el("h3", "", name),
    el(
      "p",
      "badges",
      badge("", id),
      category && badge("", words(category)),
      origin !== "built-in" && badge("warn", words(origin)),
      typeof similarity === "number" && badge("good", `Similarity ${similarity.toFixed(2)}`),
    ),
    el("p", "", scenario),
    details,
  );
}

/** @param {Schemas["PatternHit"][]} patterns */
function append(patterns) {
  entries.append(...patterns.slice(0, PAGE).map(card));
  if (patterns.length <= PAGE) return;
  const more = entries.appendChild(
    el("button", "", `Show more (${whole(patterns.length - PAGE)} left)`),
  );
  more.addEventListener("click", () => {
    more.remove();
    append(patterns.slice(PAGE));
  });
}

/** @param {string} [id] One entry, in place of the list. */
async function load(id) {
  const [request, text] = [++requests, query.value.trim()];
  fill(
    entries,
    notice(
      "loading",
      text ? "Searching" : "Loading",
      text && "The first search loads the embedding model.",
    ),
  );
  try {
    const options = { query: text ? { query: text, limit: HITS } : {}, timeoutMs: TIMEOUT_MS };
    /** @type {Schemas["PatternHit"][]} */
    const patterns = id ? [await call(`v1/patterns/${id}`)] : await call("v1/patterns", options);
    if (request !== requests) return;
    fill(entries, patterns.length === 0 && notice("empty", "No pattern is like that"));
    append(patterns);
  } catch (error) {
    if (request === requests) fill(entries, failure("The knowledge base cannot be shown", error));
  }
}

byId("search", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  load();
});
query.addEventListener("input", () => query.value === "" && load());

/** @type {View} */
export function showPatterns([id]) {
  query.value = "";
  load(id);
}
