// The list of contracts, and the report of the one that is chosen.

import { call } from "./api.js";
import { badge, byId, el, failure, fill, notice } from "./dom.js";
import { count, short, whole } from "./format.js";
import { followReport } from "./outcome.js";
import { firstPage, pageLinks } from "./paging.js";
import { poll } from "./poll.js";
import { go, link } from "./url.js";

const PAUSE_MS = 2000;

/** @type {Record<Schemas["AuditState"], [Tone, string]>} */
const STATES = {
  done: ["good", "Done"],
  queued: ["warn", "Queued"],
  failed: ["bad", "Failed"],
  "no-source": ["", "Not audited"],
  retracted: ["", "Retracted"],
};

const feed = byId("feed", HTMLElement);
const note = byId("feed-note", HTMLElement);
const card = byId("contract", HTMLElement);
const chain = byId("chain", HTMLSelectElement);
const state = byId("feed-state", HTMLSelectElement);
const sort = byId("feed-sort", HTMLSelectElement);
const address = byId("address", HTMLInputElement);
/** For a server that gives no advice, and so names no chain. @type {number | undefined} */
let listedChain;
let [chosen, listed] = ["", ""];
let following = new AbortController();

for (const control of [state, sort]) {
  control.addEventListener("change", () =>
    go({ filters: { state: state.value, sort: sort.value, cursor: "" } }),
  );
}
byId("look-up", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  go({ path: [chain.value || String(listedChain ?? 1), address.value.trim().toLowerCase()] });
});

/** @param {Schemas["ContractStatus"]} contract */
function worth({ digest, saving, outdated }) {
  if (outdated) return "outdated report";
  if (saving) return `${whole(saving.gas_per_day)} gas a day`;
  return digest && (digest.saving ? `estimate: ${whole(digest.saving)} gas` : "no measured saving");
}

/** @param {Schemas["ContractStatus"]} contract */
function row(contract) {
  const { chain_id, address, name, state, block } = contract;
  const path = [String(chain_id), address];
  const key = path.join("/");
  const anchor = el(
    "a",
    { href: link({ path }), "aria-current": key === chosen.toLowerCase() ? "true" : "" },
    el("strong", "", name ?? "Unnamed contract"),
    badge(...STATES[state]),
    el("span", "hint", `${short(address)} · block\u00a0${whole(block)}`),
    el("span", "hint", worth(contract)),
  );
  return el("li", { "data-key": key }, anchor);
}

/** Known only where the resolver runs in the gateway's process. @returns {Promise<string | undefined>} */
const explorerTrouble = () =>
  call("readyz").then(
    ({ degraded }) => degraded.explorers,
    () => undefined,
  );

/** @param {Place["filters"]} filters @param {AbortSignal} signal */
async function refresh({ state, sort, cursor }, signal) {
  const chain_id = chain.hidden ? "" : chain.value;
  /** @type {Schemas["ContractPage"]} */
  const { contracts, next } = await firstPage("contracts", { chain_id, state, sort, cursor });
  const explorers = contracts.some((one) => one.state === "no-source") && (await explorerTrouble());
  if (signal.aborted) return;
  listedChain = contracts[0]?.chain_id ?? listedChain;
  const why = state
    ? "None is in this state."
    : "They appear here as the listener finds them on the chain.";
  const ranking =
    "First, those that were audited on their own transactions, by the gas that their patch would have saved in the last day. The others follow, newest first.";
  fill(
    note,
    explorers && notice("warn", "Explorers are failing, so source may be missing", explorers),
    contracts.length === 0
      ? notice("empty", "No contracts yet", why)
      : sort === "saving" && el("p", "hint", ranking),
  );
  fill(feed, ...contracts.map(row));
  fill(byId("feed-pages", HTMLElement), ...pageLinks(cursor, next));
  const query = String([chain_id, state, sort, cursor]);
  if (query !== listed) feed.scrollTop = 0;
  listed = query;
}

/** @param {Schemas["ContractStatus"]} contract */
function heading({ name, address, block, implementation, usage }) {
  return el(
    "div",
    "",
    el("h2", "", name ?? "Unnamed contract"),
    el("p", "hint", el("code", "", address), ` · block ${whole(block)}`),
    implementation && el("p", "hint", "A proxy. The audit is of ", el("code", "", implementation)),
    usage &&
      el(
        "p",
        "hint",
        `In the last day: ${count(usage.transactions, "transaction")}, ${whole(usage.gas)} gas.`,
      ),
  );
}

/** A new filter leaves the report as it is. @param {string} path */
function choose(path) {
  if (path === chosen && card.hasChildNodes()) return;
  following.abort();
  [chosen, following] = [path, new AbortController()];
  if (!path)
    return card.replaceChildren(
      notice("empty", "Choose a contract", "Its findings, diffs and gas appear here."),
    );
  followReport(card, { path: `v1/contracts/${path}` }, following.signal, heading);
  card.focus();
}

/** @type {View} */
export function showDeployments({ path, filters }, signal) {
  [state.value, sort.value] = [filters.state ?? "", filters.sort ?? ""];
  choose(path.length === 2 ? path.join("/") : "");
  signal.addEventListener("abort", () => feed.closest("[hidden]") && choose(""));
  if (!feed.hasChildNodes()) fill(note, notice("loading", "Loading"));
  const hurry = poll(signal, PAUSE_MS, () =>
    refresh(filters, signal).catch((error) =>
      fill(note, failure("The list cannot be updated", error)),
    ),
  );
  const switchChain = () => {
    go({ path: [], filters: { cursor: "" } });
    hurry();
  };
  chain.addEventListener("change", switchChain, { signal });
}
