import dev.verifyop.Client
import dev.verifyop.Connection
import dev.verifyop.Device
import dev.verifyop.Op
import dev.verifyop.Tensor

/** Fails an assertion on the server at `args[0]`, as the device `args[1]`, and prints its message. */
fun main(args: Array<String>) {
    val client = Client(Connection(args[0]), Device(args[1], "Android 15", "onnxruntime", "1.24.2"))
    val op = Op("onnx", "ConvTranspose", "strides" to listOf(2))
    val x = Tensor(floatArrayOf(1f, 2f, 3f), 1, 1, 3)
    val w = Tensor(floatArrayOf(1f, 10f), 1, 1, 2)
    val strideIgnored = floatArrayOf(1f, 12f, 23f, 30f, 0f, 0f)
    println(runCatching { client.assertMatches(strideIgnored, op, x, w) }.exceptionOrNull()?.message)
}
