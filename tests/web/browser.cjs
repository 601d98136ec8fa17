// A page in headless Chromium that may reach its own server and nothing else.

const assert = require("node:assert/strict");
const { join } = require("node:path");
const { after } = require("node:test");
const { source: axeSource } = require("axe-core");
const { chromium } = require("playwright-core");

/** It ends hangs, and times nothing. */
const PATIENCE_MS = 200_000;
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };

const browser = chromium.launch({
  executablePath: process.env.CHROMIUM,
  timeout: PATIENCE_MS,
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
after(async () => (await browser).close());

/**
 * Runs `steps` on a new page. A script error, a breach of the content policy or a request to
 * another origin fails it.
 * @param {string} url
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: import("playwright-core").Page) => Promise<void>} steps
 */
async function visit(url, options, steps) {
  const context = await (
    await browser
  ).newContext({
    viewport: { width: 1280, height: 800 },
    reducedMotion: "reduce",
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const page = await context.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const fault = new Promise((_, fail) => {
    page.on("pageerror", fail);
    page.on("console", (line) => {
      if (line.type() === "error" && !line.text().startsWith("Failed to load"))
        fail(new Error(line.text()));
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) fail(new Error(request.url()));
    });
  });
  try {
    await Promise.race([fault, page.goto(url).then(() => steps(page))]);
  } finally {
    await context.close();
  }
}

/**
 * Checks what is shown against axe's accessibility rules and the window's width. With SCREENSHOTS
 * set to a folder, it keeps a picture there.
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
async function inspect(page, name) {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
  assert.ok(
    await page.evaluate("document.documentElement.scrollWidth <= innerWidth"),
    `${name} scrolls sideways`,
  );
  /** @type {import("axe-core").AxeResults} */
  const { violations } = await page.evaluate(
    `${axeSource}; axe.run({preload: false, resultTypes: ["violations"]})`,
  );
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${name}: ${id} at ${nodes[0]?.html}`),
    [],
  );
}

/** Tabs to a control, and presses Enter. @param {import("playwright-core").Page} page @param {string} selector */
async function pressByKeyboard(page, selector) {
  for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
    assert.ok(presses < 40, `Tab does not reach ${selector}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

/** What a copy button has just copied. @param {import("playwright-core").Page} page @returns {Promise<string>} */
async function clipboard(page) {
  await page.getByText("Copied", { exact: true }).waitFor();
  return page.evaluate("navigator.clipboard.readText()");
}

/** Calls the node at ANVIL. @param {string} method @param {unknown[]} params */
async function askNode(method, ...params) {
  const answer = await fetch(String(process.env.ANVIL), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  });
  const { result, error } = await answer.json();
  assert.equal(error, undefined);
  return result;
}

module.exports = { PHONE, askNode, clipboard, inspect, pressByKeyboard, visit };
