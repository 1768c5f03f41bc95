// index.d.ts has the contracts.
import {Heap, PteronError, TENSOR_BYTES} from "./heap.js";

export {PteronError};

const NOT_FOUND = 5;
const MOST_THREADS = 64;
// A page cannot tell fast cores from slow ones, and a device seldom has more fast ones than this.
const MOST_THREADS_BY_DEFAULT = 4;

export async function load({threads, locateFile} = {}) {
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1 && threads <= MOST_THREADS))
    throw new PteronError(`the thread count must be from 1 to ${MOST_THREADS}, not ${threads}`);
  const mayShare = globalThis.crossOriginIsolated ?? typeof SharedArrayBuffer === "function";
  const denied = threads > 1 && !mayShare
    ? [`cannot start ${threads} threads: the page is not cross-origin isolated`] : [];
  const wanted = threads ?? Math.min(await countCpus(), MOST_THREADS_BY_DEFAULT);
  const count = mayShare ? wanted : 1;
  const {default: create} = await (count > 1 ? import("./pteron-threads.js") : import("./pteron-single.js"));
  return new Runtime(new Heap(await create({workers: count - 1, ...(locateFile && {locateFile})})), count, denied);
}

async function countCpus() {
  return globalThis.navigator?.hardwareConcurrency ??
    (await import(/* webpackIgnore: true */ "node:os")).availableParallelism?.() ?? 1;
}

// Something in the module's memory, which is freed when its last user has let go.
class Shared {
  #users = 1;
  #free;

  constructor(free) {
    this.#free = free;
  }

  retain() {
    ++this.#users;
    return this;
  }

  release() {
    if (--this.#users === 0) this.#free();
  }
}

class Handle {
  #pointer;
  #free;

  constructor(pointer, free) {
    this.#pointer = pointer;
    this.#free = free;
  }

