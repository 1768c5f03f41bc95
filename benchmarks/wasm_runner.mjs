// Takes the package, a program and its inputs as JSON. Prints the median milliseconds of a run.
import {readFileSync} from "node:fs";

const [folder, path, inputsPath] = process.argv.slice(2);
const {load} = await import(`${folder}/index.js`);
const session = (await (await load({threads: 1})).open(readFileSync(path))).session();
const arrays = {float32: [Float32Array, Number], int64: [BigInt64Array, BigInt]};
const inputs = JSON.parse(readFileSync(inputsPath)).map(({dtype, shape, data}) =>
  ({shape, data: arrays[dtype][0].from(data, arrays[dtype][1])}));

// The first second goes to the engine's optimising compiler.
const times = [];
for (const start = performance.now(); performance.now() - start < 2500 || times.length < 3;) {
  const before = performance.now();
  session.run(inputs);
  if (before - start > 1500) times.push(performance.now() - before);
}
console.log(times.sort((a, b) => a - b)[times.length >> 1]);
