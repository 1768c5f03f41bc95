package pteron;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Objects;
import java.util.function.LongFunction;

/** The memory, the threads and the state for running one method. Its runs take turns. */
public final class Session implements AutoCloseable {
  /** The C++ header session.h has each contract. */
  public static final class Options {
    private String method = "";
    private int threads;
    private Handle pool;
    private Handle sharesStateWith;
    private Object turns;
    private long memoryLimit = Long.MAX_VALUE;

    public Options method(String name) {
      method = name;
      return this;
    }

    public Options threads(int count) {
      threads = count;
      return this;
    }

    /** Without one, the session has workers of its own, which the JVM does not see. */
    public Options pool(ThreadPool shared) {
      pool = shared.handle;
      return this;
    }

    public Options shareStateWith(Session other) {
      sharesStateWith = other.handle;
      turns = other.turns;
      return this;
    }

    public Options memoryLimit(long bytes) {
      memoryLimit = bytes;
      return this;
    }
  }

  private final Handle handle;
  // Common to the sessions that share state, since a result may point into that until it is copied.
  private final Object turns;
  private final List<String> outputNames;
  private final List<TensorSpec> inputs;
  private final List<TensorSpec> outputs;
  private volatile ByteBuffer[] lastInputs;

  public Session(Program program) {
    this(program, new Options());
  }

  public Session(Program program, Options options) {
    long address = program.handle.get(opened -> create(opened, options));
    handle = new Handle(address, Native::freeSession);
    turns = options.turns != null ? options.turns : new Object();
    try {
      List<String> inputNames = Native.decode(Native.specNames(address, false));
      outputNames = Native.decode(Native.specNames(address, true));
      inputs = TensorSpec.listOf(inputNames, Native.specTypes(address, false));
      outputs = TensorSpec.listOf(outputNames, Native.specTypes(address, true));
    } catch (RuntimeException error) {
      handle.close();
      throw error;
    }
  }

  private static long create(long program, Options options) {
    byte[] method = Native.encode(options.method);
    return Handle.get(
        options.pool,
        pool ->
            Handle.get(
                options.sharesStateWith,
                other ->
                    Native.createSession(
                        program, method, options.threads, pool, other, options.memoryLimit)));
  }

  public List<TensorSpec> getInputs() {
    return inputs;
  }

  public List<TensorSpec> getOutputs() {
    return outputs;
  }

  public int getThreadCount() {
    return handle.get(Native::sessionThreads);
  }

  /** The inputs are in the signature's order, and are read in place. Each result is new. */
  public Tensor[] run(Tensor... given) {
    return run(given, new ByteBuffer[0]);
  }

  /** Writes the results to direct buffers, one for each, from their positions on. */
  public Tensor[] run(Tensor[] given, ByteBuffer[] into) {
    Tensor[] tensors = given.clone();
    ByteBuffer[] sources = new ByteBuffer[tensors.length];
    for (int i = 0; i < tensors.length; ++i) sources[i] = tensors[i].getBuffer();
    ByteBuffer[] targets = new ByteBuffer[into.length];
    for (int i = 0; i < into.length; ++i) {
      targets[i] = Native.slice(into[i]);
      if (targets[i].isReadOnly()) throw new IllegalArgumentException("buffer " + i + " is read-only");
    }
    return inTurn(
        session -> {
          List<TensorSpec> types =
              TensorSpec.listOf(outputNames, Native.run(session, typesOf(tensors), sources, targets));
          Tensor[] results = new Tensor[types.size()];
          for (int i = 0; i < results.length; ++i) {
            TensorSpec type = types.get(i);
            if (targets.length > 0) {
              results[i] = new Tensor(type.getDtype(), targets[i], type.getShape());
            } else {
              results[i] = Tensor.allocate(type.getDtype(), type.getShape());
              Native.copyResult(session, i, results[i].getBuffer());
            }
          }
          // A result may repeat an input, whose memory must not be collected before the copy.
          lastInputs = sources;
          return results;
        });
  }

  /** From any thread. Ends the run in progress or, if there is none, the next one. */
  public void cancel() {
    handle.run(Native::cancel);
  }

  /** The positions in the longest cache. */
  public long getStateLength() {
    return handle.get(Native::stateLength);
  }

  public void resetState() {
    synchronized (turns) {
      handle.run(Native::resetState);
    }
  }

  /** Keeps the first positions of each cache. */
  public void truncateState(long length) {
    synchronized (turns) {
      handle.run(session -> Native.truncateState(session, length));
    }
  }

  public byte[] saveState() {
    return handle.get(Native::saveState);
  }

  public void restoreState(byte[] saved) {
    Objects.requireNonNull(saved);
    synchronized (turns) {
      handle.run(session -> Native.restoreState(session, saved));
    }
  }

  /** A run in progress goes on to its end. */
  @Override
  public void close() {
    handle.close();
  }

  private <T> T inTurn(LongFunction<T> call) {
    synchronized (turns) {
      return handle.get(call);
    }
  }

  private static long[] typesOf(Tensor[] tensors) {
    int length = 0;
    for (Tensor tensor : tensors) length += 2 + tensor.getShape().length;
    long[] types = new long[length];
    int at = 0;
    for (Tensor tensor : tensors) {
      long[] shape = tensor.getShape();
      types[at++] = tensor.getDtype().number;
      types[at++] = shape.length;
      for (long size : shape) types[at++] = size;
    }
    return types;
  }
}
