// Passing values to and from the C API. Pointers and sizes have 32 bits.

export class PteronError extends Error {
  name = "PteronError";

  constructor(message, code = 3) {
    super(message);
    this.code = code;
  }
}

const EXHAUSTED = 8;
const LARGEST_BLOCK = 2 ** 31 - 1;
const ALIGNMENT = 64;
// A pteron_tensor is {dtype, rank, shape, data}.
export const TENSOR_BYTES = 16;

// A dtype's number and array. The first row with an array is what that array means by itself.
const DTYPES = [
  ["uint8", 0, Uint8Array], ["int8", 1, Int8Array], ["int16", 2, Int16Array],
  ["int32", 3, Int32Array], ["int64", 4, BigInt64Array], ["float32", 6, Float32Array],
  ["float64", 7, Float64Array], ["uint16", 27, Uint16Array], ["uint32", 28, Uint32Array],
  ["uint64", 29, BigUint64Array], ["float16", 5, Uint16Array], ["bfloat16", 15, Uint16Array],
  ["bool", 11, Uint8Array], ["complex64", 9, Float32Array, 2], ["complex128", 10, Float64Array, 2],
].map(([name, number, array, parts = 1]) => ({name, number, array, parts}));

const countOf = (shape, type) => shape.reduce((count, size) => count * size, type.parts);

// Arrays may come from another realm, where `instanceof` fails.
function kindOf(data) {
  const kind = ArrayBuffer.isView(data) ? data[Symbol.toStringTag] : undefined;
  return kind === "Uint8ClampedArray" ? "Uint8Array" : kind;
}

export class Heap {
  #temporary = [];

  constructor(module) {
    this.module = module;
  }

  // Any call may replace the buffer, so no view is kept.
  bytes(at, size) {
    return new Uint8Array(this.module.wasmMemory.buffer, at, size);
  }

  words(at, count) {
    return new Uint32Array(this.module.wasmMemory.buffer, at, count);
  }

  // `block` is for free, and `at` is aligned.
  allocate(size) {
    const block = size <= LARGEST_BLOCK ? this.module._malloc(size + ALIGNMENT) >>> 0 : 0;
    if (block === 0)
      throw new PteronError(`cannot allocate ${size} bytes; WebAssembly takes at most 2 GiB at once`, EXHAUSTED);
    return {block, at: Math.ceil(block / ALIGNMENT) * ALIGNMENT, size};
  }

  // What `room`, `copy` and `text` give lasts until `body` returns.
  scope(body) {
    const outer = this.#temporary;
    this.#temporary = [];
    try {
      return body();
    } finally {
      for (const block of this.#temporary) this.module._free(block);
      this.#temporary = outer;
    }
  }

  room(size) {
    const {block, at} = this.allocate(size);
    this.#temporary.push(block);
    return at;
  }

  copy(view) {
    const at = this.room(view.byteLength);
    this.bytes(at, view.byteLength).set(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
    return at;
  }

  text(string) {
    if (string.includes("\0")) throw new PteronError("a name cannot hold a NUL");
    return this.copy(new TextEncoder().encode(`${string}\0`));
  }

  readText(pointer) {
    const rest = this.bytes(pointer >>> 0);
    // A decoder refuses shared memory.
    return new TextDecoder().decode(rest.slice(0, rest.indexOf(0)));
  }

  // Throws a pteron_error, if it is one.
  check(error) {
    if (error === 0) return;
    const thrown = new PteronError(
      this.readText(this.module._pteron_error_message(error)), this.module._pteron_error_code(error));
    this.module._pteron_error_free(error);
    throw thrown;
  }

  // Calls a function whose last argument takes a pointer, and returns that.
  create(make, ...before) {
    return this.scope(() => {
      const out = this.room(4);
      this.check(make(...before, out));
      return this.words(out, 1)[0];
    });
  }

  // `spec` is the input that it is for. A plain array of numbers gets that input's dtype.
  writeTensor(at, tensor, spec) {
    const fail = cause => {
      throw new PteronError(`input '${spec.name}': ${cause}`);
    };
    const wanted = DTYPES.find(each => each.name === spec.dtype);
    let {data, shape = spec.shape, dtype} = tensor?.data === undefined ? {data: tensor} : tensor;
    if (Array.isArray(data)) {
      const type = DTYPES.find(each => each.name === dtype) ?? wanted;
      const exact = type.array.name.startsWith("Big") ? BigInt : Number;
      const given = data;
      const isReal = type.array.name.startsWith("Float");
      if (type.name.endsWith("float16")) fail(`give the bits of ${type.name} in a Uint16Array`);
      const isNumber = each => typeof each === "bigint" || typeof each === "boolean" ||
        (isReal ? typeof each === "number" : Number.isInteger(each));
      if (!given.every(isNumber)) fail(`the array must be flat, and hold only ${type.name} values`);
      data = type.array.from(given, exact);
      if (!isReal && data.some((each, i) => each !== exact(given[i]))) fail(`a value does not fit ${type.name}`);
    }
    const holds = type => type.array.name === kindOf(data);
    const type = [wanted, ...DTYPES].find(each => holds(each) && (dtype ?? each.name) === each.name);
    if (!type) fail(`its data is not a typed array of ${dtype ?? spec.dtype}`);
    if (!Array.isArray(shape) || !shape.every(size => Number.isSafeInteger(size) && size >= 0))
      fail(`it needs a shape of whole numbers, not [${shape}]`);
    if (countOf(shape, type) !== data.length)
      fail(`the shape [${shape}] needs ${countOf(shape, type)} numbers, not ${data.length}`);
    const fields = [type.number, shape.length, this.copy(BigInt64Array.from(shape, BigInt)), this.copy(data)];
    this.words(at, 4).set(fields);
  }

  readType(at) {
    const [number, rank, sizes] = this.words(at, 3);
    const type = DTYPES.find(each => each.number === number);
    if (!type) throw new PteronError(`JavaScript has no array for the dtype ${number}`, 12);
    return {type, shape: Array.from(new BigInt64Array(this.bytes(sizes, 8 * rank).slice().buffer), Number)};
  }

  // The result is a copy.
  readTensor(at) {
    const {type, shape} = this.readType(at);
    const bytes = this.bytes(this.words(at, 4)[3], countOf(shape, type) * type.array.BYTES_PER_ELEMENT);
    return {dtype: type.name, shape, data: new type.array(bytes.slice().buffer)};
  }
}
