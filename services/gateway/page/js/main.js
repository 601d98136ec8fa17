// Shows the view that the URL's fragment names.

import { showAudit } from "./audit.js";
import { showDeployments } from "./deployments.js";
import { byId } from "./dom.js";
import { showPatterns } from "./patterns.js";
import { showRelay } from "./relay.js";
import { followAdvice } from "./timing.js";
import { here, saveSettings } from "./url.js";

/** Advice is followed on every view, for the header and the clock. @type {Map<string, View>} */
const VIEWS = new Map([
  ["timing", () => {}],
  ["relay", showRelay],
  ["contracts", showDeployments],
  ["audit", showAudit],
  ["patterns", showPatterns],
]);

let shown = new AbortController();

function route() {
  const place = here();
  const name = VIEWS.has(place.view) ? place.view : "timing";
  for (const view of VIEWS.keys()) {
    byId(`view-${view}`, HTMLElement).hidden = view !== name;
    const link = document.querySelector(`nav a[href="#${view}"]`);
    if (link) link.ariaCurrent = view === name ? "page" : null;
  }
  // The link that was followed may have gone with its view.
  if (document.activeElement?.closest("[hidden]")) document.querySelector("main")?.focus();
  shown.abort();
  shown = new AbortController();
  VIEWS.get(name)?.(place, shown.signal);
}

// Back also brings back an earlier query, which must not stop a running clock.
addEventListener("popstate", () => {
  saveSettings();
  route();
});
route();
followAdvice();
