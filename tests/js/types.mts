// Only type-checked.
import {load, PteronError, type Tensor} from "pteron";

const runtime = await load({threads: 2});
const program = await runtime.open(fetch("model.pte"), {data: [new Uint8Array(4)]});
const session = program.session({method: program.methods[0]});
const list: Tensor[] = session.run([new Float32Array(4), {data: [1, 2], shape: [2]}]);
const named: Record<string, Tensor> = session.run({ids: list[0]});
session.state.truncate(named.logits.shape[1]);
export const codeOf = (error: unknown): number => (error instanceof PteronError ? error.code : 0);

// @ts-expect-error: a path is no source
await runtime.open("model.pte");
// @ts-expect-error: there is no such dtype
session.run([{data: [1], dtype: "float"}]);
