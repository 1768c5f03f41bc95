// One page of a headless Chromium, driven through its DevTools protocol on a pipe.
import {spawn} from "node:child_process";
import {once} from "node:events";
import {mkdtempSync, rmSync} from "node:fs";
import {tmpdir} from "node:os";

export async function openChromium() {
  const profile = mkdtempSync(`${tmpdir()}/pteron-`);
  const child = spawn("chromium", [
    "--headless", "--no-sandbox", "--disable-background-networking", "--remote-debugging-pipe",
    "--window-size=1400,1000", `--user-data-dir=${profile}`,
  ], {stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"]});
  const waiting = new Map();
  const events = [];
  let unread = "";
  child.stdio[4].setEncoding("utf8").on("data", text => {
    const messages = (unread + text).split("\0");
    unread = messages.pop();
    for (const message of messages.map(each => JSON.parse(each)))
      (waiting.get(message.id) ?? (event => events.push(event)))(message);
  });

  let sessionId;
  const send = (method, params = {}, to = sessionId) => new Promise((resolve, reject) => {
    const id = waiting.size + 1;
    waiting.set(id, ({result, error}) => (error ? reject(new Error(error.message)) : resolve(result)));
    child.stdio[3].write(`${JSON.stringify({id, method, params, sessionId: to})}\0`);
  });
  const {targetId} = await send("Target.createTarget", {url: "about:blank"});
  ({sessionId} = await send("Target.attachToTarget", {targetId, flatten: true}));
  await send("Page.enable");
  await send("Network.enable");

  const evaluate = async (expression, to) => {
    const {result, exceptionDetails} =
      await send("Runtime.evaluate", {expression, awaitPromise: true, returnByValue: true}, to);
    if (exceptionDetails) throw new Error(exceptionDetails.exception.description);
    return result.value;
  };
  const until = async ask => {
    for (const end = Date.now() + 60_000; Date.now() < end; await new Promise(wake => setTimeout(wake, 50))) {
      const answer = await ask();
      if (answer) return answer;
    }
    throw new Error(`this never held: ${ask}`);
  };
  return {
    send, evaluate, until, events,
    async visit(url) {
      events.length = 0;
      await send("Page.navigate", {url});
      await until(() => events.some(({method}) => method === "Page.loadEventFired"));
    },
    async close() {
      sessionId = undefined;
      send("Browser.close");
      await once(child, "exit");
      rmSync(profile, {recursive: true, force: true, maxRetries: 10});
    },
  };
}
