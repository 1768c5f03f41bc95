package pteron;

import java.io.FileDescriptor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** The functions of libpteron_jni. They trust their handles and buffers. */
final class Native {
  static {
    System.loadLibrary("pteron_jni");
  }

  private Native() {}

  static byte[] encode(String text) {
    if (text.indexOf('\0') >= 0) throw new IllegalArgumentException("a name cannot hold a NUL");
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] text) {
    return new String(text, StandardCharsets.UTF_8);
  }

  static List<String> decode(byte[][] texts) {
    List<String> all = new ArrayList<>();
    for (byte[] text : texts) all.add(decode(text));
    return Collections.unmodifiableList(all);
  }

  /** The remaining bytes of a direct buffer. */
  static ByteBuffer slice(ByteBuffer buffer) {
    if (!buffer.isDirect()) throw new IllegalArgumentException("the buffer is not direct");
    return buffer.slice().order(ByteOrder.nativeOrder());
  }

  static native byte[] version();

  static native int descriptorNumber(FileDescriptor descriptor);

  static native long createSources();

  static native void freeSources(long sources);

  static native void addPath(long sources, byte[] path);

  static native void addDescriptor(long sources, int descriptor, long offset, long length);

  static native void addMemory(long sources, ByteBuffer buffer);

  static native long openProgram(long sources);

  static native void freeProgram(long program);

  static native byte[][] methods(long program);

  static native byte[] attachment(long program, byte[] name);

  static native long createPool(int threads, int priority, ThreadPool.Events events);

  static native void freePool(long pool);

  static native int poolThreads(long pool);

  static native byte[][] deniedSettings(long pool);

  static native long createSession(
      long program, byte[] method, int threads, long pool, long sharesStateWith, long memoryLimit);

  static native void freeSession(long session);

  static native int sessionThreads(long session);

  static native byte[][] specNames(long session, boolean outputs);

  static native long[] specTypes(long session, boolean outputs);

  static native long[] run(long session, long[] types, ByteBuffer[] inputs, ByteBuffer[] outputs);

  static native void copyResult(long session, int index, ByteBuffer buffer);

  static native void cancel(long session);

  static native long stateLength(long session);

  static native void resetState(long session);

  static native void truncateState(long session, long length);

  static native byte[] saveState(long session);

  static native void restoreState(long session, byte[] saved);
}
