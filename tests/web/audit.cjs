// Giving source to the page at SERVER, and taking a fix away.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { dirname, join } = require("node:path");
const { after, test } = require("node:test");
const { PHONE, clipboard, inspect, pressByKeyboard, visit } = require("./browser.cjs");

const SERVER = String(process.env.SERVER);
const AUDIT = `${SERVER}/#audit`;
/** With Windows line ends and none at its end. Making `fee` a constant moves storage. */
const TILL = `pragma solidity ^0.8.20;
import {Owned} from "@acme/Owned.sol";
// import "./Gone.sol";
contract Till is Owned {
    uint256 public fee = 5;
    uint256 public total;

    function add(uint256[] memory sums) external {
        for (uint256 i = 0; i < sums.length; i++) total += sums[i] % 100 + fee;
    }
}`.replaceAll("\n", "\r\n");
const OWNED = "pragma solidity ^0.8.20; abstract contract Owned { address public owner; }\n";
const PROJECT = {
  "foundry.toml":
    '[profile.default]\noptimizer_runs = 1_000\nremappings = ["@acme/=lib/acme/src/"]\n',
  "src/Till.sol": TILL,
  "lib/acme/src/Owned.sol": OWNED,
  "lib/acme/src/Unused.sol": "not Solidity",
  "test/Till.t.sol": 'import "forge-std/Test.sol";',
};

const scratch = mkdtempSync(join(tmpdir(), "page-"));
after(() => rmSync(scratch, { recursive: true }));

/** @param {Record<string, string>} files */
function folderWith(files) {
  const folder = mkdtempSync(join(scratch, "project-"));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  return folder;
}

/** Till.sol after `git apply`. @param {string} patch */
function applied(patch) {
  const cwd = folderWith(PROJECT);
  execFileSync("git", ["apply", "--whitespace=nowarn"], { cwd, input: patch });
  return readFileSync(join(cwd, "src/Till.sol"), "utf8");
}

/** @param {import("playwright-core").Page} page @param {string} what */
async function download(page, what) {
  const started = page.waitForEvent("download");
  await page
    .getByRole("button", { name: `Download ${what}` })
    .first()
    .press("Enter");
  return readFileSync(await (await started).path(), "utf8");
}

test("a folder yields a patch for each choice, which git applies to give the fixed source", () =>
  visit(AUDIT, PHONE, async (page) => {
    await page.locator("#folder").setInputFiles(folderWith(PROJECT));
    assert.match(await page.locator("#chosen", { hasText: "2 files" }).innerText(), /1,000 runs/);
    await pressByKeyboard(page, "#submit");
    const cautious = await download(page, "the patch");
    assert.equal(applied(cautious), await download(page, "fixed src/Till.sol"));
    assert.doesNotMatch(applied(cautious), /constant|immutable/);

    await page.reload();
    await page.getByLabel("Let storage move").press("Space");
    const bold = await download(page, "the patch");
    assert.equal(applied(bold), await download(page, "fixed src/Till.sol"));
    assert.match(applied(bold), /constant fee/);
    await page.getByRole("button", { name: "Copy the patch" }).press("Enter");
    assert.equal(await clipboard(page), bold);
    assert.notEqual(applied(await download(page, "this edit alone")), TILL);
    await inspect(page, "fix-phone");

    const route = `${SERVER}/v1/audits/${page.url().split("/").at(-1)}/patch`;
    assert.equal(await (await fetch(route)).text(), cautious);
    assert.equal(await (await fetch(`${route}?allow=layout,model`)).text(), bold);
  }));

