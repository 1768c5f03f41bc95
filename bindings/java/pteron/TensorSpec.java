package pteron;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** An input or an output of a method. */
public final class TensorSpec {
  private final String name;
  private final DType dtype;
  private final long[] shape;

  private TensorSpec(String name, DType dtype, long[] shape) {
    this.name = name;
    this.dtype = dtype;
    this.shape = shape;
  }

  /** `types` has, for each name, a dtype, a rank and the sizes. */
  static List<TensorSpec> listOf(List<String> names, long[] types) {
    List<TensorSpec> specs = new ArrayList<>();
    int at = 0;
    for (String name : names) {
      int end = at + 2 + (int) types[at + 1];
      specs.add(new TensorSpec(name, DType.of(types[at]), Arrays.copyOfRange(types, at + 2, end)));
      at = end;
    }
    return Collections.unmodifiableList(specs);
  }

  public String getName() {
    return name;
  }

  public DType getDtype() {
    return dtype;
  }

  /** A size that is not fixed is -1. */
  public long[] getShape() {
    return shape.clone();
  }

  @Override
  public String toString() {
    return name + ": " + dtype + Arrays.toString(shape);
  }
}
