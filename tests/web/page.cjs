// The page against `gaswise demo --serve`, at SERVER.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { PHONE, inspect, pressByKeyboard, visit } = require("./browser.cjs");

const SERVER = String(process.env.SERVER);
const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";

/** @param {import("playwright-core").Page} page @param {string} source */
async function paste(page, source) {
  await page.getByLabel("Paste a contract").fill(source);
  await page.getByRole("button", { name: "Audit" }).click();
}

/** @param {import("playwright-core").Page} page */
const chartPixels = (page) =>
  page
    .locator("#chart canvas")
    .evaluate((/** @type {HTMLCanvasElement} */ canvas) => canvas.toDataURL());

test("advice, the chart and the scoreboard follow the chain", () =>
  visit(SERVER, {}, async (page) => {
    await page.locator("#scoreboard tbody tr").nth(1).waitFor();
    assert.match(
      await page.locator("#verdict").innerText(),
      /^(Wait|Submit now)\s+By the \w+ policy/,
    );
    assert.equal(await page.locator("#analogs tbody tr").count(), 5);
    const [badge, figures, pixels] = [
      await page.locator("#link").innerText(),
      await page.locator("#quote").innerText(),
      await chartPixels(page),
    ];
    assert.match(badge, /^Simulated · chain 1337/);
    await page.locator("#link").filter({ hasNotText: badge }).waitFor();
    assert.notEqual(await page.locator("#quote").innerText(), figures);
    assert.notEqual(await chartPixels(page), pixels);
    await inspect(page, "timing");
  }));

test("by keyboard alone, a pasted contract yields a report with diffs and gas", () =>
  visit(SERVER, {}, async (page) => {
    await pressByKeyboard(page, "nav a[href='#audit']");
    await page.getByText("No report yet").waitFor();
    await pressByKeyboard(page, "#example");
    await page.locator("#audit-report .added").first().waitFor();
    const text = await page.locator("#audit-report").innerText();
    assert.match(text, /Verified · saves [\d,]+ gas/);
    assert.match(text, /credit\(address\[\]\)\s+[\d,]+\s+[\d,]+\s+−[\d,]+/);
    await inspect(page, "audit");
    await pressByKeyboard(page, "#audit-report summary:has(.badge)");
    assert.equal(
      await page.locator("#audit-report details:has(.badge)").first().getAttribute("open"),
      null,
    );
    await page.reload();
    await page.getByRole("heading", { name: "Payroll" }).waitFor();
  }));

test("HTML in a contract's file name, strings and comments stays text", () =>
  visit(`${SERVER}/#audit`, {}, async (page) => {
    const content = `pragma solidity ^0.8.20; contract Trap { uint256 total;
      uint256 public fee = 5; string constant NOTE = "${MARKUP}"; // </code></pre><script>alert(2)</script>
      function add() external { total += fee; } }`;
    const card = page.locator("#audit-report");
    await paste(
      page,
      JSON.stringify({ language: "Solidity", sources: { [`${MARKUP}.sol`]: { content } } }),
    );
    await card.locator(".added").first().waitFor();
    for (const text of [`${MARKUP}.sol:2`, `NOTE = "${MARKUP}"`, "<script>alert(2)</script>"]) {
      assert.ok((await card.innerText()).includes(text), text);
    }
    assert.equal(await card.locator("img, b, script").count(), 0);
    await inspect(page, "markup");

    await paste(page, `pragma solidity ^0.8.20; contract ${MARKUP} {}`);
    await card.getByText("The audit failed").waitFor();
    assert.ok((await card.innerText()).includes(MARKUP));
    assert.equal(await card.locator("img, b").count(), 0);
    await inspect(page, "audit-failed");
    await paste(page, "{ not JSON");
    await card.getByText("The body is not valid JSON").waitFor();
  }));

test("HTML in an explorer's name for a contract stays text", () =>
  visit(SERVER, {}, async (page) => {
    await page.route(/v1\/contracts/, async (route) => {
      const body = await (await route.fetch()).text();
      await route.fulfill({ body: body.replaceAll("Raffle", `${MARKUP}\u202e`) });
    });
    await page.getByRole("link", { name: "Deployments" }).click();
    await page.locator("#feed a", { hasText: "Done" }).first().click();
    assert.equal(await page.locator("#contract h2").innerText(), `${MARKUP}\\u{202e}`);
    assert.equal(await page.locator("main").locator("img, b").count(), 0);
    await page.unrouteAll({ behavior: "ignoreErrors" });
  }));

/** @type {[string, import("playwright-core").BrowserContextOptions][]} */
const SCREENS = [
  ["dark", { colorScheme: "dark" }],
  ["phone", PHONE],
];
for (const [screen, options] of SCREENS) {
  test(`every view works on a ${screen} screen`, () =>
    visit(SERVER, options, async (page) => {
      await page.locator("#scoreboard table").waitFor();
      await inspect(page, `timing-${screen}`);
      await page.getByRole("link", { name: "Relay" }).click();
      await page.getByText("The relay is off").waitFor();
      await page.getByRole("link", { name: "Deployments" }).click();
      await page.locator("#feed a", { hasText: "Done" }).last().click();
      await page.locator("#contract .added").first().waitFor();
      await inspect(page, `deployments-${screen}`);
      await page.locator("#contract").getByRole("link").first().click();
      await page.locator("#entries details[open] pre").first().waitFor();
      await page.getByRole("link", { name: "Patterns" }).click();
      await page.getByRole("heading", { name: "Redundant storage reads" }).waitFor();
      await page.locator("#entries article").nth(11).waitFor();
      await inspect(page, `patterns-${screen}`);
    }));
}

test("without the server the advice is taken down, and it returns with the server", () =>
  visit(SERVER, {}, async (page) => {
    await page.locator("#quote").waitFor();
    await page.context().setOffline(true);
    await page.getByText("The server does not answer").waitFor();
    assert.ok(await page.locator("#quote").isHidden());
    await inspect(page, "offline");
    await page.context().setOffline(false);
    await page.locator("#chart canvas").waitFor();
    assert.match(await page.locator("#link").innerText(), /^Simulated/);
  }));
