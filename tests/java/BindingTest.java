import java.io.FileInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import pteron.DType;
import pteron.Program;
import pteron.PteronException;
import pteron.Session;
import pteron.Source;
import pteron.Tensor;
import pteron.ThreadPool;

/** Takes the checkout and an empty folder. Each method whose name starts with "test" is one. */
public final class BindingTest {
  private static Path data;
  private static Path folder;
  private static Path digits;
  private static Tensor seven;

  public static void main(String[] arguments) throws Exception {
    data = Paths.get(arguments[0], "tests/data");
    folder = Paths.get(arguments[1]);
    digits = data.resolve("0.1/digits-native.pte");
    seven = Tensor.of(floatsIn(Paths.get(arguments[0], "examples/digits/seven.npy")), 1, 1, 8, 8);
    int count = 0;
    for (java.lang.reflect.Method method : BindingTest.class.getDeclaredMethods()) {
      if (!method.getName().startsWith("test")) continue;
      method.invoke(null);
      ++count;
    }
    System.out.println(count + " tests passed");
  }

  static void testAPathMayHoldAnyCharacter() throws IOException {
    Path path = Files.copy(digits, folder.resolve("\u6a21\u578b \ud83e\udd8b.pte"));
    Session session;
    try (Program program = Program.open(path.toString())) {
      session = new Session(program);
      equal(program.getMethods(), Arrays.asList("forward"));
    }
    equal(session.getInputs().toString(), "[image: FLOAT32[-1, 1, 8, 8]]");
    equal(best(session.run(seven)[0]), 7);
    fails(PteronException.class, path + "x: cannot open", () -> Program.open(path + "x"));
  }

  static void testADescriptorTakesAnOffsetAsAnAssetHas() throws IOException {
    byte[] model = Files.readAllBytes(digits);
    for (int offset : new int[] {0, 4, 4096, 5008}) {
      byte[] archive = new byte[offset + model.length + 9];
      System.arraycopy(model, 0, archive, offset, model.length);
      Path path = Files.write(folder.resolve("archive" + offset), archive);
      Source source;
      Program program;
      try (FileInputStream file = new FileInputStream(path.toFile())) {
        source = Source.descriptor(file.getFD(), offset, model.length);
        program = Program.open(source);
      }
      equal(best(new Session(program).run(seven)[0]), 7);
      fails(PteronException.class, "closed", () -> Program.open(source));
    }
  }

  static void testAProgramKeepsItsBufferAlive() throws IOException {
    byte[] model = Files.readAllBytes(digits);
    ByteBuffer buffer = ByteBuffer.allocateDirect(model.length).put(model);
    buffer.flip();
    java.lang.ref.WeakReference<ByteBuffer> watched = new java.lang.ref.WeakReference<>(buffer);
    Program program = Program.open(Source.memory(buffer));
    buffer = null;
    System.gc();
    equal(best(new Session(program).run(seven)[0]), 7);
    equal(watched.get() != null, true);
  }

  static void testExternalWeightsGiveOnnxRuntimesResultsInTheCallersBuffer() throws IOException {
    Tensor[] inputs = {Tensor.of(floatsIn(data.resolve("0.1/input.npy")), 2, 2, 4, 4)};
    for (String backend : new String[] {"native", "portable", "xnnpack"}) {
      String stem = data.resolve("0.1/small-" + backend + "-external").toString();
      Session session =
          new Session(Program.open(Source.path(stem + ".pte"), Source.path(stem + ".ptd")));
      ByteBuffer buffer = ByteBuffer.allocateDirect(100).order(ByteOrder.nativeOrder());
      buffer.position(8);
      Tensor result = session.run(inputs, new ByteBuffer[] {buffer})[0];
      near(result, data.resolve("0.1/small.npy"));
      equal(buffer.getFloat(8), result.toFloatArray()[0]);
      ByteBuffer[] small = {ByteBuffer.allocateDirect(4)};
      fails(PteronException.class, "buffer", () -> session.run(inputs, small));
    }
  }

  static void testWorkersAreAttachedForAsLongAsTheyRun() {
    Set<Thread> workers = ConcurrentHashMap.newKeySet();
    AtomicInteger stopped = new AtomicInteger();
    ThreadPool.Listener listener =
        new ThreadPool.Listener() {
          @Override
          public void onStart(int worker) {
            Thread thread = Thread.currentThread();
            if (thread.isDaemon() && thread.getName().equals("pteron-worker-" + worker)) {
              workers.add(thread);
            }
          }

          @Override
          public void onStop(int worker) {
            if (workers.contains(Thread.currentThread())) stopped.incrementAndGet();
          }
        };
    ThreadPool pool = new ThreadPool(3, ThreadPool.Priority.LOW, listener);
    equal(workers.size(), 2);
    equal(pool.getDeniedSettings().size(), 0);
    Session session = new Session(Program.open(digits.toString()), new Session.Options().pool(pool));
    pool.close();
    equal(session.getThreadCount(), 3);
    equal(session.run(Tensor.allocate(DType.FLOAT32, 300, 1, 8, 8))[0].toString(), "FLOAT32[300, 10]");
    equal(stopped.get(), 0);
    session.close();
    equal(stopped.get(), 2);
    for (Thread worker : workers) equal(worker.isAlive(), false);
  }

