// TimeChecksKt URL SECONDS COUNT: prints the median milliseconds of a check of COUNT square roots.

import dev.verifyop.Client
import dev.verifyop.Connection
import dev.verifyop.Op
import kotlin.math.sqrt
import kotlin.random.Random
import kotlin.system.measureNanoTime

fun main(arguments: Array<String>) {
    val client = Client(Connection(arguments[0]))
    val x = FloatArray(arguments[2].toInt()) { Random.nextFloat() }
    val y = FloatArray(x.size) { sqrt(x[it]) }
    val times = mutableListOf<Double>()
    // The first check is left out.
    while (times.size < 4 || times.sum() - times[0] < 1000 * arguments[1].toDouble()) {
        times.add(measureNanoTime { client.assertMatches(y, Op("onnx", "Sqrt"), x) } / 1e6)
    }
    println(times.drop(1).sorted().let { it[it.size / 2] })
}
