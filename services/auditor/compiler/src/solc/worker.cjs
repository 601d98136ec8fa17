// Runs npm's solc from the working folder. `unpack` prepares that folder from the package's
// tarball and prints the compiler's version. `serve` answers each line of standard JSON with a line.
"use strict";
const fs = require("node:fs");

// By default V8 spends more time on optimising solc than an audit wins back, and too little on its
// many calls through JavaScript. Set here, a flag that some Node does not know does no harm.
require("node:v8").setFlagsFromString("--wasm-tiering-budget=200000000");
require("node:v8").setFlagsFromString("--no-wasm-generic-wrapper");

/** @typedef {{cwrap: (name: string, result: string, args: string[]) => Function, [name: string]: any}} Soljson */

/**
 * @param {string} script
 * @param {Uint8Array | undefined} wasmBinary
 * @returns {Soljson}
 */
function load(script, wasmBinary) {
  // Nearly every C++ call looks its target up in a table, which takes a quarter of a compile.
  // The table never changes, so an array can remember the answers.
  const body = `var entries = new Array(1 << 17);
    function tableEntry(index) { return entries[index] ??= wasmTable.get(index); }
    ${script.replaceAll("wasmTable.get(", "tableEntry(")}
    return Module;`;
  return new Function("Module", "require", "module", "__dirname", body)({ wasmBinary }, require, {}, ".");
}

/** @returns {Soljson} */
function loadUnpacked() {
  const wasm = fs.existsSync("solc.wasm") ? fs.readFileSync("solc.wasm") : undefined;
  return load(fs.readFileSync("solc.js", "utf8"), wasm);
}

/**
 * @param {Buffer} tar
 * @param {string} name
 * @returns {string}
 */
function member(tar, name) {
  for (let at = 0; at < tar.length; ) {
    const size = parseInt(tar.toString("latin1", at + 124, at + 136), 8);
    const start = at + 512;
    if (tar.toString("latin1", at, at + name.length + 1) === `${name}\0`) {
      return tar.toString("utf8", start, start + size);
    }
    at = start + Math.ceil(size / 512) * 512;
  }
  throw new Error(`the package has no ${name}`);
}

/**
 * The package holds its WebAssembly as compressed text, and decodes it at every start. This keeps
 * the decoded bytes, and the script without that text.
 * @returns {void}
 */
function unpack() {
  const tarball = fs.readdirSync(".").find((name) => name.endsWith(".tgz")) ?? "";
  let script = member(require("node:zlib").gunzipSync(fs.readFileSync(tarball)), "package/soljson.js");
  fs.rmSync(tarball);
  const original = WebAssembly.Module;
  WebAssembly.Module = new Proxy(original, {
    construct(target, [bytes]) {
      if (bytes.byteLength > 1e6) fs.writeFileSync("solc.wasm", new Uint8Array(bytes));
      return new target(bytes);
    },
  });
  load(script, undefined);
  WebAssembly.Module = original;
  if (fs.existsSync("solc.wasm")) {
    script = script
      .replace(/\("[\w+/=]{1000}[^"]*", ?\d+\);/, ' && Module["wasmBinary"];')
      .replace(/;base64,[\w+/=]{1000}[^"]*"/, ';base64,"');
  }
  fs.writeFileSync("solc.js", script);
  const solc = loadUnpacked();
  console.log(solc.cwrap(solc._solidity_version ? "solidity_version" : "version", "string", [])());
}

/**
 * Passes the input on the heap: `cwrap` would put it on a stack of a few megabytes.
 * @param {Soljson} solc
 * @param {Buffer} input
 * @returns {Uint8Array}
 */
function compile(solc, input) {
  const pointer = (solc._solidity_alloc ?? solc._malloc)(input.length + 1);
  solc.HEAPU8.set(input, pointer);
  solc.HEAPU8[pointer + input.length] = 0;
  const start = (solc._solidity_compile ?? solc._compileStandard)(pointer, 0, 0) >>> 0;
  const output = solc.HEAPU8.slice(start, solc.HEAPU8.indexOf(0, start));
  if (solc._solidity_reset) solc._solidity_reset();
  else solc._free(pointer);
  return output;
}

/** @returns {void} */
function serve() {
  const solc = loadUnpacked();
  /** @type {Buffer[]} */
  const chunks = [];
  process.stdin.on("data", (/** @type {Buffer} */ chunk) => {
    chunks.push(chunk);
    if (chunk.at(-1) !== 10) return;
    try {
      process.stdout.write(compile(solc, Buffer.concat(chunks.splice(0))));
    } catch (fault) {
      process.stdout.write(`!${String(fault).split("\n")[0].slice(0, 300)}`);
    }
    process.stdout.write("\n");
  });
}

if (process.argv[1] === "unpack") unpack();
else serve();
