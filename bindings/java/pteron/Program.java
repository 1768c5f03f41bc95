package pteron;

import java.util.List;

/** A mapped and validated .pte file, which any threads may share. Its sessions may outlive it. */
public final class Program implements AutoCloseable {
  final Handle handle;

  private Program(long address) {
    handle = new Handle(address, Native::freeProgram);
  }

  public static String version() {
    return Native.decode(Native.version());
  }

  public static Program open(String path) {
    return open(Source.path(path));
  }

  /** `data` are the .ptd files with its external tensors. No weight is read. */
  public static Program open(Source program, Source... data) {
    long sources = Native.createSources();
    try {
      program.addTo.accept(sources);
      for (Source each : data) each.addTo.accept(sources);
      return new Program(Native.openProgram(sources));
    } finally {
      Native.freeSources(sources);
    }
  }

  public List<String> getMethods() {
    return Native.decode(handle.<byte[][]>get(Native::methods));
  }

  /** A copy of a file that travels with the model, such as a tokenizer. */
  public byte[] getAttachment(String name) {
    return handle.get(program -> Native.attachment(program, Native.encode(name)));
  }

  @Override
  public void close() {
    handle.close();
  }
}
