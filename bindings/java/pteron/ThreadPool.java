package pteron;

import java.util.List;

/**
 * Workers that sessions may share. Each is attached to the JVM as a daemon for as long as it runs.
 * They stop when the pool and the last of its sessions are closed.
 */
public final class ThreadPool implements AutoCloseable {
  /** In the order of the C++ enum. */
  public enum Priority {
    INHERITED,
    LOW,
    HIGH,
    REALTIME
  }

  /** Called on each worker's own thread. Workers are numbered from 1. */
  public interface Listener {
    default void onStart(int worker) {}

    default void onStop(int worker) {}
  }

  static final class Events {
    private final Listener listener;

    Events(Listener listener) {
      this.listener = listener;
    }

    /** Called from C++, where no one could catch an exception. */
    void tell(int worker, boolean starts) {
      try {
        if (starts) {
          listener.onStart(worker);
        } else {
          listener.onStop(worker);
        }
      } catch (Throwable thrown) {
        Thread thread = Thread.currentThread();
        thread.getUncaughtExceptionHandler().uncaughtException(thread, thrown);
      }
    }
  }

  final Handle handle;

  /** `threads` includes the one that runs a session. With 0, there is one for each fast core. */
  public ThreadPool(int threads) {
    this(threads, Priority.INHERITED, new Listener() {});
  }

  /** Every onStart has returned when this does. */
  public ThreadPool(int threads, Priority priority, Listener listener) {
    long address = Native.createPool(threads, priority.ordinal(), new Events(listener));
    handle = new Handle(address, Native::freePool);
  }

  public int getThreadCount() {
    return handle.get(Native::poolThreads);
  }

  /** One message for each setting that the system refused for a worker, which runs without it. */
  public List<String> getDeniedSettings() {
    return Native.decode(handle.<byte[][]>get(Native::deniedSettings));
  }

  @Override
  public void close() {
    handle.close();
  }
}
