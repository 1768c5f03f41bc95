import {readFileSync} from "node:fs";
import {resolve} from "node:path";
import {fileURLToPath} from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BUILD = resolve(process.env.PTERON_WASM_BUILD ?? `${ROOT}/build/wasm`);

export const dataFile = name => readFileSync(`${ROOT}/tests/data/${name}`);

// Of a .npy file of version 1.
export function readFloats(path) {
  const file = readFileSync(path);
  return new Float32Array(new Uint8Array(file.subarray(10 + file.readUInt16LE(8))).buffer);
}
