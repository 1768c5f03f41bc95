export type DType =
  | "bool" | "uint8" | "int8" | "uint16" | "int16" | "uint32" | "int32" | "uint64" | "int64"
  | "float16" | "bfloat16" | "float32" | "float64" | "complex64" | "complex128";

/** Floats of 16 bits are their bits in a Uint16Array. A complex number takes two elements. */
export type TypedArray =
  | Uint8Array | Uint8ClampedArray | Int8Array | Uint16Array | Int16Array | Uint32Array | Int32Array
  | BigUint64Array | BigInt64Array | Float32Array | Float64Array;

/** Dense and row-major. */
export interface Tensor {
  dtype: DType;
  shape: number[];
  data: TypedArray;
}

/** A plain array is converted to the input's dtype. */
export type Elements = TypedArray | readonly (number | bigint | boolean)[];

/** The shape may be left out where the model fixes it. */
export type Input = Elements | {data: Elements; shape?: readonly number[]; dtype?: DType};

export interface TensorSpec {
  readonly name: string;
  readonly dtype: DType;
  /** A size that is not fixed is -1. */
  readonly shape: readonly number[];
}

export declare class PteronError extends Error {
  /** As in the C API: 3 invalid, 5 not found, 8 out of memory, 12 unsupported, 15 damaged. */
  readonly code: number;
}

export interface LoadOptions {
  /** With the calling one. By default one for each CPU, up to 4, where the page allows threads. */
  threads?: number;
  /** Gives the URL of a .wasm file, if a bundler has moved it. */
  locateFile?: (name: string) => string;
}

/** Loads the WebAssembly module and starts its threads, which all its sessions share. */
export declare function load(options?: LoadOptions): Promise<Runtime>;

/** It is copied once, into the module's memory. It may have up to 2 GiB. */
export type Source = Response | Blob | ArrayBuffer | ArrayBufferView;

export interface OpenOptions {
  /** The .ptd files with the program's external tensors. */
  data?: readonly (Source | Promise<Source>)[];
  verifyChecksums?: boolean;
}

export interface Runtime {
  readonly version: string;
  readonly threads: number;
  /** One message for each setting that the page refused. */
  readonly deniedSettings: readonly string[];
  open(source: Source | Promise<Source>, options?: OpenOptions): Promise<Program>;
}

export interface SessionOptions {
  /** By default "forward", or the only method. */
  method?: string;
  /** Makes random numbers repeatable. */
  seed?: number | bigint;
  /** Caps the bytes of arenas, scratch space and state. */
  memoryLimit?: number;
  /** A session whose state this one is to share, such as one of another method. */
  shareStateWith?: Session;
}

export interface Program {
  readonly methods: readonly string[];
  /** The names of the files that travel with the model. */
  readonly attachments: readonly string[];
  attachment(name: string): Uint8Array;
  /** A scalar has an empty shape, and a string is its UTF-8 bytes. */
  metadata(key: string, index?: number): Tensor;
  session(options?: SessionOptions): Session;
  /** Its memory is freed once its sessions are closed too. The garbage collector does not do it. */
  close(): void;
}

export interface Session {
  readonly inputs: readonly TensorSpec[];
  readonly outputs: readonly TensorSpec[];
  readonly threads: number;
  readonly state: State;
  /** It blocks until the run has ended, so a slow model belongs in a worker. Results are copies. */
  run(inputs: readonly Input[]): Tensor[];
  run(inputs: Readonly<Record<string, Input>>): Record<string, Tensor>;
  close(): void;
}

/** What the model keeps from one run to the next. */
export interface State {
  /** The positions in the longest cache. */
  readonly length: number;
  reset(): void;
  truncate(length: number): void;
  save(): Uint8Array;
  restore(saved: Uint8Array): void;
}
