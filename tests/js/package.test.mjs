// The package in Node. PTERON_WASM_BUILD is the build folder.
import assert from "node:assert/strict";
import {execFileSync} from "node:child_process";
import * as fs from "node:fs";
import {tmpdir} from "node:os";
import {test} from "node:test";
import {gzipSync} from "node:zlib";

import {BUILD, dataFile, readFloats, ROOT} from "./files.mjs";

const {load, PteronError} = await import(`${BUILD}/package/index.js`);
const runtime = await load({threads: 1});
const digits = dataFile("0.1/digits-native.pte");
const seven = {data: readFloats(`${ROOT}/examples/digits/seven.npy`), shape: [1, 1, 8, 8]};

function assertNear(actual, expected) {
  assert.equal(actual.length, expected.length);
  actual.forEach((value, i) => assert.ok(Math.abs(value - expected[i]) <= 1e-5, `${value}, not ${expected[i]}`));
}

test("it runs by name or in order, from each kind of source", async () => {
  const copy = new Uint8Array(digits);
  for (const source of [digits, copy.buffer, new Blob([digits]), Promise.resolve(new Response(digits))]) {
    const program = await runtime.open(source, {verifyChecksums: true});
    const session = program.session();
    assert.deepEqual(program.methods, ["forward"]);
    program.close();
    assert.deepEqual(session.inputs, [{name: "image", dtype: "float32", shape: [-1, 1, 8, 8]}]);
    const [scores] = session.run([seven]);
    assert.deepEqual(scores.shape, [1, 10]);
    assert.equal(scores.data.indexOf(Math.max(...scores.data)), 7);
    assert.deepEqual(session.run({image: {...seven, data: [...seven.data]}}), {[session.outputs[0].name]: scores});
    session.close();
  }
});

test("each backend's files give ONNX Runtime's results, with external weights too", async () => {
  const input = {data: readFloats(`${ROOT}/tests/data/0.1/input.npy`), shape: [2, 2, 4, 4]};
  for (const backend of ["native", "portable", "xnnpack"]) {
    const name = `0.1/small-${backend}-external`;
    const program = await runtime.open(dataFile(`${name}.pte`), {data: [dataFile(`${name}.ptd`)]});
    assertNear(program.session().run([input])[0].data, readFloats(`${ROOT}/tests/data/0.1/small.npy`));
  }
});

test("threads give the same bits", async () => {
  const batch = {data: Float32Array.from({length: 256 * 64}, (_, i) => i % 17), shape: [256, 1, 8, 8]};
  const session = (await (await load({threads: 3})).open(digits)).session();
  assert.equal(session.threads, 3);
  const expected = (await runtime.open(digits)).session().run([batch]);
  for (let i = 0; i < 20; ++i) assert.deepEqual(session.run([batch]), expected);
});

test("state is kept, shared, saved and reset", async () => {
  const program = await runtime.open(dataFile("0.1/counter-native.pte"));
  const input = [readFloats(`${ROOT}/tests/data/0.1/input.npy`)];
  const second = readFloats(`${ROOT}/tests/data/0.1/counter.npy`);
  const session = program.session();
  const first = session.run(input);
  const saved = session.state.save();
  assertNear(program.session({shareStateWith: session}).run(input)[0].data, second);
  session.state.restore(saved);
  assertNear(session.run(input)[0].data, second);
  session.state.reset();
  assert.deepEqual(session.run(input), first);
});

test("a shared state keeps its first value when the program that gave it is closed", async () => {
  const folder = fs.mkdtempSync(`${tmpdir()}/pteron-`);
  const model = `${ROOT}/tests/data/samples/state.pt2`;
  execFileSync(process.execPath, [`${BUILD}/bin/pteron.js`, "convert", model, "-o", `${folder}/state.pte`]);
  const file = fs.readFileSync(`${folder}/state.pte`);
  fs.rmSync(folder, {recursive: true});

  const own = await load({threads: 1});
  const giver = await own.open(file);
  const first = giver.session();
  const second = (await own.open(file)).session({shareStateWith: first});
  const fresh = second.state.save();
  first.close();
  giver.close();
  // These would take the freed memory.
  await assert.rejects(own.open(Buffer.alloc(file.length, 7), {data: Array(50).fill(Buffer.alloc(file.length, 7))}));
  second.state.reset();
  assert.deepEqual(second.state.save(), fresh);
});

test("it gives methods and attachments", async () => {
  const program = await runtime.open(dataFile("0.2/methods.pte"));
  assert.deepEqual(program.methods, ["forward", "second"]);
  assert.deepEqual(program.attachments, ["wörter"]);
  assert.equal(new TextDecoder().decode(program.attachment("wörter")), "one two");
  assert.throws(() => program.metadata("absent"), {code: 5});
});

test("bad input gets an error that names the cause, and the session goes on", async () => {
  await assert.rejects(runtime.open(digits.subarray(0, 300)), PteronError);
  await assert.rejects(runtime.open("model.pte"), /a file is a Response/);
  await assert.rejects(runtime.open(new Response("", {status: 404})), /404/);
  await assert.rejects(runtime.open({byteLength: 2 ** 32 + 8}), /at most 2 GiB/);
  await assert.rejects(load({threads: 0}), /thread count/);
  const program = await runtime.open(digits);
  assert.throws(() => program.session({method: "other"}), /no method 'other'/);
  const session = program.session();
  const expected = session.run([seven]);
  for (const [inputs, message] of [
    [{picture: seven}, /no input 'picture'/],
    [{}, /'image' is missing/],
    [[], /takes 1 inputs, not 0/],
    [[seven.data], /needs a shape/],
    [[{...seven, shape: [2, 1, 8, 8]}], /needs 128 numbers, not 64/],
    [[{...seven, shape: [1, 1, 4, 16]}], /image/],
    [[{...seven, data: new Int32Array(64)}], /int32/],
    [[{...seven, data: [[1, 2]]}], /must be flat/],
  ]) {
    assert.throws(() => session.run(inputs), {name: "PteronError", message});
  }
  assert.deepEqual(session.run([seven]), expected);
  session.close();
  session.close();
  assert.throws(() => session.run([seven]), /closed/);
});

test("closing gives the memory back", async () => {
  // Together, these would not fit in WebAssembly's 4 GiB.
  const padded = Buffer.concat([digits, Buffer.alloc(100 << 20)]);
  for (let i = 0; i < 45; ++i) {
    const program = await runtime.open(padded);
    const session = program.session();
    program.close();
    session.close();
  }
});

test("the types take right calls, and refuse wrong ones", () => {
  const folder = fs.mkdtempSync(`${tmpdir()}/pteron-`);
  fs.cpSync(`${BUILD}/package`, `${folder}/node_modules/pteron`, {recursive: true});
  fs.copyFileSync(`${ROOT}/tests/js/types.mts`, `${folder}/types.mts`);
  const flags = ["--strict", "--noEmit", "--target", "es2022", "--module", "node16"];
  execFileSync("tsc", [...flags, "types.mts"], {cwd: folder, stdio: "inherit"});
  fs.rmSync(folder, {recursive: true});
});

test("the runtime is at most 1.5 MB, compressed", context => {
  for (const name of ["pteron-single", "pteron-threads"]) {
    const files = [`${name}.wasm`, `${name}.js`, "index.js", "heap.js"];
    const size = files.reduce((sum, file) => sum + gzipSync(fs.readFileSync(`${BUILD}/package/${file}`)).length, 0);
    context.diagnostic(`${name}: ${size} bytes`);
    assert.ok(size <= 1.5e6);
  }
});
