// Real responses of `gaswise demo --serve`, at SERVER, against its /openapi.json.
// The relay's routes are tried at RELAY, with the signed transaction RAW.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { Ajv2020 } = require("ajv/dist/2020");

const SERVER = String(process.env.SERVER);
const SOURCE =
  "pragma solidity ^0.8.20; contract A { uint a = 3; uint b; function f() external { b += a; } }";

/** Forbids fields that a schema does not list, so that an undescribed one fails too. @param {any} document */
function closed(document) {
  const strict = structuredClone(document);
  for (const schema of Object.values(strict.components.schemas)) {
    if (schema.properties) schema.unevaluatedProperties = false;
  }
  return strict;
}

test("the description is valid OpenAPI, and every operation answers as it says", async () => {
  const document = await (await fetch(`${SERVER}/openapi.json`)).json();
  // Only `require` looks in NODE_PATH, and this package is an ES module.
  const { Validator } = await import(require.resolve("@seriousme/openapi-schema-validator"));
  assert.deepEqual(await new Validator().validate(structuredClone(document)), { valid: true });
  const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(
    closed(document),
    "api",
  );
  const untried = new Set(
    Object.entries(document.paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method} ${path}`),
    ),
  );

  /** @param {unknown} value @param {string[]} place */
  function conforms(value, ...place) {
    const pointer = place.map((part) => encodeURIComponent(part.replaceAll("/", "~1"))).join("/");
    assert.ok(
      ajv.validate({ $ref: `api#/${pointer}` }, value),
      `${place.join(" ")}: ${ajv.errorsText()}`,
    );
  }

  /** @param {number} status @param {string} method @param {string} target @param {unknown} [json] */
  async function call(status, method, target, json) {
    const url = new URL(target, SERVER);
    const matches = (/** @type {string} */ path) =>
      RegExp(`^${path.replace(/{\w+}/g, "[^/]+")}$`).test(url.pathname);
    const path = String(Object.keys(document.paths).find(matches));
    const operation = document.paths[path][method];
    if (status < 400) {
      untried.delete(`${method} ${path}`);
      const described = operation.parameters.map((/** @type {{name: string}} */ { name }) => name);
      for (const name of url.searchParams.keys())
        assert.ok(described.includes(name), `${path}: ${name}`);
      if (json)
        conforms(
          json,
          "paths",
          path,
          method,
          "requestBody",
          "content",
          "application/json",
          "schema",
        );
    }
    const headers = { "content-type": "application/json" };
    const response = await fetch(url, {
      method: method.toUpperCase(),
      headers,
      body: JSON.stringify(json),
    });
    const [text, media] = [
      await response.text(),
      String(response.headers.get("content-type")?.split(";")[0]),
    ];
    assert.equal(response.status, status, `${target}: ${text}`);
    const body = media === "application/json" ? JSON.parse(text) : text;
    const key = status in operation.responses ? String(status) : `${String(status)[0]}XX`;
    conforms(body, "paths", path, method, "responses", key, "content", media, "schema");
    return body;
  }

  for (const path of ["/healthz", "/readyz", "/metrics", "/openapi.json"])
    await call(200, "get", path);
  const advice = await call(
    200,
    "get",
    "/v1/advice?deadline=1h&waited=5s&patience=high&chain_id=1337",
  );
  assert.throws(() => conforms({ ...advice, base_fee_wei: 1 }, "components", "schemas", "Advice"));
  assert.throws(() => conforms({ ...advice, extra: 1 }, "components", "schemas", "Advice"));
  await call(400, "get", "/v1/advice?deadline=48h");
  await call(503, "get", "/v1/advice?chain_id=1");
  const stream = await call(200, "get", "/v1/advice/stream?deadline=1s");
  conforms(JSON.parse(stream.replace("data:", "")), "components", "schemas", "Advice");
  assert.notDeepEqual((await call(200, "get", "/v1/advice/events"))[0].analogs, []);
  assert.deepEqual(await call(200, "get", "/v1/advice/events?chain_id=1"), []);
  assert.notDeepEqual((await call(200, "get", "/v1/scoreboard")).scores, []);

  await call(200, "get", "/v1/contracts");
  const { contracts } = await call(200, "get", "/v1/contracts?state=done&min_saving=1&limit=1");
  assert.ok((await call(200, "get", `/v1/contracts/1337/${contracts[0].address}`)).report);
  const patch = `/v1/contracts/1337/${contracts[0].address}/patch`;
  assert.match(await call(200, "get", `${patch}?allow=layout,tradeoff`), /^--- a\//);
  await call(400, "get", `${patch}?allow=everything`);
  await call(404, "get", `/v1/contracts/1/${contracts[0].address}`);

  await call(400, "post", "/v1/audits", { source: "" });
  const { id } = await call(202, "post", "/v1/audits", { source: SOURCE, compiler: "0.8.30" });
  while ((await call(200, "get", `/v1/audits/${id}`)).state === "queued") await sleep(200);
  assert.ok((await call(200, "post", "/v1/audits", { source: SOURCE, compiler: "0.8.30" })).report);
  assert.equal(await call(200, "get", `/v1/audits/${id}/patch`), "");
  assert.match(await call(200, "get", `/v1/audits/${id}/patch?allow=layout`), /constant a/);

  await call(200, "get", "/v1/patterns");
  await call(200, "get", "/v1/patterns?query=a+loop&limit=2");
  const pattern = {
    name: "Needless events",
    scenario: "An event is emitted that no reader of the logs uses.",
  };
  const [added] = await call(200, "post", "/v1/patterns", pattern);
  await call(200, "get", `/v1/patterns/${added.id}`);
  await call(200, "delete", `/v1/patterns/${added.id}`);
  await call(404, "get", `/v1/patterns/${added.id}`);

  const { RELAY, RAW } = process.env;
  await call(404, "get", "/v1/transactions");
  await call(200, "post", `${RELAY}/rpc?deadline=1h`, { id: 1, method: "eth_chainId" });
  const submission = { raw: RAW, deadline: "1h", patience: "low", allow_revert: true };
  const { hash } = await call(202, "post", `${RELAY}/v1/transactions`, submission);
  await call(200, "get", `${RELAY}/v1/transactions?state=held&limit=1`);
  await call(200, "get", `${RELAY}/v1/transactions/${hash}`);
  await call(200, "delete", `${RELAY}/v1/transactions/${hash}`);

  assert.deepEqual([...untried], []);
});
