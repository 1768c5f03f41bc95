// Loads a model as an Android app would load an asset: by a descriptor, an offset and a length.
import java.io.File
import pteron.*

const val SEVEN =
    "..#####." +
    ".....##." +
    ".....#.." +
    "..#####." +
    "....#..." +
    "...##..." +
    "...#...." +
    "..##...."

fun main(arguments: Array<String>) {
  val file = File(arguments[0])
  val program = file.inputStream().use { Program.open(Source.descriptor(it.fd, 0, file.length())) }
  val seven = FloatArray(64) { if (SEVEN[it] == '#') 1f else 0f }
  program.use {
    Session(program).use { session ->
      val scores = session.run(Tensor.of(seven, 1, 1, 8, 8))[0].toFloatArray()
      println("digit ${scores.indices.maxByOrNull { scores[it] }}")
    }
  }
}
