// Runs npm's solc from the working folder. `unpack` prepares that folder from the package's
// tarball and prints the compiler's version. `serve` answers each line of standard JSON with a line.
"use strict";
const fs = require("node:fs");

// By default V8 spends more time on optimising solc than an audit wins back, and too little on its
// many calls through JavaScript. Set here, a flag that some Node does not know does no harm.
require("node:v8").setFlagsFromString("--wasm-tiering-budget=200000000");
require("node:v8").setFlagsFromString("--no-wasm-generic-wrapper");

/** @typedef {{cwrap: (name: string, result: string, args: string[]) => Function, [name: string]: any}} Soljson */
/** @typedef {Record<string, Record<string, any>>} Imports */

/**
 * @param {string} script
 * @param {Uint8Array | undefined} wasmBinary
 * @returns {Soljson}
 */
function load(script, wasmBinary) {
  const runtime = Object.create(WebAssembly);
  runtime.Instance = function (/** @type {WebAssembly.Module} */ module, /** @type {Imports} */ imports) {
    return instantiate(script, module, imports);
  };
  const run = new Function("Module", "WebAssembly", "require", "module", "__dirname", `${script}\nreturn Module;`);
  return run({ wasmBinary }, runtime, require, {}, ".");
}

/**
 * Emscripten makes every C++ call that may throw by way of a JavaScript function, `invoke_SIGNATURE`,
 * and crossing over is slow. This puts WebAssembly that does the same in their place.
 * @param {string} script
 * @param {WebAssembly.Module} module
 * @param {Imports} imports
 * @returns {WebAssembly.Instance}
 */
function instantiate(script, module, imports) {
  const [stackSave, stackRestore, setThrew] = ["stackSave", "stackRestore", "_setThrew"].map(
    (name) => script.match(new RegExp(`Module\\["${name}"\\] ?= ?asm\\["([\\w$]+)"\\]`))?.[1],
  );
  const given = imports.a;
  if (!stackSave || !stackRestore || !setThrew || !given) return new WebAssembly.Instance(module, imports);

  /** What JavaScript has thrown, while that unwinds: WebAssembly catches it without seeing it. */
  let thrown = /** @type {unknown} */ (undefined);
  const recover = (/** @type {number} */ stack) => {
    // A C++ exception is its address. Anything else is a fault, and ends the compile.
    if (typeof thrown !== "number") return 0;
    thrown = undefined;
    solc[stackRestore](stack);
    solc[setThrew](1, 0);
    return 1;
  };
  // Those with a 64-bit argument are rare, and stay.
  const signature = (/** @type {any} */ one) => one?.name?.match(/^invoke_([vifd][ifd]*)$/)?.[1];
  const signatures = Object.values(given).flatMap((one) => signature(one) ?? []);
  /** @type {Record<string, any>} */
  const invokers = new WebAssembly.Instance(invokerModule(signatures), { a: { recover } }).exports;
  const replaced = Object.entries(given).map(([name, one]) => {
    const watched = (/** @type {unknown[]} */ ...values) => {
      try {
        const result = one(...values);
        thrown = undefined;
        return result;
      } catch (fault) {
        throw (thrown = fault);
      }
    };
    return [name, typeof one === "function" ? (invokers[signature(one)] ?? watched) : one];
  });
  const instance = new WebAssembly.Instance(module, { a: Object.fromEntries(replaced) });
  /** @type {Record<string, any>} */
  const solc = instance.exports;

  // Each module needs the other, so the invokers get a copy of the table, which never changes.
  // Its first entry is C's null pointer, and holds `stackSave` in the copy.
  const entries = Object.values({ ...given, ...solc });
  const table = /** @type {WebAssembly.Table} */ (entries.find((one) => one instanceof WebAssembly.Table));
  invokers.table.grow(table.length);
  for (let index = 1; index < table.length; index++) invokers.table.set(index, table.get(index));
  invokers.table.set(0, solc[stackSave]);
  return instance;
}

/**
 * A module with a table, and for each signature a function that calls an entry of it.
 * @param {string[]} signatures The result, then the parameters: void, int, float or double.
 * @returns {WebAssembly.Module}
 */
function invokerModule(signatures) {
  /** @type {(value: number) => number[]} */
  const number = (value) => (value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...number(value >> 7)]);
  const list = (/** @type {(number | number[])[]} */ items) => [...number(items.length), ...items.flat()];
  const name = (/** @type {string} */ text) => list([...Buffer.from(text)]);
  const section = (/** @type {number} */ id, /** @type {number[][]} */ items) => [id, ...list(list(items))];
  /** @type {Record<string, number[]>} */
  const types = { v: [], i: [0x7f], f: [0x7d], d: [0x7c] };
  /** @type {Record<string, number[]>} */
  const zeros = { v: [], i: [0x41, 0], f: [0x43, ...Array(4).fill(0)], d: [0x44, ...Array(8).fill(0)] };
  const type = (/** @type {string} */ [result, ...parameters]) =>
    [0x60, ...list(parameters.map((one) => types[one])), ...list(types[result])];
  const [TRY, CATCH_ALL, RETHROW, BR_IF, END, RETURN, CALL, CALL_INDIRECT, GET, SET, NO_RESULT] =
    [0x06, 0x19, 0x09, 0x0d, 0x0b, 0x0f, 0x10, 0x11, 0x20, 0x21, 0x40];
  // Types 0 and 1 are those of `stackSave` and `recover`. Then come each callee's and its invoker's.
  const body = (/** @type {string} */ signature, /** @type {number} */ at) => {
    const stack = number(signature.length);
    const parameters = [...signature].flatMap((_, index) => (index ? [GET, ...number(index)] : []));
    return list([
      list([[1, ...types.i]]),
      [...zeros.i, CALL_INDIRECT, 0, 0, SET, ...stack],
      [TRY, NO_RESULT, ...parameters, GET, 0, CALL_INDIRECT, ...number(2 + 2 * at), 0, RETURN],
      [CATCH_ALL, GET, ...stack, CALL, 0, BR_IF, 0, RETHROW, 0, END],
      [...zeros[signature[0]], END],
    ].flat());
  };
  const bytes = [
    [0, ...Buffer.from("asm"), 1, 0, 0, 0],
    section(1, ["i", "ii", ...signatures.flatMap((one) => [one, `${one[0]}i${one.slice(1)}`])].map(type)),
    section(2, [[...name("a"), ...name("recover"), 0, 1]]),
    section(3, signatures.map((_, at) => number(3 + 2 * at))),
    section(4, [[0x70, 0, 0]]),
    section(7, [[...name("table"), 1, 0], ...signatures.map((one, at) => [...name(one), 0, ...number(1 + at)])]),
    section(10, signatures.map(body)),
  ];
  return new WebAssembly.Module(new Uint8Array(bytes.flat()));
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
