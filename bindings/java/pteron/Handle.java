package pteron;

import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/** A native object. Any thread may close it: it is freed when no call is using it any more. */
final class Handle {
  private final long address;
  private final LongConsumer free;
  private int users = 1;
  private boolean closed;

  Handle(long address, LongConsumer free) {
    this.address = address;
    this.free = free;
  }

  <T> T get(LongFunction<T> call) {
    synchronized (this) {
      if (closed) throw new IllegalStateException("it has been closed");
      ++users;
    }
    try {
      return call.apply(address);
    } finally {
      release();
    }
  }

  /** With 0 for a handle that is null. */
  static <T> T get(Handle handle, LongFunction<T> call) {
    return handle == null ? call.apply(0) : handle.get(call);
  }

  void run(LongConsumer call) {
    get(
        held -> {
          call.accept(held);
          return null;
        });
  }

  void close() {
    synchronized (this) {
      if (closed) return;
      closed = true;
    }
    release();
  }

  private void release() {
    synchronized (this) {
      if (--users > 0) return;
    }
    free.accept(address);
  }
}
