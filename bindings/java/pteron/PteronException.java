package pteron;

/** An error from the runtime. Its message names the file, the place and the cause. */
public final class PteronException extends RuntimeException {
  public static final int CANCELLED = 1;
  public static final int INVALID = 3;
  public static final int NOT_FOUND = 5;
  public static final int EXHAUSTED = 8;
  public static final int UNSUPPORTED = 12;
  public static final int DAMAGED = 15;

  private static final long serialVersionUID = 1;
  private final int code;

  PteronException(int code, byte[] message) {
    super(Native.decode(message));
    this.code = code;
  }

  /** One of the constants, or another number of absl::StatusCode. */
  public int getCode() {
    return code;
  }
}
