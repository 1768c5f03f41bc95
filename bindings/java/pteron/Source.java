package pteron;

import java.io.FileDescriptor;
import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.function.LongConsumer;

/** Where a file comes from. Bytes that do not start at a multiple of 16 are copied. */
public final class Source {
  final LongConsumer addTo;

  private Source(LongConsumer addTo) {
    this.addTo = addTo;
  }

  public static Source path(String path) {
    byte[] encoded = Native.encode(path);
    return new Source(sources -> Native.addPath(sources, encoded));
  }

  /**
   * A part of an open file, such as an asset in an APK. A length of -1 means up to the end. The
   * descriptor stays the caller's, and may be closed once the program is open.
   */
  public static Source descriptor(int descriptor, long offset, long length) {
    checkRange(offset, length);
    return new Source(sources -> Native.addDescriptor(sources, descriptor, offset, length));
  }

  /** As above. On Windows, use a path. */
  public static Source descriptor(FileDescriptor descriptor, long offset, long length) {
    Objects.requireNonNull(descriptor);
    checkRange(offset, length);
    return new Source(
        sources ->
            Native.addDescriptor(sources, Native.descriptorNumber(descriptor), offset, length));
  }

  /** The remaining bytes of a direct buffer. The program keeps it, and it must not change. */
  public static Source memory(ByteBuffer buffer) {
    ByteBuffer bytes = Native.slice(buffer);
    return new Source(sources -> Native.addMemory(sources, bytes));
  }

  private static void checkRange(long offset, long length) {
    if (offset < 0 || length < -1) throw new IllegalArgumentException("the range is negative");
  }
}
