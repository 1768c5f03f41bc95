// The package and the page in Chromium.
import assert from "node:assert/strict";
import {once} from "node:events";
import * as fs from "node:fs";
import {createServer} from "node:http";
import {tmpdir} from "node:os";
import {test} from "node:test";
import {pathToFileURL} from "node:url";

import {openChromium} from "./chromium.mjs";
import {BUILD, dataFile, readFloats, ROOT} from "./files.mjs";

function inChromium(name, body) {
  test(name, {timeout: 300_000}, async () => {
    const browser = await openChromium();
    try {
      await body(browser);
    } finally {
      await browser.close();
    }
  });
}

async function serve(isolated) {
  const files = new Map(fs.readdirSync(`${BUILD}/package`).map(name => [`/${name}`, fs.readFileSync(`${BUILD}/package/${name}`)]));
  files.set("/", "<!doctype html>").set("/digits.pte", dataFile("0.1/digits-native.pte"));
  const server = createServer(({url}, response) => {
    response.writeHead(files.has(url) ? 200 : 404, {
      "Content-Type": {js: "text/javascript", wasm: "application/wasm"}[url.split(".").pop()] ?? "text/html",
      ...(isolated && {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}),
    });
    response.end(files.get(url));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}

// Runs in the page, or in a worker of it.
async function classify(origin, pixels) {
  const runtime = await (await import(`${origin}/index.js`)).load({threads: 2});
  const session = (await runtime.open(fetch(`${origin}/digits.pte`))).session();
  const images = {data: Float32Array.from({length: 200 * 64}, (_, i) => pixels[i % 64]), shape: [200, 1, 8, 8]};
  const digits = new Set();
  for (let run = 0; run < 10; ++run) {
    const scores = session.run([images])[0].data;
    for (let at = 0; at < scores.length; at += 10)
      digits.add(scores.indexOf(Math.max(...scores.subarray(at, at + 10)), at) - at);
  }
  return {digits: [...digits], threads: session.threads, denied: runtime.deniedSettings};
}

for (const isolated of [true, false]) {
  inChromium(`the package ${isolated ? "has threads in an isolated page" : "says why it has no threads"}`, async browser => {
    await browser.visit(await serve(isolated));
    const call = `(${classify})(location.origin, [${readFloats(`${ROOT}/examples/digits/seven.npy`)}])`;
    const expected = isolated ? {digits: [7], threads: 2, denied: []}
      : {digits: [7], threads: 1, denied: ["cannot start 2 threads: the page is not cross-origin isolated"]};
    assert.deepEqual(await browser.evaluate(call), expected);
    const script = JSON.stringify(`${call}.then(postMessage, error => postMessage(String(error)))`);
    assert.deepEqual(await browser.evaluate(`new Promise(answer => {
      new Worker(URL.createObjectURL(new Blob([${script}], {type: "text/javascript"}))).onmessage =
        ({data}) => answer(data);
    })`), expected);
  });
}

async function drop(browser, path) {
  const data = {items: [], files: [path], dragOperationsMask: 1};
  for (const type of ["dragEnter", "dragOver", "drop"])
    await browser.send("Input.dispatchDragEvent", {type, x: 40, y: 30, data});
}

async function reportText(browser) {
  // A sandboxed frame has a process of its own.
  const {targetInfos} = await browser.send("Target.getTargets");
  const {targetId} = targetInfos.find(({type}) => type === "iframe") ?? {};
  try {
    const {sessionId} = await browser.send("Target.attachToTarget", {targetId, flatten: true});
    return await browser.evaluate("document.body.innerText", sessionId);
  } catch {
    return "";  // it is between two documents
  }
}

inChromium("the page shows a dropped file, and sends nothing", async browser => {
  const page = pathToFileURL(`${BUILD}/dump.html`).href;
  await browser.visit(page);
  const folder = fs.mkdtempSync(`${tmpdir()}/pteron-`);
  const marked = `${folder}/<b>é.pte`;
  fs.writeFileSync(marked, dataFile("0.1/digits-native.pte"));
  for (const [path, ...expected] of [
    [marked, "<b>é.pte", "pteron::convolution"],
    [`${ROOT}/tests/data/samples/two.safetensors`, "two.safetensors", "int64[3]"],
    [`${ROOT}/tests/data/samples/one.gguf`, "one.gguf", "float32[2, 4]"],
  ]) {
    await drop(browser, path);
    await browser.until(async () => {
      const text = await reportText(browser);
      return expected.every(each => text.includes(each));
    });
  }
  fs.writeFileSync(marked, dataFile("0.1/digits-native.pte").subarray(0, 300));
  await drop(browser, marked);
  assert.match(await browser.until(() => browser.evaluate("document.querySelector('.error')?.textContent")), /^<b>é\.pte: /);
  fs.rmSync(folder, {recursive: true});
  const requested = browser.events.filter(({method}) => method === "Network.requestWillBeSent").map(({params}) => params.request.url);
  assert.deepEqual(requested.filter(url => !url.startsWith("blob:")), [page]);
});