  static void testAListenersExceptionGoesToTheUncaughtHandler() {
    AtomicInteger caught = new AtomicInteger();
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> caught.incrementAndGet());
    ThreadPool.Listener listener =
        new ThreadPool.Listener() {
          @Override
          public void onStart(int worker) {
            throw new IllegalStateException();
          }
        };
    new ThreadPool(3, ThreadPool.Priority.INHERITED, listener).close();
    Thread.setDefaultUncaughtExceptionHandler(null);
    equal(caught.get(), 2);
  }

  static void testStateIsSharedSavedAndReset() throws IOException {
    Program program = Program.open(data.resolve("0.1/counter-native.pte").toString());
    Tensor input = Tensor.of(floatsIn(data.resolve("0.1/input.npy")), 2, 2, 4, 4);
    Session session = new Session(program);
    Tensor first = session.run(input)[0];
    byte[] saved = session.saveState();
    Session other = new Session(program, new Session.Options().shareStateWith(session));
    near(other.run(input)[0], data.resolve("0.1/counter.npy"));
    session.restoreState(saved);
    near(session.run(input)[0], data.resolve("0.1/counter.npy"));
    session.resetState();
    equal(session.run(input)[0].getBuffer(), first.getBuffer());
  }

  static void testMethodsAndAttachmentsHaveTheirNames() {
    Program program = Program.open(data.resolve("0.2/methods.pte").toString());
    List<String> methods = program.getMethods();
    equal(methods, Arrays.asList("forward", "second"));
    equal(new String(program.getAttachment("w\u00f6rter"), StandardCharsets.UTF_8), "one two");
    fails(PteronException.class, "no attachment", () -> program.getAttachment("other"));
    Session.Options options = new Session.Options().method("third");
    fails(PteronException.class, "no method 'third'", () -> new Session(program, options));
  }

  static void testWrongCallsThrowAndTheSessionGoesOn() {
    Session session = new Session(Program.open(digits.toString()));
    ByteBuffer four = ByteBuffer.allocateDirect(4);
    Class<?> wrong = IllegalArgumentException.class;
    fails(wrong, "needs 8 bytes", () -> new Tensor(DType.FLOAT32, four, 2));
    fails(wrong, "no buffer", () -> new Tensor(DType.FLOAT32, four, 1L << 32, 1L << 32));
    fails(wrong, "no buffer", () -> new Tensor(DType.FLOAT32, four, -1, -1));
    fails(wrong, "not direct", () -> new Tensor(DType.FLOAT32, ByteBuffer.allocate(4)));
    ByteBuffer[] readOnly = {four.asReadOnlyBuffer()};
    fails(wrong, "read-only", () -> session.run(new Tensor[] {seven}, readOnly));
    fails(PteronException.class, "input", () -> session.run());
    fails(PteronException.class, "int32", () -> session.run(Tensor.of(new int[64], 1, 1, 8, 8)));
    session.cancel();
    fails(PteronException.class, "cancel", () -> session.run(seven));
    equal(best(session.run(seven)[0]), 7);
  }

  static void testClosingDuringARunIsSafe() throws InterruptedException {
    Program program = Program.open(digits.toString());
    Tensor images = Tensor.allocate(DType.FLOAT32, 500, 1, 8, 8);
    for (int round = 0; round < 20; ++round) {
      Session session = new Session(program);
      session.run(images);
      Thread closer = new Thread(session::close);
      closer.start();
      fails(
          IllegalStateException.class,
          "closed",
          () -> {
            while (true) session.run(images);
          });
      closer.join();
    }
  }

  private static float[] floatsIn(Path npy) throws IOException {
    ByteBuffer file = ByteBuffer.wrap(Files.readAllBytes(npy)).order(ByteOrder.LITTLE_ENDIAN);
    file.position(10 + file.getShort(8));
    float[] elements = new float[file.remaining() / 4];
    file.asFloatBuffer().get(elements);
    return elements;
  }

  private static int best(Tensor tensor) {
    float[] scores = tensor.toFloatArray();
    int best = 0;
    for (int i = 0; i < scores.length; ++i) best = scores[i] > scores[best] ? i : best;
    return best;
  }

  private static void equal(Object actual, Object expected) {
    if (!actual.equals(expected)) throw new AssertionError(actual + ", not " + expected);
  }

  private static void near(Tensor tensor, Path npy) throws IOException {
    float[] actual = tensor.toFloatArray();
    float[] expected = floatsIn(npy);
    equal(actual.length, expected.length);
    for (int i = 0; i < actual.length; ++i) equal(Math.abs(actual[i] - expected[i]) <= 1e-5, true);
  }

  private static void fails(Class<?> kind, String text, Runnable call) {
    try {
      call.run();
    } catch (RuntimeException error) {
      if (kind.isInstance(error) && error.getMessage().contains(text)) return;
      throw error;
    }
    throw new AssertionError("nothing was thrown, where '" + text + "' was expected");
  }
}