test("a missing import says how to go on, and files can be added one by one", () =>
  visit(AUDIT, {}, async (page) => {
    await page.getByLabel("Paste a contract").fill(TILL);
    await page.locator("#submit").click();
    await page.getByText(/It imports:\s+@acme\/Owned.sol\s+Choose the project's folder/).waitFor();
    const folder = folderWith(PROJECT);
    for (const [file, said] of [
      ["src/Till.sol", "@acme/Owned.sol, which Till.sol imports"],
      ["lib/acme/src/Owned.sol", "Owned.sol for @acme/Owned.sol"],
    ]) {
      const chooser = page.waitForEvent("filechooser");
      await pressByKeyboard(page, "#choose-files");
      await (await chooser).setFiles(join(folder, file));
      await page.locator("#chosen").getByText(said).waitFor();
    }
    await page.locator("#submit").click();
    await page.getByText("Fixed Till.sol").first().waitFor();
    await inspect(page, "files");
    await page.getByRole("button", { name: "Remove the files" }).click();
    assert.match(await page.getByLabel("Paste a contract").inputValue(), /contract Till/);
  }));

test("build-info and the answers of explorers are audited, and give the fixed source", () =>
  visit(AUDIT, {}, async (page) => {
    const content =
      "pragma solidity ^0.8.20; contract A { uint a = 3; uint b; function f() external { b += a; } }\n";
    const input = { language: "Solidity", sources: { "A.sol": { content } }, settings: {} };
    const compilation = {
      compilerVersion: "0.8.30+commit.73712a01",
      fullyQualifiedName: "A.sol:A",
    };
    for (const json of [
      { solcVersion: "0.8.30", input, output: Array(50_000).fill({}) },
      { stdJsonInput: input, compilation },
      [{ SourceCode: `{${JSON.stringify(input)}}`, ContractName: "A", CompilerVersion: "v0.8.30" }],
    ]) {
      const buffer = Buffer.from(JSON.stringify(json));
      await page
        .locator("#files")
        .setInputFiles({ name: "a.json", mimeType: "application/json", buffer });
      await page.locator("#submit").click();
      await page.getByLabel("Let storage move").check();
      assert.match(await download(page, "fixed A.sol"), /^pragma.*constant a = 3/);
    }
  }));

test("neither the example nor a reload destroys pasted source", () =>
  visit(AUDIT, {}, async (page) => {
    await page.route(/v1\/audits/, (route) => route.abort());
    await page.getByLabel("Paste a contract").fill("contract Mine {}");
    const sent = page.waitForRequest(/v1\/audits/);
    await page.getByRole("button", { name: "Try an example" }).click();
    assert.match(String((await sent).postData()), /contract Payroll/);
    await page.reload();
    await page.getByText("No report yet").waitFor();
    assert.equal(await page.getByLabel("Paste a contract").inputValue(), "contract Mine {}");
  }));

test("a report on nothing does not pass for a clean one", () =>
  visit(AUDIT, {}, async (page) => {
    const card = page.locator("#audit-report");
    const failed = { name: "Deep", outcome: "failed", reason: "stack too deep" };
    const report = { complete: false, contracts: [failed], findings: [], summary: {} };
    await page.route(/v1\/audits\/deep/, (route) =>
      route.fulfill({ json: { state: "done", report } }),
    );
    await page.goto(`${AUDIT}/deep`);
    await card.getByText("Deep failed: stack too deep").waitFor();
    assert.match(await card.innerText(), /Nothing was audited/);

    await page.getByLabel("Paste a contract").fill("pragma solidity ^0.8.20; interface I {}");
    await page.locator("#submit").click();
    await card.getByText(/No contract in this source|The audit failed/).waitFor();
    assert.doesNotMatch(await card.innerText(), /No findings/);
  }));

test("each finding says how far it was proved", () =>
  visit(`${SERVER}/#contracts`, PHONE, async (page) => {
    const { contracts } = await (await fetch(`${SERVER}/v1/contracts?state=done`)).json();
    const path = `contracts/1337/${contracts[0].address}`;
    const json = await (await fetch(`${SERVER}/v1/${path}`)).json();
    const results = ["proved", "bounded", "unknown"];
    json.report.findings = results.map((result) => ({
      ...json.report.findings[0],
      proof: { result, detail: `the <b>detail</b> of ${result}` },
    }));
    await page.route(/v1\/contracts\/1337/, (route) => route.fulfill({ json }));
    await page.goto(`${SERVER}/#${path}`);
    await page.getByText("The <b>detail</b> of bounded").waitFor();
    assert.deepEqual(await page.locator("summary .badge:last-child").allInnerTexts(), [
      "Proved",
      "Proved up to a bound",
      "Not proved",
    ]);
    await pressByKeyboard(page, "summary:has-text('Not proved')");
    await page.getByText("The <b>detail</b> of unknown").waitFor();
    await inspect(page, "proofs-phone");
  }));
