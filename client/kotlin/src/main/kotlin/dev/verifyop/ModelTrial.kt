package dev.verifyop

import java.io.File
import kotlin.system.exitProcess

/**
 * Serves one run of `verifyop model --run` or `verifyop sweep --run`, and exits with the status that they expect.
 *
 * [backend] gets the model file in [directory] and its inputs, by name, in direct `ByteBuffer`s. It returns the outputs
 * "actual_0", "actual_1" and so on, each a [Tensor] or an array. It throws [DeclinedException] for an unsupported model.
 */
fun runModelTrial(
    directory: String,
    backend: (modelFile: File, inputs: Map<String, Tensor>) -> List<Any>,
): Nothing {
    val (modelFile, inputs) = exitOnException(EXIT_SETUP_FAILED) { readModelTrial(File(directory)) }
    val outputs = exitOnException(EXIT_CRASHED) { backend(modelFile, inputs) }
    exitOnException(EXIT_SETUP_FAILED) {
        outputs.forEachIndexed { index, output -> writeNpy(File(directory, "actual_$index.npy"), checkNotNull(Tensor.from(output))) }
    }
    exitProcess(0)
}

private const val EXIT_CRASHED = 1
private const val EXIT_DECLINED = 77
private const val EXIT_SETUP_FAILED = 125

private fun <T> exitOnException(
    exitStatus: Int,
    action: () -> T,
): T =
    try {
        action()
    } catch (error: Exception) {
        error.printStackTrace()
        System.err.println(error) // The last line is reported as the reason.
        exitProcess(if (error is DeclinedException) EXIT_DECLINED else exitStatus)
    }

private fun readModelTrial(directory: File): Pair<File, Map<String, Tensor>> {
    val files = directory.listFiles().orEmpty()
    val modelFile = requireNotNull(files.find { it.nameWithoutExtension == "model" }) { "$directory has no model file" }
    // The model has these as initializers.
    val constantIndices = JsonParser(File(directory, "trial.json").readText()).parse()["constant_inputs"].list.map { it.long }
    val indices = files.mapNotNull { it.name.removeSurrounding("input_", ".npy").toLongOrNull() }.sorted() - constantIndices.toSet()
    return modelFile to indices.associate { "input_$it" to readNpy(File(directory, "input_$it.npy")) }
}
