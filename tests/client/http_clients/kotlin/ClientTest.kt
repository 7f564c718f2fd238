import dev.verifyop.Client
import dev.verifyop.Connection
import dev.verifyop.DeclinedException
import dev.verifyop.NotCheckedException
import dev.verifyop.Op
import dev.verifyop.Quantization
import dev.verifyop.Tensor
import dev.verifyop.assertMatches
import dev.verifyop.assertPasses
import dev.verifyop.sweep
import org.junit.Assert.assertEquals
import org.junit.Assert.assertThrows
import org.junit.Assert.assertTrue
import org.junit.Test
import java.nio.ByteBuffer
import java.nio.ByteOrder

class ClientTest {
    private val client = Client(Connection(System.getenv("TEST_URL"))).also { Client.default = it }
    private val op = Op("onnx", "ConvTranspose", "strides" to listOf(2))
    private val x = Tensor(floatArrayOf(1f, 2f, 3f), 1, 1, 3)
    private val w = Tensor(floatArrayOf(1f, 10f), 1, 1, 2)
    private val y = floatArrayOf(1f, 10f, 2f, 20f, 3f, 30f)

    @Test
    fun correctOutputPassesAndWrongOutputPrintsTheFinding() {
        assertMatches(y, op, x, w)
        val strideIgnored = floatArrayOf(1f, 12f, 23f, 30f, 0f, 0f)
        val message = assertThrows(AssertionError::class.java) { assertMatches(strideIgnored, op, x, w) }.message!!
        assertTrue(message, "MISMATCH" in message && "strides" in message)
    }

    @Test
    fun byteBufferIsReadWholeAndKeepsItsPosition() {
        val output = ByteBuffer.allocateDirect(24).order(ByteOrder.nativeOrder()).apply { y.forEach(::putFloat) }
        assertMatches(Tensor(output, dtype = "f32"), op, x, w)
        assertEquals(24, output.position())
        assertThrows(IllegalArgumentException::class.java) { assertMatches(output, op, x, w) }
    }

    @Test
    fun dtypesStridesAndQuantizationAreSent() {
        val halves = Tensor(shortArrayOf(0x3c00, 0, 0x4000), listOf(2), "f16", strides = listOf(2))
        assertMatches(longArrayOf(1, 2), Op("onnx", "Cast", "to" to 7), halves)
        assertMatches(booleanArrayOf(true, false), Op("onnx", "Less"), doubleArrayOf(1.0, 3.0), doubleArrayOf(2.0, 2.0))
        val quantized = Tensor(byteArrayOf(-3, 5), dtype = "i8", quantization = Quantization(listOf(0.5), listOf(1)))
        assertMatches(floatArrayOf(-2f, 2f), Op("tflite", "DEQUANTIZE"), quantized)
        assertMatches(listOf(intArrayOf(1), intArrayOf(2)), Op("onnx", "Split", "num_outputs" to 2), intArrayOf(1, 2))
        assertMatches(floatArrayOf(2f), Op("onnx", "Clip"), floatArrayOf(5f), null, Tensor(floatArrayOf(2f), emptyList()))
    }

    @Test
    fun precisionIsDeclared() {
        val input = FloatArray(256) { (it + 1f) / 7 }
        val rounded = FloatArray(256) { java.lang.Float.float16ToFloat(java.lang.Float.floatToFloat16(input[it] * 0.3f)) }
        val multiply = arrayOf<Any>(input, floatArrayOf(0.3f))
        assertEquals("IMPRECISE", client.check(rounded, Op("onnx", "Mul"), *multiply).verdict)
        client.copy(precision = "f16").assertMatches(rounded, Op("onnx", "Mul"), *multiply)
    }

    @Test
    fun hundredMegabytesAreStreamed() {
        val input = FloatArray(12_500_001) { (it % 1001) - 500f }
        val output = FloatArray(input.size) { -input[it] }
        assertMatches(output, Op("onnx", "Neg"), input)
    }

    @Test
    fun serverErrorKeepsSpecialCharacters() {
        val error = assertThrows(NotCheckedException::class.java) { client.check(y, Op("onnx", "R<\n\"lu"), x) }
        assertTrue(error.message, """R<\n\"lu""" in error.message!!)
    }

    @Test
    fun sweepFindsAndShrinksAFault() {
        fun sweepNegation(maxCount: Int) =
            client.sweep("onnx", listOf("Neg"), caseCount = 20) { trial ->
                if (trial.outputs[0].dtype != "f32") throw DeclinedException("f32 only")
                val (input, output) = listOf(trial.inputs[0]!!, trial.outputs[0]).map { (it.buffer as ByteBuffer).asFloatBuffer() }
                repeat(minOf(input.limit(), maxCount)) { output.put(-input.get()) }
            }
        sweepNegation(Int.MAX_VALUE).assertPasses()
        assertEquals("UNWRITTEN", sweepNegation(8).single().failures[0].kind)
        assertThrows(AssertionError::class.java) { client.sweep("onnx", listOf("Neg"), 2) { throw DeclinedException("") }.assertPasses() }
    }
}
