package dev.verifyop

import java.util.Base64
import java.util.concurrent.TimeoutException

/**
 * One case for the device to run. Each tensor's buffer is a direct `ByteBuffer`. The back end writes into [outputs],
 * which are prefilled with a marker that reveals unwritten elements. [onnxModel] has the inputs "input_N", with the
 * [constantInputs] as initializers, and the outputs "actual_N".
 */
class Trial(
    val op: Op,
    val inputs: List<Tensor?>,
    val constantInputs: List<Int>,
    val outputs: List<Tensor>,
    val onnxModel: ByteArray,
)

/** Thrown by a back end that does not support a trial's case. */
class DeclinedException(
    reason: String,
) : Exception(reason)

/** Failing cases with a common cause. [detail] is the smallest case's result, or the exception that it raised. */
data class SweepFailure(
    val kind: String,
    val smallestCase: String,
    val needs: List<String>,
    val detail: String,
)

data class SweptOp(
    val name: String,
    val passedCount: Int,
    val declinedCount: Int,
    val failures: List<SweepFailure>,
)

/**
 * Runs the server's cases of [ops] through [backend], and yields each operator's result. A failure is shrunk.
 * A [TimeoutException] counts as a hang, and any other exception but [DeclinedException] as a crash.
 * [caseCount] is for each operator, and 0 selects the server's default.
 */
fun Client.sweep(
    dialect: String,
    ops: List<String>,
    caseCount: Int = 0,
    seed: Long = 0,
    dtype: String? = null,
    opset: Int = 0,
    backend: (Trial) -> Unit,
): Sequence<SweptOp> =
    sequence {
        val plan =
            mapOf("dialect" to dialect, "ops" to ops, "cases" to caseCount, "seed" to seed, "opset" to opset) +
                ("dtype" to toEnumName("DATA_TYPE", dtype)) + encodeArithmetic()
        val details = mutableMapOf<Long, String>()
        var progress = emptyMap<String, Any?>()
        var lastError: Exception? = null
        do {
            val reply = connection.post("/v1/sweep", mapOf("plan" to plan, "device" to device.encode()) + progress)
            val evidence = reply["evidence"]
            if (evidence.isPresent) details[evidence["failureId"].long] = "${lastError ?: CheckResult.decode(evidence["verdict"])}"
            if (reply["finished"].isPresent) yield(decodeSweptOp(reply["finished"], details))
            progress = mapOf("state" to reply["state"].value)
            if (reply["next"].isPresent) {
                val trial = decodeTrial(reply["next"])
                lastError = runTrial(backend, trial)
                progress += encodeRun(trial, lastError)
            }
        } while (reply["done"].value != true)
    }

/** Throws an [AssertionError] unless every operator of this sweep passed some cases and failed none. */
fun Sequence<SweptOp>.assertPasses() {
    val problems = mutableListOf<String>()
    try {
        filter { it.failures.isNotEmpty() || it.passedCount == 0 }.mapTo(problems, SweptOp::toString)
    } catch (error: NotCheckedException) {
        problems += "The sweep stopped: ${error.message}"
    }
    if (problems.isNotEmpty()) throw AssertionError(problems.joinToString("\n"))
}

private fun runTrial(
    backend: (Trial) -> Unit,
    trial: Trial,
): Exception? =
    try {
        backend(trial)
        null
    } catch (error: Exception) {
        error
    }

private fun encodeRun(
    trial: Trial,
    error: Exception?,
): Map<String, Any?> =
    when (error) {
        null -> mapOf("status" to "RUN_STATUS_DONE", "actual" to trial.outputs.map { it.encode() })
        is DeclinedException -> mapOf("status" to "RUN_STATUS_DECLINED")
        is TimeoutException -> mapOf("status" to "RUN_STATUS_HUNG")
        else -> mapOf("status" to "RUN_STATUS_CRASHED")
    }

private fun decodeTrial(json: Json): Trial {
    val markers = Base64.getDecoder().decode(json["markers"].string)
    return Trial(
        Op.decode(json["op"]),
        json["inputs"].list.map { Tensor.decode(it) },
        json["constantInputs"].list.map { it.long.toInt() },
        json["outputs"].list.mapIndexed { index, output -> checkNotNull(Tensor.decode(output, markers[index])) },
        Base64.getDecoder().decode(json["onnxModel"].string),
    )
}

private fun decodeSweptOp(
    json: Json,
    details: Map<Long, String>,
): SweptOp =
    SweptOp(
        json["op"].string,
        json["counts"]["passed"].long.toInt(),
        json["counts"]["declined"].long.toInt(),
        json["failures"].list.map { failure ->
            SweepFailure(
                failure["kind"].string,
                failure["smallestCase"].string,
                failure["needs"].list.map { it.string },
                details[failure["id"].long].orEmpty(),
            )
        },
    )