  get pointer() {
    if (this.#pointer === 0) throw new PteronError("it has been closed", 9);
    return this.#pointer;
  }

  close() {
    if (this.#pointer !== 0) this.#free(this.#pointer);
    this.#pointer = 0;
  }
}

const handles = new WeakMap();
const pointerOf = object => handles.get(object).pointer;

class Closeable {
  close() {
    handles.get(this).close();
  }

  [Symbol.dispose ?? Symbol.for("Symbol.dispose")]() {
    this.close();
  }
}

class Runtime {
  #heap;
  #pool;

  constructor(heap, threads, deniedSettings) {
    const c = heap.module;
    const options = heap.create(c._pteron_pool_options_create);
    heap.check(c._pteron_pool_options_set_threads(options, threads));
    this.#heap = heap;
    this.#pool = heap.create(c._pteron_pool_create, options);
    c._pteron_pool_options_free(options);
    Object.assign(this, {threads, deniedSettings, version: heap.readText(c._pteron_version())});
  }

  async open(source, {data = [], verifyChecksums = false} = {}) {
    const heap = this.#heap;
    const c = heap.module;
    const blocks = [];
    const files = new Shared(() => blocks.forEach(({block}) => c._free(block)));
    const options = heap.create(c._pteron_open_options_create);
    try {
      for (const each of [source, ...data]) await this.#read(await each, blocks);
      const [program, ...rest] = blocks;
      for (const {at, size} of rest) heap.check(c._pteron_open_options_add_data_memory(options, at, size));
      heap.check(c._pteron_open_options_set_verify_checksums(options, verifyChecksums));
      const pointer = heap.create(c._pteron_program_open_memory, program.at, program.size, options);
      return new Program(heap, this.#pool, pointer, files);
    } catch (error) {
      files.release();
      throw error;
    } finally {
      c._pteron_open_options_free(options);
    }
  }

  // A file streams into the module's memory, so that no second copy of it is held.
  async #read(source, blocks) {
    const heap = this.#heap;
    if (typeof source?.blob === "function") {
      if (!source.ok) throw new PteronError(`${source.url}: the server answered ${source.status}`, NOT_FOUND);
      source = await source.blob();
    }
    if (typeof source?.stream === "function") {
      blocks.push(heap.allocate(source.size));
      const reader = source.stream().getReader();
      for (let {at} = blocks.at(-1), piece; !(piece = await reader.read()).done; at += piece.value.length)
        heap.bytes(at, piece.value.length).set(piece.value);
      return;
    }
    if (typeof source?.byteLength !== "number")
      throw new PteronError("a file is a Response, a Blob, an ArrayBuffer or a typed array");
    blocks.push(heap.allocate(source.byteLength));
    heap.bytes(blocks.at(-1).at, source.byteLength)
      .set(new Uint8Array(source.buffer ?? source, source.byteOffset, source.byteLength));
  }
}

class Program extends Closeable {
  #heap;
  #pool;
  #files;

  constructor(heap, pool, pointer, files) {
    super();
    const c = heap.module;
    [this.#heap, this.#pool, this.#files] = [heap, pool, files];
    handles.set(this, new Handle(pointer, () => {
      c._pteron_program_free(pointer);
      files.release();
    }));
    const names = (count, name) => Array.from({length: count(pointer)}, (_, i) => heap.readText(name(pointer, i)));
    this.methods = names(c._pteron_program_method_count, c._pteron_program_method_name);
    this.attachments = names(c._pteron_program_attachment_count, c._pteron_program_attachment_name);
  }

  attachment(name) {
    const heap = this.#heap;
    return heap.scope(() => {
      const out = heap.room(8);
      heap.check(heap.module._pteron_program_attachment(pointerOf(this), heap.text(name), out, out + 4));
      return heap.bytes(...heap.words(out, 2)).slice();
    });
  }

  metadata(key, index = 0) {
    const heap = this.#heap;
    return heap.scope(() => {
      const out = heap.room(TENSOR_BYTES);
      heap.check(heap.module._pteron_program_metadata(pointerOf(this), heap.text(key), index, out));
      return heap.readTensor(out);
    });
  }

  session({method = "", seed, memoryLimit, shareStateWith} = {}) {
    const heap = this.#heap;
    const c = heap.module;
    const options = heap.create(c._pteron_session_options_create);
    try {
      heap.scope(() => heap.check(c._pteron_session_options_set_method(options, heap.text(method))));
      heap.check(c._pteron_session_options_set_pool(options, this.#pool));
      if (seed !== undefined) heap.check(c._pteron_session_options_set_seed(options, BigInt(seed)));
      if (memoryLimit !== undefined)
        heap.check(c._pteron_session_options_set_memory_limit(options, BigInt(memoryLimit)));
      if (shareStateWith) {
        if (!Session.livesIn(shareStateWith, heap)) throw new PteronError("only sessions of one runtime share state");
        heap.check(c._pteron_session_options_set_state(options, pointerOf(shareStateWith.state)));
      }
      const pointer = heap.create(c._pteron_session_create, pointerOf(this), options);
      return new Session(heap, pointer, this.#files, shareStateWith);
    } finally {
      c._pteron_session_options_free(options);
    }
  }
}

// A state's first values lie in the files of the programs that have used it.
class StateFiles extends Shared {
  #all;

  constructor() {
    const all = new Set();
    super(() => all.forEach(files => files.release()));
    this.#all = all;
  }

  add(files) {
    if (!this.#all.has(files)) this.#all.add(files.retain());
  }
}

class Session extends Closeable {
  #heap;
  #files;

  static livesIn(session, heap) {
    return session.#heap === heap;
  }

  constructor(heap, pointer, files, sharer) {
    super();
    const c = heap.module;
    this.#heap = heap;
    this.state = new State(heap, heap.create(c._pteron_session_state, pointer));
    this.#files = sharer?.#files.retain() ?? new StateFiles();
    this.#files.add(files);
    handles.set(this, new Handle(pointer, () => {
      handles.get(this.state).close();
      c._pteron_session_free(pointer);
      this.#files.release();
    }));
    const specs = (count, describe) => Array.from({length: count(pointer)}, (_, i) => heap.scope(() => {
      const out = heap.room(TENSOR_BYTES + 4);
      heap.check(describe(pointer, i, out + TENSOR_BYTES, out));
      const {type, shape} = heap.readType(out);
      return {name: heap.readText(heap.words(out + TENSOR_BYTES, 1)[0]), dtype: type.name, shape};
    }));
    this.inputs = specs(c._pteron_session_input_count, c._pteron_session_input);
    this.outputs = specs(c._pteron_session_output_count, c._pteron_session_output);
    this.threads = c._pteron_session_thread_count(pointer);
  }

  run(inputs) {
    const heap = this.#heap;
    const inOrder = Array.isArray(inputs);
    const list = inOrder ? inputs : this.#inOrder(inputs);
    if (list.length !== this.inputs.length)
      throw new PteronError(`the method takes ${this.inputs.length} inputs, not ${list.length}`);
    return heap.scope(() => {
      const given = heap.room(TENSOR_BYTES * list.length);
      const results = heap.room(TENSOR_BYTES * this.outputs.length);
      this.inputs.forEach((spec, i) => heap.writeTensor(given + TENSOR_BYTES * i, list[i], spec));
      heap.check(heap.module._pteron_session_run(pointerOf(this), given, list.length, results, this.outputs.length, 0));
      const tensors = this.outputs.map((_, i) => heap.readTensor(results + TENSOR_BYTES * i));
      return inOrder ? tensors : Object.fromEntries(this.outputs.map(({name}, i) => [name, tensors[i]]));
    });
  }

  #inOrder(named) {
    const names = this.inputs.map(({name}) => name);
    const unknown = Object.keys(named).find(name => !names.includes(name));
    if (unknown !== undefined)
      throw new PteronError(`there is no input '${unknown}'; the method has '${names.join("', '")}'`);
    const absent = names.find(name => !Object.hasOwn(named, name));
    if (absent !== undefined) throw new PteronError(`input '${absent}' is missing`);
    return names.map(name => named[name]);
  }
}

class State {
  #heap;

  constructor(heap, pointer) {
    this.#heap = heap;
    handles.set(this, new Handle(pointer, heap.module._pteron_state_free));
  }

  get length() {
    return Number(this.#heap.module._pteron_state_length(pointerOf(this)));
  }

  reset() {
    this.#heap.module._pteron_state_reset(pointerOf(this));
  }

  truncate(length) {
    this.#heap.check(this.#heap.module._pteron_state_truncate(pointerOf(this), BigInt(length), 0));
  }

  save() {
    const heap = this.#heap;
    return heap.scope(() => {
      const out = heap.room(8);
      heap.check(heap.module._pteron_state_save(pointerOf(this), out));
      const [at, size] = heap.words(out, 2);
      const saved = heap.bytes(at, size).slice();
      heap.module._pteron_saved_state_free(at);
      return saved;
    });
  }

  restore(saved) {
    const heap = this.#heap;
    heap.scope(() => heap.check(heap.module._pteron_state_restore(pointerOf(this), heap.copy(saved), saved.byteLength)));
  }
}
