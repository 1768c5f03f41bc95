package pteron;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** Dense, row-major elements in a direct buffer, in the machine's byte order. */
public final class Tensor {
  private final DType dtype;
  private final long[] shape;
  private final ByteBuffer bytes;

  /** Uses the bytes from the buffer's position on, without copying them. */
  public Tensor(DType dtype, ByteBuffer buffer, long... shape) {
    this.dtype = dtype;
    this.shape = shape.clone();
    int size = sizeOf(dtype, this.shape);
    ByteBuffer rest = Native.slice(buffer);
    if (rest.remaining() < size) {
      throw new IllegalArgumentException(
          this + " needs " + size + " bytes, and the buffer has " + rest.remaining());
    }
    // Java 8 and Android lack ByteBuffer's own form of this.
    ((java.nio.Buffer) rest).limit(size);
    bytes = Native.slice(rest);
  }

  /** Zeros. */
  public static Tensor allocate(DType dtype, long... shape) {
    return new Tensor(dtype, ByteBuffer.allocateDirect(sizeOf(dtype, shape)), shape);
  }

  public static Tensor of(float[] elements, long... shape) {
    Tensor tensor = holding(DType.FLOAT32, elements.length, shape);
    tensor.getBuffer().asFloatBuffer().put(elements);
    return tensor;
  }

  public static Tensor of(int[] elements, long... shape) {
    Tensor tensor = holding(DType.INT32, elements.length, shape);
    tensor.getBuffer().asIntBuffer().put(elements);
    return tensor;
  }

  public static Tensor of(long[] elements, long... shape) {
    Tensor tensor = holding(DType.INT64, elements.length, shape);
    tensor.getBuffer().asLongBuffer().put(elements);
    return tensor;
  }

  public DType getDtype() {
    return dtype;
  }

  public long[] getShape() {
    return shape.clone();
  }

  /** A view of the elements, with a position of its own. */
  public ByteBuffer getBuffer() {
    return Native.slice(bytes);
  }

  public float[] toFloatArray() {
    float[] elements = new float[countOf(DType.FLOAT32)];
    getBuffer().asFloatBuffer().get(elements);
    return elements;
  }

  public int[] toIntArray() {
    int[] elements = new int[countOf(DType.INT32)];
    getBuffer().asIntBuffer().get(elements);
    return elements;
  }

  public long[] toLongArray() {
    long[] elements = new long[countOf(DType.INT64)];
    getBuffer().asLongBuffer().get(elements);
    return elements;
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(shape);
  }

  private int countOf(DType expected) {
    if (dtype != expected) throw new IllegalStateException("it is " + dtype + ", not " + expected);
    return bytes.capacity() / dtype.getSize();
  }

  private static Tensor holding(DType dtype, int count, long[] shape) {
    if (sizeOf(dtype, shape) / dtype.getSize() != count) {
      throw new IllegalArgumentException(
          "the shape " + Arrays.toString(shape) + " does not have " + count + " elements");
    }
    return allocate(dtype, shape);
  }

  private static int sizeOf(DType dtype, long[] shape) {
    // Exact up to the limit, and it cannot wrap around.
    double size = dtype.getSize();
    for (long each : shape) size = each < 0 ? Double.NaN : size * each;
    if (!(size <= Integer.MAX_VALUE)) {
      throw new IllegalArgumentException("no buffer can hold the shape " + Arrays.toString(shape));
    }
    return (int) size;
  }
}
