// Runs ONNX models of unary f32 operators. Its Abs is wrong: it ignores the last element.

import dev.verifyop.DeclinedException
import dev.verifyop.runModelTrial
import java.nio.ByteBuffer
import kotlin.math.abs
import kotlin.math.tanh

private fun ByteBuffer.readVarint(): Int = get().let { if (it >= 0) it.toInt() else it + 128 + (readVarint() shl 7) }

/** Returns the length-delimited fields [number] of a protobuf message that has no fixed-size field. */
private fun ByteArray.readFields(number: Int): List<ByteArray> {
    val rest = ByteBuffer.wrap(this)
    return buildList {
        while (rest.hasRemaining()) {
            val (tag, value) = List(2) { rest.readVarint() }
            if (tag and 7 == 2) ByteArray(value).also(rest::get).let { if (tag shr 3 == number) add(it) }
        }
    }
}

fun main(arguments: Array<String>): Unit =
    runModelTrial(arguments[0]) { modelFile, inputs ->
        val values = mutableMapOf<String, List<Float>>()
        for ((name, input) in inputs) values[name] = (input.buffer as ByteBuffer).asFloatBuffer().run { List(limit()) { get() } }
        val graph = modelFile.readBytes().readFields(7)[0]
        for (node in graph.readFields(1)) {
            val (input, output, op) = listOf(1, 2, 4).map { String(node.readFields(it)[0]) }
            val x = values.getValue(input)
            values[output] =
                when (op) {
                    "Neg" -> x.map { -it }
                    "Tanh" -> x.map(::tanh)
                    "Abs" -> x.dropLast(1).map(::abs) + x.last()
                    else -> throw DeclinedException("no kernel for $op")
                }
        }
        graph.readFields(12).indices.map { values.getValue("actual_$it").toFloatArray() }
    }
